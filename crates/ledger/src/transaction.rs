//! The transactions and locks under which the ledger is written.

use kontingent_domain::TenantId;
use sqlx::{AssertSqlSafe, PgConnection, PgPool, PgTransaction};

/// How many advisory locks the tenants share. A tenant's lock is its id modulo this.
const TENANT_LOCKS: usize = 256;

const BEGIN: &str =
    "begin; set local idle_in_transaction_session_timeout = '5s'; set local enable_seqscan = off";

/// Begins a transaction that Postgres ends after 5 idle seconds, so that a paused process cannot
/// hold rows that other writers need.
pub async fn begin(pool: &PgPool) -> sqlx::Result<PgTransaction<'static>> {
    pool.begin_with(BEGIN).await
}

/// Reports come in many small batches, for which planning a statement takes longer than running it.
///
/// Each batch looks for unfreed reservations. A bitmap scan would visit all that were freed since the
/// last vacuum, every time. A plain scan marks their index entries as dead, and skips them from then on.
pub(crate) async fn begin_for_reports(
    pool: &PgPool,
    is_impatient: bool,
) -> sqlx::Result<PgTransaction<'static>> {
    let plans = "set local plan_cache_mode = force_generic_plan; set local enable_bitmapscan = off";
    let patience = if is_impatient { "; set local lock_timeout = '250ms'" } else { "" };
    pool.begin_with(AssertSqlSafe(format!("{BEGIN}; {plans}{patience}"))).await
}

/// For work that is only done again if a crash loses it. Its commit does not wait for the disk.
pub(crate) async fn begin_without_sync(pool: &PgPool) -> sqlx::Result<PgTransaction<'static>> {
    pool.begin_with(AssertSqlSafe(format!("{BEGIN}; set local synchronous_commit = off"))).await
}

/// Stops the trigger on `usage` from noting this transaction's writes as late usage. It is for work
/// that only moves usage between the lines of one day.
pub(crate) async fn skip_late_usage_trigger(connection: &mut PgConnection) -> sqlx::Result<()> {
    sqlx::query!("select from set_config('kontingent.same_sums', 'on', true)")
        .execute(connection)
        .await
        .map(drop)
}

/// Lets only one transaction at a time look for these tenants' repeats, and add to their reported
/// usage. The locks are taken in order, so that writers cannot deadlock.
pub(crate) async fn lock_tenants(
    connection: &mut PgConnection,
    tenants: impl Iterator<Item = TenantId>,
) -> sqlx::Result<()> {
    let locks: std::collections::BTreeSet<_> =
        tenants.map(|tenant| (tenant.live().0 as usize % TENANT_LOCKS) as i32).collect();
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
