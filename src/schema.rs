use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use kontingent_store::{Installation, Postgres};
use sqlx::migrate::Migrator;

use crate::settings::Settings;

static MIGRATIONS: Migrator = sqlx::migrate!();

#[derive(Args)]
pub struct Migrate {
    /// How many parts tenants are spread over in Redis; fixed by the first migration [default: 64]
    #[arg(long, env = "KONTINGENT_PARTITIONS", value_name = "COUNT", value_parser = clap::value_parser!(i16).range(1..=1024))]
    partitions: Option<i16>,
}

impl Migrate {
    pub async fn run(&self, settings: &Settings) -> Result<()> {
        // A migration may build an index, while other processes wait for it to end.
        let limits = "set statement_timeout = '6h'; set lock_timeout = '6h'; set idle_session_timeout = '1min'";
        let pool = settings.postgres().await?.new_pool(1, limits);
        let version: i32 = sqlx::query_scalar("select current_setting('server_version_num')::int")
            .fetch_one(&pool)
            .await?;
        ensure!(
            version >= 150_000,
            "Postgres 15 or later is needed, and this is {}",
            version / 10_000
        );
        MIGRATIONS.run(&pool).await.context("cannot migrate the database")?;
        Installation::create(&pool, self.partitions.unwrap_or(Installation::DEFAULT_PARTITIONS))
            .await?;
        let fixed = Installation::load(&pool).await?.partitions;
        ensure!(
            self.partitions.is_none_or(|wanted| wanted == fixed),
            "this database has {fixed} partitions, which cannot be changed"
        );
        pool.close().await;
        Ok(())
    }
}

pub async fn check(postgres: &Postgres) -> Result<()> {
    let query =
        sqlx::query_scalar("select max(version) from _sqlx_migrations, installation where success");
    let applied: Option<i64> = match query.fetch_one(&postgres.pool).await {
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some("42P01") => None,
        result => result?,
    };
    let ours = MIGRATIONS.iter().map(|migration| migration.version).max();
    if applied < ours {
        bail!("the database's schema is not up to date: run `kontingent migrate`");
    }
    ensure!(applied == ours, "the database has been migrated by a later release of Kontingent");
    Ok(())
}
