//! `kontingent dev`: starts a private Postgres and Redis, fills them with a demo, and serves every role.

mod credentials;
mod demo;
mod demo_prepaid;

use std::{
    fs::File,
    io::{Write, stdout},
    path::PathBuf,
};

use anyhow::{Context, Result};
use clap::Args;
use kontingent_servers::{Durability, Postgres, Redis, private_directory};

use self::credentials::Credentials;
use crate::{
    dev_registry::{self, Stores},
    logging,
    serve::Serve,
    settings::Settings,
};

#[derive(Args)]
pub struct Dev {
    /// Where the stores keep their data [default: ~/.local/share/kontingent/dev]
    #[arg(long, env = "KONTINGENT_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Begin empty, if the data is new
    #[arg(long, env = "KONTINGENT_NO_DEMO", value_parser = clap::builder::BoolishValueParser::new())]
    no_demo: bool,
    #[command(flatten)]
    serve: Serve,
}

impl Dev {
    pub async fn run(mut self, settings: Settings) -> Result<()> {
        let data = std::path::absolute(
            self.data.map_or_else(|| dev_registry::data_home().map(|home| home.join("dev")), Ok)?,
        )?;
        private_directory(&data)?;
        let lock = File::create(data.join("lock"))
            .with_context(|| format!("cannot write to {}", data.display()))?;
        lock.try_lock()
            .ok()
            .with_context(|| format!("another `kontingent dev` is using {}", data.display()))?;
        // Fail now if an address is taken, rather than after generating the demo.
        self.serve.listen()?;
        let postgres = Postgres::start(&data.join("postgres"), Durability::Durable)?;
        let redis = Redis::start(&data.join("redis"), Durability::Durable)?;

        let mut stores = Stores {
            database_url: postgres.url("postgres"),
            redis_url: redis.url(),
            secret: String::new(),
            test_clock: None,
        };
        let settings = settings.with_stores(stores.clone());
        self.serve.migrate.run(&settings).await?;
        let credentials = Credentials::load_or_create(
            &data.join("credentials.json"),
            &settings.store().await?,
            !self.no_demo,
        )
        .await?;
        self.serve.pages.is_demo = credentials.key.is_some();
        stores.secret.clone_from(&credentials.secret);
        let running = self.serve.start(&settings.with_stores(stores.clone())).await?;
        if let Err(error) = dev_registry::register(stores, &running.enforcer.store.clock) {
            tracing::warn!(%error, "other commands will not find this `dev`");
        }

        write!(
            stdout(),
            "{}data      {}\n\n{}",
            running.urls,
            data.display(),
            credentials.welcome(running.urls.enforcer.as_deref())
        )?;
        running.until_stopped().await.inspect(|()| logging::stop())
    }
}
