//! The settings that every command takes, and the connections that are made from them.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Args;
use kontingent_counters::{Counters, UnknownRegions};
use kontingent_domain::{Duration, Time};
use kontingent_enforcer::Enforcer;
use kontingent_store::{Clock, KeyPrefix, Keyring, Postgres, Schema, Store};
use tokio::runtime::Handle;

use crate::{dev_registry, logging::Logging, redis_flags::RedisFlags, schema};

#[derive(Args)]
#[command(next_help_heading = "Settings (with none, a command uses the running `dev`)")]
pub struct Settings {
    /// postgres://user:password@host/database
    #[arg(
        long,
        global = true,
        env = "KONTINGENT_DATABASE_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    database_url: Option<String>,
    /// The schema for all tables, which `migrate` creates [default: the user's, or public]
    #[arg(long, global = true, env = "KONTINGENT_DATABASE_SCHEMA", value_name = "NAME")]
    database_schema: Option<Schema>,
    #[command(flatten)]
    pub redis: RedisFlags,
    /// Signs and encrypts: 32 characters or more, and the same for every process
    #[arg(
        long,
        global = true,
        env = "KONTINGENT_SECRET",
        hide_env_values = true,
        value_name = "TEXT"
    )]
    secret: Option<String>,
    /// The secret before the current one, which still verifies and decrypts
    #[arg(
        long,
        global = true,
        env = "KONTINGENT_PREVIOUS_SECRET",
        hide_env_values = true,
        value_name = "TEXT"
    )]
    previous_secret: Option<String>,
    /// New keys start with this and `_live_` or `_test_` [default: ktg_ and ktg_test_]
    #[arg(long, global = true, env = "KONTINGENT_KEY_PREFIX", value_name = "TEXT")]
    key_prefix: Option<KeyPrefix>,
    /// Business time stands still at this instant, until PUT /v1/test-clock moves it
    #[arg(long, global = true, env = "KONTINGENT_TEST_CLOCK", value_name = "TIME")]
    test_clock: Option<Time>,
    #[command(flatten)]
    pub logging: Logging,
}

impl Settings {
    /// Uses the stores of a running `kontingent dev`, but only if neither store is set, so that the
    /// stores of two installations are never mixed.
    pub fn or_dev(self) -> Self {
        match (self.database_url.is_none() && self.redis.redis_url.is_none())
            .then(dev_registry::find_running)
            .flatten()
        {
            Some(stores) => self.with_stores(stores),
            None => self,
        }
    }

    pub fn with_stores(self, stores: dev_registry::Stores) -> Self {
        let dev_registry::Stores { database_url, redis_url, secret, test_clock } = stores;
        Self {
            database_url: Some(database_url),
            redis: RedisFlags::only(redis_url),
            secret: Some(secret),
            database_schema: None,
            test_clock: self.test_clock.or(test_clock),
            ..self
        }
    }

    pub async fn postgres(&self) -> Result<Postgres> {
        let missing =
            "no database: set --database-url or KONTINGENT_DATABASE_URL, or start `kontingent dev`";
        let url = self.database_url.as_deref().context(missing)?;
        Ok(Postgres::connect(url, self.database_schema.clone()).await?)
    }

    /// Fails unless the database's schema is this release's.
    pub async fn store(&self) -> Result<Store> {
        let postgres = self.postgres().await?;
        schema::check(&postgres).await?;
        let key_prefix = self.key_prefix.clone().unwrap_or_default();
        Ok(Store { postgres, clock: Clock::new(self.test_clock), key_prefix })
    }

    pub fn keyring(&self) -> Result<Keyring> {
        let advice = "set --secret or KONTINGENT_SECRET to 32 characters or more, as `openssl rand -hex 32` makes";
        let secret = self.secret.as_deref().with_context(|| format!("no secret: {advice}"))?;
        ensure!(secret.chars().count() >= 32, "the secret is too short: {advice}");
        let previous = self.previous_secret.as_deref().filter(|previous| !previous.is_empty());
        ensure!(
            previous.is_none_or(|previous| previous.chars().count() >= 32),
            "the previous secret is too short to have been one"
        );
        Ok(Keyring::new(secret, previous))
    }

    /// Checks are decided on `check_runtime`.
    pub async fn counters(
        &self,
        store: &Store,
        unknown: UnknownRegions,
        deadline: Duration,
        check_runtime: &Handle,
    ) -> Result<Arc<Counters>> {
        Ok(Counters::start(store, self.redis.regions()?, unknown, deadline, check_runtime).await?)
    }

    pub async fn enforcer(
        &self,
        enforcer_settings: kontingent_enforcer::Settings,
        unknown: UnknownRegions,
        deadline: Duration,
        check_runtime: &Handle,
    ) -> Result<Arc<Enforcer>> {
        let store = self.store().await?;
        let counters = self.counters(&store, unknown, deadline, check_runtime).await?;
        Enforcer::start(store, counters, enforcer_settings).await.context("cannot load the catalog")
    }
}
