//! The migrations, and the check that a database's schema is this release's.

use anyhow::{Result, bail, ensure};
use kontingent_store::Postgres;
use sqlx::migrate::Migrator;

pub static MIGRATIONS: Migrator = sqlx::migrate!();

/// The code of the Postgres error that a new, empty database gives.
const UNDEFINED_TABLE: &str = "42P01";

pub async fn check(postgres: &Postgres) -> Result<()> {
    let query =
        sqlx::query_scalar("select max(version) from _sqlx_migrations, installation where success");
    let applied: Option<i64> = match query.fetch_one(&postgres.pool).await {
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(UNDEFINED_TABLE) => {
            None
        }
        result => result?,
    };
    let ours = MIGRATIONS.iter().map(|migration| migration.version).max();
    if applied < ours {
        bail!("the database's schema is not up to date: run `kontingent migrate`");
    }
    ensure!(applied == ours, "the database has been migrated by a later release of Kontingent");
    Ok(())
}
