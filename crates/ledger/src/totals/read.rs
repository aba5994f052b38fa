//! Reads ledger totals from one snapshot of Postgres, and adds the usage that the reader has not
//! been able to post.

use sqlx::PgPool;

use super::{LedgerTotal, LedgerTotals, UsageFilter, sum_lines};
use crate::reservations;

/// Admissions that their writer has failed to post.
#[derive(Default)]
pub struct Unposted {
    pub writer: i64,
    /// Each segment's serial, and what the segment adds to each filter's total. Oldest first.
    pub segments: Vec<(i64, Vec<i64>)>,
}

/// The total of each filter. It is `None` if that would take adding up more than `max_lines`.
pub async fn read(
    pool: &PgPool,
    filters: &[UsageFilter],
    unposted: &Unposted,
    max_lines: Option<i64>,
) -> sqlx::Result<LedgerTotals<Option<LedgerTotal>>> {
    // The planner cannot know how many lines a counter has. Without these settings, it would sort
    // them in order to add them up.
    let begin = "begin isolation level repeatable read read only; set local enable_seqscan = off;
        set local plan_cache_mode = force_generic_plan; set local enable_sort = off";
    let mut tx = pool.begin_with(begin).await?;
    let mut totals = sum_lines(&mut tx, filters, max_lines).await?;
    let tenants: Vec<_> = filters.iter().map(|filter| filter.tenant_id.0).collect();
    let ended_reservations = reservations::unfreed(&mut tx, &tenants).await?;
    if let Some((first, _)) = unposted.segments.first() {
        // A segment may be in the ledger after all: the reply to its commit was lost, or a worker
        // has recovered it from Redis.
        let posted = sqlx::query_scalar!(
            "select serial from segments where writer = $1 and serial >= $2",
            unposted.writer,
            first
        );
        let posted = posted.fetch_all(&mut *tx).await?;
        for (_, sums) in unposted.segments.iter().filter(|(serial, _)| !posted.contains(serial)) {
            for (total, sum) in totals.iter_mut().zip(sums) {
                total.iter_mut().for_each(|total| total.add_checked(*sum));
            }
        }
    }
    tx.commit().await?;
    Ok(LedgerTotals { totals, ended_reservations })
}
