//! `kontingent migrate`, which `serve` and `dev` also run at their start.

use anyhow::{Context, Result, ensure};
use clap::Args;
use kontingent_catalog::regions::Regions;
use kontingent_counters::UnknownRegions;
use kontingent_domain::Duration;
use kontingent_store::Installation;
use tokio::runtime::Handle;

use crate::{
    schema::{self, MIGRATIONS},
    settings::Settings,
};

#[derive(Args)]
pub struct Migrate {
    /// How many parts tenants are spread over in Redis; fixed by the first migration [default: 64]
    #[arg(long, env = "KONTINGENT_PARTITIONS", value_name = "COUNT", value_parser = clap::value_parser!(i16).range(1..=1024))]
    partitions: Option<i16>,
}

impl Migrate {
    /// Also adds the regions that it is given, as `serve` does, so that a catalog can name them.
    pub async fn run_with_regions(&self, settings: &Settings) -> Result<()> {
        self.run(settings).await?;
        if settings.redis.has_regions() {
            let (store, runtime) = (settings.store().await?, Handle::current());
            let counters =
                settings.counters(&store, UnknownRegions::Add, Duration::SECOND, &runtime).await?;
            let known = Regions::load(&store.postgres.pool).await?.names;
            for name in counters.regions().filter_map(|(_, name)| name) {
                ensure!(
                    known.contains(name),
                    "the region {name} is not added: its Redis does not answer"
                );
            }
        }
        Ok(())
    }

    pub async fn run(&self, settings: &Settings) -> Result<()> {
        // Long, because a migration may build an index while other processes wait for its lock.
        let timeouts = "set statement_timeout = '6h'; set lock_timeout = '6h'; set idle_session_timeout = '1min'";
        let postgres = settings.postgres().await?;
        let pool = postgres.new_pool(1, timeouts);
        let version: i32 = sqlx::query_scalar("select current_setting('server_version_num')::int")
            .fetch_one(&pool)
            .await?;
        ensure!(
            version >= 150_000,
            "Postgres 15 or later is needed, and this is {}",
            version / 10_000
        );
        schema::refuse_beside_another(&postgres).await?;
        if let Some(name) = &postgres.schema {
            schema::create(&pool, name).await?;
        }
        MIGRATIONS.run(&pool).await.context("cannot migrate the database")?;
        schema::close_to_public_roles(&pool).await?;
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
