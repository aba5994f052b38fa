//! The transactions and locks that the ledger is written under.

use kontingent_domain::TenantId;
use sqlx::{PgConnection, PgPool, PgTransaction};

/// How many locks the tenants share, by their ids.
pub const LOCKS: usize = 256;

/// A writer that is paused inside this must not hold other writers' rows for long.
pub async fn begin(pool: &PgPool) -> sqlx::Result<PgTransaction<'static>> {
    pool.begin_with("begin; set local idle_in_transaction_session_timeout = '5s'; set local enable_seqscan = off").await
}

/// For a transaction that moves usage between a day's lines, and so makes none of it late.
pub(crate) async fn keep_sums(connection: &mut PgConnection) -> sqlx::Result<()> {
    sqlx::query!("select from set_config('kontingent.same_sums', 'on', true)")
        .execute(connection)
        .await
        .map(drop)
}

/// Lets one transaction at a time look for repeats, and add to reported usage, for these tenants.
/// The locks are taken in order.
pub(crate) async fn lock(
    connection: &mut PgConnection,
    tenants: impl Iterator<Item = TenantId>,
) -> sqlx::Result<()> {
    let locks: std::collections::BTreeSet<_> =
        tenants.map(|tenant| (tenant.0 as usize % LOCKS) as i32).collect();
    if !locks.is_empty() {
        sqlx::query!(
            "select from unnest($1::int[]) as lock, pg_advisory_xact_lock(7400, lock)",
            &Vec::from_iter(locks)
        )
        .execute(connection)
        .await?;
    }
    Ok(())
}
