//! Usage in Postgres, which quota counters are a cache of; the statements that are made from it;
//! and what is sent of them.

pub mod alerts;
mod backlog;
mod contents;
mod counted;
mod courier;
mod entry;
mod erasure;
pub mod export;
pub mod figures;
pub mod impact;
mod keyed;
mod lines;
pub mod overview;
pub mod refusals;
pub mod report;
pub mod reported;
mod reservations;
pub mod rollup;
pub mod segments;
pub mod statements;
pub mod stripe;
mod totals;

pub use backlog::Backlog;
pub use contents::Contents;
pub use courier::Courier;
pub use entry::{Account, Attempt, Ending, Entry, Item, KeyedCheck, Usage};
pub use erasure::{delete_tenant, erase_late_arrivals};
use kontingent_domain::{Duration, TenantId};
pub use lines::Source;
pub use reservations::{any_unfreed, is_void, mark_freed};
use sqlx::{PgConnection, PgPool, PgTransaction};

/// How long a repeat is recognised, and an expired reservation can be corrected.
pub const MEMORY: Duration = Duration::days(35);
/// For how long usage can still arrive for a deleted tenant: a reservation's life, and then `MEMORY`.
const AFTERLIFE: Duration = Duration::days(70);

/// How many locks the tenants share, by their ids.
pub const LOCKS: usize = 256;

/// A writer that is paused inside this must not hold other writers' rows for long.
async fn begin(pool: &PgPool) -> sqlx::Result<PgTransaction<'static>> {
    pool.begin_with("begin; set local idle_in_transaction_session_timeout = '5s'; set local enable_seqscan = off").await
}

/// For a transaction that moves usage between a day's lines, and so makes none of it late.
async fn keep_sums(connection: &mut PgConnection) -> sqlx::Result<()> {
    sqlx::query!("select from set_config('kontingent.same_sums', 'on', true)")
        .execute(connection)
        .await
        .map(drop)
}

/// Lets one transaction at a time look for repeats, and add to reported usage, for these tenants.
/// The locks are taken in order.
async fn lock(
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

fn json(value: &impl serde::Serialize) -> serde_json::Value {
    serde_json::to_value(value).expect("the ledger's values have only text keys and 64-bit numbers")
}
