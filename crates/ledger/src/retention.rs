//! For how long the ledger keeps its bookkeeping, such as the records by which it recognises repeats.

use kontingent_domain::{Duration, Time};
use sqlx::PgPool;

use crate::arrivals::DAYS_KEPT;

/// For how long a repeat is recognised, and an expired reservation can be corrected.
pub const DEDUPLICATION_WINDOW: Duration = Duration::days(35);
/// For how long usage can still arrive for a deleted tenant: a reservation's longest life, and then
/// `DEDUPLICATION_WINDOW`.
pub const USAGE_AFTER_DELETION: Duration = Duration::days(70);

/// Deletes the segment names, idempotency keys and reservation ids that no repeat can carry any
/// more, and the running totals, alerts and arrivals of periods that are over. `now` differs from `real_now`
/// under a test clock.
pub async fn delete_expired_records(pool: &PgPool, real_now: Time, now: Time) -> sqlx::Result<()> {
    sqlx::query!(
        "with segments as (delete from segments where ends_at < $1),
              keyed as (delete from keyed_checks where posted_at < $1),
              totals as (delete from reported_totals where ends_at < $2),
              alerts as (delete from quota_alerts where period_end < $2),
              arrivals as (delete from arrivals where day < $3)
         delete from reservations where keep_until < $2",
        real_now - DEDUPLICATION_WINDOW,
        now - Duration::days(1),
        now - Duration::days(1) - DAYS_KEPT,
    )
    .execute(pool)
    .await
    .map(drop)
}
