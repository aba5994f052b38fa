//! Settles, cancels and expires reservations. Unlike checks, these ends skip the segments, and are
//! committed before the caller gets its answer. The rules are in `reservations`.

use kontingent_domain::Time;
use sqlx::PgPool;

pub use crate::reservations::EndOutcome;
use crate::{
    ReservationEnd, begin,
    lines::Lines,
    reported_totals, reservations,
    totals::{LedgerTotals, UsageFilter},
    transaction::lock_tenants,
};

/// Records the endings, and reads the ledger totals of `counters`, to which those are then raised.
/// The totals have only their `reported` part.
pub async fn record(
    pool: &PgPool,
    endings: &[ReservationEnd],
    counters: &[UsageFilter],
) -> sqlx::Result<(Vec<EndOutcome>, LedgerTotals)> {
    let mut tx = begin(pool).await?;
    lock_tenants(&mut tx, endings.iter().map(|ending| ending.billed.account.tenant)).await?;
    let mut lines = Lines::default();
    let outcomes = reservations::end(&mut tx, endings, &mut lines).await?;
    let totals = reported_totals::write_lines_and_read(&mut tx, &lines, counters).await?;
    tx.commit().await?;
    Ok((outcomes, totals))
}

/// Until when a reservation that has already ended can be ended again. `None` if the ledger has no
/// end for it.
pub async fn kept_until(pool: &PgPool, reservation: u128) -> sqlx::Result<Option<Time>> {
    sqlx::query_scalar!(
        "select keep_until from reservations where id = $1",
        &reservation.to_be_bytes()
    )
    .fetch_optional(pool)
    .await
}
