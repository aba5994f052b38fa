//! The queries that quota counters are a cache of.

use kontingent_domain::{KeyId, OperationId, TenantId, Text, Time};
use sqlx::PgPool;

use super::{Filter, sum};
use crate::reservations;

/// Sums stop here: beyond any quota, and where Lua still adds exactly.
pub(super) const MAX_SUM: i64 = 4_000_000_000_000_000;

/// A counter's three parts. Each only grows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LedgerTotal {
    pub checked: i64,
    pub reported: i64,
    /// Of each operation, at most as much as was used.
    pub refunded: i64,
}

impl LedgerTotal {
    pub fn used(self) -> i64 {
        self.checked + self.reported - self.refunded
    }

    pub(super) fn add_checked(&mut self, n: i64) {
        self.checked = self.checked.saturating_add(n).min(MAX_SUM);
    }
}

/// Figures as of one instant.
#[derive(Debug, Default)]
pub struct LedgerTotals<F = LedgerTotal> {
    /// One for each filter.
    pub totals: Vec<F>,
    /// The holds that the figures include, and that Redis may still count.
    pub ended: Vec<(TenantId, u128)>,
}

/// Admissions that their writer has failed to post.
#[derive(Default)]
pub struct Unposted {
    pub writer: i64,
    /// By each segment's serial, what it adds to each filter.
    pub segments: Vec<(i64, Vec<i64>)>,
}

/// A figure is `None` if it has more than `most_lines` to add up.
pub async fn read(
    pool: &PgPool,
    filters: &[Filter],
    unposted: &Unposted,
    most_lines: Option<i64>,
) -> sqlx::Result<LedgerTotals<Option<LedgerTotal>>> {
    // The planner cannot know how many lines a counter has, and would sort them in order to add them up.
    let begin = "begin isolation level repeatable read read only; set local enable_seqscan = off;
        set local plan_cache_mode = force_generic_plan; set local enable_sort = off";
    let mut tx = pool.begin_with(begin).await?;
    let mut totals = sum(&mut tx, filters, most_lines).await?;
    let tenants: Vec<_> = filters.iter().map(|filter| filter.tenant_id.0).collect();
    let ended = reservations::unfreed(&mut tx, &tenants).await?;
    if let Some((first, _)) = unposted.segments.first() {
        // A commit may have gone unheard, or a worker may have posted the copy in Redis.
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
    Ok(LedgerTotals { totals, ended })
}

/// Which of these tenants have usage from `since` on.
pub async fn active(pool: &PgPool, tenants: &[i64], since: Time) -> sqlx::Result<Vec<TenantId>> {
    sqlx::query_scalar!(
        r#"select id as "id!: TenantId" from unnest($1::bigint[]) as id
           cross join lateral (select from usage where tenant_id = id and quarter_hour >= $2 order by quarter_hour limit 1) used"#,
        tenants,
        since,
    )
    .fetch_all(pool)
    .await
}

/// Each combination of key, user and operation that a tenant has usage of from `since` on.
pub async fn users(
    pool: &PgPool,
    tenant: TenantId,
    since: Time,
) -> sqlx::Result<Vec<(Option<KeyId>, Option<Text>, OperationId)>> {
    let rows = sqlx::query!(
        "select distinct key_id, user_id, operation_id from usage where tenant_id = $1 and quarter_hour >= $2",
        tenant.0,
        since,
    );
    let rows = rows.fetch_all(pool).await?.into_iter();
    Ok(rows
        .map(|row| {
            (
                (row.key_id != 0).then_some(KeyId(row.key_id)),
                row.user_id.parse().ok(),
                OperationId(row.operation_id),
            )
        })
        .collect())
}
