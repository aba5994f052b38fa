//! `kontingent doctor`: checks that an installation is fit to serve, and says how to mend each fault.

use std::{
    collections::BTreeSet,
    io::{Write, stdout},
    sync::Arc,
};

use anyhow::{Result, ensure};
use kontingent_billing::stripe::Stripe;
use kontingent_catalog::regions;
use kontingent_counters::{Counters, RedisServer, RegionCounters, RegionId, UnknownRegions};
use kontingent_domain::{Duration, Name, Time};
use kontingent_identity::Actor;
use kontingent_store::{Backlog, Clock, Store, is_timeout};
use serde_json::json;
use tokio::runtime::Handle;

use crate::{errors, logging, schema, settings::Settings, stripe_flags::StripeFlags};

const MAX_CLOCK_OFFSET_MS: i64 = 1000;
const MAX_UNPOSTED_MS: i64 = 30_000;
const TRIAL_DEADLINE: Duration = Duration(5000);

/// Each finding, with what to do about it if it is a fault.
#[derive(Default)]
struct Report(Vec<(String, Option<&'static str>)>);

pub async fn doctor(settings: &Settings, stripe: StripeFlags) -> Result<()> {
    logging::stop();
    let mut report = Report::default();
    let examined = report.examine(settings, stripe).await;
    for (finding, advice) in &report.0 {
        match advice {
            None => writeln!(stdout(), "ok     {finding}"),
            Some(advice) => writeln!(stdout(), "FAULT  {finding}\n       {advice}"),
        }?;
    }
    examined?;
    let faults = report.0.iter().filter(|(_, advice)| advice.is_some()).count();
    ensure!(faults == 0, "faults found: {faults}");
    Ok(())
}

impl Report {
    /// After an error, the report has the findings so far.
    async fn examine(&mut self, settings: &Settings, stripe: StripeFlags) -> Result<()> {
        if self.record_error(settings.keyring(), "Give every process the same one.").is_some() {
            self.0.push(("The secret is set".into(), None));
        }
        let store = self.postgres(settings).await?;
        let reached = self.regions(settings).await;
        let Some(store) = store else { return Ok(()) };
        if reached {
            let usage = self.usage(settings, &store).await;
            self.record_error(usage, "Mend the other faults first, and run this again.");
        }
        self.0.extend(Stripe::inspect(stripe.client()?.as_ref(), &store.postgres.pool).await?);
        Ok(())
    }

    fn record(&mut self, is_ok: bool, finding: String, advice: &'static str) {
        self.0.push((finding, (!is_ok).then_some(advice)));
    }

    fn record_error<T>(&mut self, result: Result<T>, advice: &'static str) -> Option<T> {
        result.inspect_err(|error| self.record(false, errors::describe(error), advice)).ok()
    }

    fn clock(&mut self, of: &str, offset_ms: i64) {
        let finding = format!("The clock of {of} is {} ms from this machine's", offset_ms.abs());
        self.record(
            offset_ms.abs() <= MAX_CLOCK_OFFSET_MS,
            finding,
            "Run NTP on both: periods go by Redis's clock, and commands by this one.",
        );
    }

    /// Returns the store, if the database's schema is this release's.
    async fn postgres(&mut self, settings: &Settings) -> Result<Option<Store>> {
        let advice =
            "Check the URL and its password, and that Postgres accepts connections from here.";
        let Some(postgres) = self.record_error(settings.postgres().await, advice) else {
            return Ok(None);
        };
        let query = "select current_setting('server_version_num')::int / 10000,
            current_setting('transaction_read_only')::bool, clock_timestamp()";
        let (version, is_read_only, time): (i32, bool, Time) =
            sqlx::query_as(query).fetch_one(&postgres.pool).await?;
        self.record(
            version >= 15,
            format!("Postgres {version} answers"),
            "Upgrade it to 15 or later.",
        );
        if is_read_only {
            let advice = "Give the primary's URL, or turn default_transaction_read_only off.";
            self.record(false, "Postgres is read-only".into(), advice);
        }
        self.clock("Postgres", time.0 - Clock::new(None).real().0);
        let advice =
            "Back the database up, and then run `kontingent migrate` of the latest release.";
        let store = self
            .record_error(schema::check(&postgres).await, advice)
            .map(|()| Store::new(postgres, Clock::new(None)));
        self.0.extend(store.as_ref().map(|_| ("No migration is pending".into(), None)));
        if let Some(store) = &store {
            self.open_tables(store).await?;
        }
        if let Some(store) = store.as_ref().filter(|_| !is_read_only) {
            self.try_write(store, "the catalog", "update installation set revision = revision")
                .await?;
            let to_ledger =
                "insert into segments (writer, serial, ends_at, posted_by_writer) values (0, 0, now(), true) on conflict do nothing;
                insert into usage (tenant_id) select tenant_id from usage where false";
            self.try_write(store, "the ledger", to_ledger).await?;
        }
        Ok(store)
    }

    async fn open_tables(&mut self, store: &Store) -> Result<()> {
        let open = schema::open_tables(&store.postgres.pool).await?;
        let roles = Vec::from_iter(BTreeSet::from_iter(open.iter().map(|(_, role)| role.as_str())));
        let finding = match open.first() {
            None => "The tables are closed to public roles".into(),
            Some((table, _)) => format!("Tables such as {table} are open to: {}", roles.join(", ")),
        };
        let advice = "`kontingent migrate` closes them to Supabase's roles. Revoke any grant to `public` yourself.";
        self.record(open.is_empty(), finding, advice);
        Ok(())
    }

    /// Makes the change in a transaction, and rolls it back.
    async fn try_write(&mut self, store: &Store, what: &str, change: &'static str) -> Result<()> {
        let mut tx = store.postgres.pool.begin_with("begin; set local lock_timeout = '2s'").await?;
        let written = sqlx::raw_sql(change).execute(&mut *tx).await;
        tx.rollback().await?;
        self.0.push(match written {
            Ok(_) => (format!("Changes to {what} can be written"), None),
            Err(error) if is_timeout(&error) => (
                format!("Another transaction has locked {what}"),
                Some("Wait if it is a large `apply`. Otherwise find it in pg_stat_activity, and end it."),
            ),
            Err(error) => (
                format!("Changes to {what} cannot be written: {error}"),
                Some("Check the user's privileges, and that Postgres has disk space."),
            ),
        });
        Ok(())
    }

    /// Looks at each region's Redis. Returns whether the process's own answers.
    async fn regions(&mut self, settings: &Settings) -> bool {
        let advice = "Check the URL and its password, and that Redis 7 or later runs there.";
        let mut reached = Vec::new();
        for region in self.record_error(settings.redis.regions(), advice).into_iter().flatten() {
            let first = self.0.len();
            let servers = kontingent_counters::inspect(region.redis).await;
            let servers = self.record_error(servers.map_err(Into::into), advice);
            servers.iter().flatten().for_each(|server| self.redis(server));
            self.name_region(first, region.name.as_ref());
            reached.push(servers.is_some());
        }
        reached.first() == Some(&true)
    }

    /// Says which region the findings from `first` on are about.
    fn name_region(&mut self, first: usize, region: Option<&Name>) {
        for (name, (finding, _)) in region.into_iter().cycle().zip(&mut self.0[first..]) {
            *finding = format!("{name}: {finding}");
        }
    }

    async fn lacking_regions(&mut self, store: &Store, counters: &Counters) -> Result<()> {
        for region in regions::list(store, &Actor::command_line()).await? {
            let is_given = counters
                .regions()
                .any(|(_, own)| own.map_or(region.first, |own| *own == region.name));
            if !is_given && (region.tenants > 0 || region.default) {
                let finding =
                    format!("The region {} is in use, but no Redis is given for it", region.name);
                let advice =
                    "Give every process --region, and a --remote-redis for each other region.";
                self.record(false, finding, advice);
            }
        }
        Ok(())
    }

    fn redis(&mut self, server: &RedisServer) {
        let RedisServer { address, version, eviction_policy, takes_writes, clock_offset_ms } =
            server;
        let version = version.as_deref().unwrap_or("of unknown version");
        let finding = format!(
            "Redis {version} at {address} {}",
            if *takes_writes { "takes writes" } else { "refuses our scripts" }
        );
        self.record(
            *takes_writes,
            finding,
            "It must be Redis 7 or later, a primary, and have memory to spare.",
        );
        let policy = eviction_policy.as_deref().unwrap_or("hidden: see that it is noeviction");
        let advice =
            "Set maxmemory-policy to noeviction: any other can drop counters and unposted usage.";
        self.record(
            eviction_policy.as_deref().is_none_or(|known| known == "noeviction"),
            format!("Its eviction policy is {policy}"),
            advice,
        );
        self.clock("Redis", *clock_offset_ms);
    }

    async fn round_trip(&mut self, counters: &Arc<RegionCounters>) -> Result<()> {
        let quota =
            serde_json::from_value(json!({"type": "quota", "max": 1_000_000, "period": "day"}))?;
        let failure = match counters.round_trip(quota).await {
            Ok(true) => None,
            Ok(false) => {
                Some(counters.last_redis_error().unwrap_or("it was not decided in time".into()))
            }
            Err(error) => Some(error.to_string()),
        };
        let finding = failure.as_ref().map_or(
            "A check in each partition was decided, and posted to the ledger".into(),
            |cause| format!("A trial check has failed: {cause}"),
        );
        let advice = "Let Redis's user run scripts and all commands on the keys `ktg1:*`, \
            and Postgres's user read and write every table.";
        self.record(failure.is_none(), finding, advice);
        Ok(())
    }

    async fn usage(&mut self, settings: &Settings, store: &Store) -> Result<()> {
        let (pool, clock) = (&store.postgres.pool, &store.clock);
        let runtime = Handle::current();
        let counters =
            settings.counters(store, UnknownRegions::Leave, TRIAL_DEADLINE, &runtime).await?;
        self.lacking_regions(store, &counters).await?;
        // A remote region that does not answer has been reported already.
        let is_tried = |id| id == RegionId::OWN || counters.in_region(id).redis_is_up();
        for (region, name) in counters.regions().filter(|(id, _)| is_tried(*id)) {
            let first = self.0.len();
            self.round_trip(counters.in_region(region)).await?;
            self.name_region(first, name);
        }
        let age_ms =
            counters.oldest_segment().await?.map_or(0, |oldest| (clock.real().0 - oldest.0).max(0));
        let finding = match age_ms / 1000 {
            0 => "No usage in Redis is overdue for the ledger".into(),
            seconds => format!("Usage in Redis has been overdue for the ledger for {seconds} s"),
        };
        let advice = "Start a process with the role `worker`, which posts it. \
            Do not flush Redis before that.";
        self.record(age_ms <= MAX_UNPOSTED_MS, finding, advice);
        let Backlog { set_aside_lines, unclosable_tenants, .. } =
            Backlog::read(pool, clock.now()).await?;
        let finding = format!(
            "Lines set aside: {set_aside_lines}. Tenants whose statement cannot close: {unclosable_tenants}"
        );
        self.record(
            set_aside_lines + unclosable_tenants == 0,
            finding,
            "`kontingent verify` names them.",
        );
        Ok(())
    }
}
