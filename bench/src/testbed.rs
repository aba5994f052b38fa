//! A private Postgres and Redis with a catalog, and `kontingent` processes on them.

use std::{
    env, fs,
    path::PathBuf,
    process::{Command, Output},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use kontingent_catalog::{TenantScope, keys};
use kontingent_identity::Actor;
use kontingent_servers::{
    Cluster, Durability, Launch, Postgres, Process, REGION_NAMES, Redis, Region, Scratch,
};
use kontingent_store::{Clock, Store};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

pub struct Testbed {
    pub postgres: Postgres,
    /// That of the first region.
    pub redis: Redis,
    pub other_redis: Vec<Redis>,
    /// If there is one, it takes the place of `redis`.
    pub cluster: Option<Cluster>,
    /// Empty in an installation without regions.
    pub regions: Vec<Region>,
    pub store: Store,
    /// With the role `backend`.
    pub token: String,
    pub client: reqwest::Client,
    pub scratch: Scratch,
}

pub struct Server {
    pub process: Process,
    pub url: String,
}

/// A control address, with an admin's token.
pub struct Control {
    pub server: Server,
    client: reqwest::Client,
    token: String,
}

/// Lines of a catalog file: `t0` and so on, on the plan `usual`.
pub fn tenants(count: usize) -> String {
    (0..count).map(|index| format!("  t{index}: {{plan: usual}}\n")).collect()
}

/// How many `calls` of scripts Redis has had so far, or the `usec` that it has spent in them.
pub fn script_statistic(redis: &Redis, name: &str) -> Result<f64> {
    let statistics = redis.cli("INFO commandstats")?;
    let line = statistics.lines().find_map(|line| line.strip_prefix("cmdstat_evalsha:"));
    let mut fields = line.unwrap_or_default().split(',').filter_map(|field| field.split_once('='));
    Ok(fields.find(|(own, _)| *own == name).map_or(Ok(0.0), |(_, value)| value.parse())?)
}

fn kontingent() -> Result<PathBuf> {
    let program = env::current_exe()?.with_file_name("kontingent");
    ensure!(program.exists(), "{} is not built; use ./run bench", program.display());
    Ok(program)
}

impl Testbed {
    /// Postgres syncs to disk, as it would in production.
    pub async fn new(catalog_file: &str, partitions: u16) -> Result<Self> {
        let scratch = Scratch::new()?;
        let postgres = Postgres::start(&scratch.join("postgres"), Durability::Durable)?;
        let redis = Redis::start(&scratch.join("redis"), Durability::Disposable)?;
        let store = Store::new(
            kontingent_store::Postgres::connect(&postgres.url("postgres"), None).await?,
            Clock::new(None),
        );
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(Duration::from_secs(10))
            .build()?;
        let mut testbed = Self {
            postgres,
            redis,
            other_redis: Vec::new(),
            cluster: None,
            regions: Vec::new(),
            store,
            token: String::new(),
            client,
            scratch,
        };
        testbed.run(&["migrate", &format!("--partitions={partitions}")])?;
        testbed.apply(catalog_file, &[])?;
        testbed.token = testbed.run(&["tokens", "create", "--role=backend"])?;
        Ok(testbed)
    }

    /// From now on, commands and servers are in the first region unless their flags say otherwise.
    pub fn add_regions(&mut self, round_trip: Duration) -> Result<()> {
        for name in &REGION_NAMES[1..] {
            self.other_redis.push(Redis::start(&self.scratch.join(name), Durability::Disposable)?);
        }
        for (name, redis) in
            REGION_NAMES.into_iter().zip([&self.redis].into_iter().chain(&self.other_redis))
        {
            self.regions.push(Region::new(name, redis, round_trip)?);
        }
        self.run(&["migrate"]).map(drop)
    }

    pub fn redis_of(&mut self, region: usize) -> &mut Redis {
        region.checked_sub(1).map_or(&mut self.redis, |other| &mut self.other_redis[other])
    }

    fn environment(&self) -> Vec<(String, String)> {
        let mut all = vec![
            ("DATABASE_URL", self.postgres.url("postgres")),
            ("REDIS_URL", self.cluster.as_ref().map_or(self.redis.url(), Cluster::urls)),
            ("SECRET", "s".repeat(32)),
        ];
        if let Some((own, others)) = self.regions.split_first() {
            let others =
                Vec::from_iter(others.iter().map(|own| format!("{}={}", own.name, own.far_url)));
            all.extend([("REGION", own.name.into()), ("REMOTE_REDIS", others.join(","))]);
        }
        all.into_iter().map(|(name, value)| (format!("KONTINGENT_{name}"), value)).collect()
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        let Output { status, stdout, stderr } = Command::new(kontingent()?)
            .args(args)
            .envs(self.environment())
            .current_dir(&*self.scratch)
            .output()?;
        let printed = String::from_utf8(stdout)?;
        ensure!(
            status.success(),
            "kontingent {}: {printed}{}",
            args[0],
            String::from_utf8_lossy(&stderr)
        );
        Ok(printed.trim().into())
    }

    pub fn apply(&self, catalog_file: &str, flags: &[&str]) -> Result<()> {
        fs::write(self.scratch.join("catalog.yaml"), catalog_file)?;
        self.run(&[&["apply", "catalog.yaml"], flags].concat()).map(drop)
    }

    pub async fn key(&self, tenant: &str) -> Result<String> {
        let tenant = TenantScope::find(&self.store, &Actor::command_line(), tenant).await?;
        Ok(keys::create_always(&self.store, &tenant, Default::default())
            .await?
            .secret
            .unwrap_or_default())
    }

    /// Gives each tenant whose name matches `pattern` a credit. It is for setting up, before any server runs.
    pub async fn add_credit(&self, pattern: &str, amount: i64, currency: &str) -> Result<()> {
        let insert = "insert into credits (tenant_id, id, amount, currency, actor, created_at)
            select id, gen_random_uuid(), $2, $3, 'bench', now() from tenants where name ~ $1";
        Ok(sqlx::query(insert)
            .bind(pattern)
            .bind(amount)
            .bind(currency)
            .execute(&self.store.postgres.pool)
            .await
            .map(drop)?)
    }

    /// Likewise, a project with these limits.
    pub async fn add_project(&self, pattern: &str, name: &str, limits: &Value) -> Result<()> {
        let insert =
            "insert into projects (tenant_id, name, limits, counted_since, created_at, revision)
            select id, $2, $3, revision, now(), revision from tenants where name ~ $1";
        Ok(sqlx::query(insert)
            .bind(pattern)
            .bind(name)
            .bind(limits)
            .execute(&self.store.postgres.pool)
            .await
            .map(drop)?)
    }

    /// What Redis takes for all keys of the tenant with this id.
    pub fn redis_bytes(&self, tenant: i64) -> Result<f64> {
        let keys = self.redis.cli(&format!("KEYS *:t{tenant}"))?
            + "\n"
            + &self.redis.cli(&format!("KEYS *:t{tenant}:*"))?;
        let bytes = |key| Ok(self.redis.cli(&format!("MEMORY USAGE {key}"))?.parse::<f64>()?);
        keys.split_whitespace().map(bytes).sum()
    }

    pub fn serve(&self, name: &str, flags: &[&str]) -> Result<Server> {
        let args =
            ["serve", "--no-migrate", "--enforcer-addr=127.0.0.1:0", "--control-addr=127.0.0.1:0"];
        let launch = Launch::new(kontingent()?, &self.scratch.join(format!("{name}.log")));
        Server::start(&launch.args(args.iter().chain(flags)).envs(self.environment()))
    }

    pub async fn control(&self) -> Result<Control> {
        sqlx::raw_sql("vacuum analyze").execute(&self.store.postgres.pool).await?;
        let token = self.run(&["tokens", "create", "--role=admin"])?;
        Ok(Control {
            server: self.serve("control", &["--roles=control"])?,
            client: self.client.clone(),
            token,
        })
    }

    pub async fn metric(&self, server: &Server, name: &str) -> Result<f64> {
        let text = self.client.get(format!("{}/metrics", server.url)).send().await?.text().await?;
        let value = text.lines().find_map(|line| line.strip_prefix(&format!("kontingent_{name} ")));
        Ok(value.with_context(|| format!("there is no metric {name}"))?.parse()?)
    }

    /// Waits until all that the server knows of is in the ledger.
    pub async fn posted(&self, server: &Server) -> Result<()> {
        self.until_zero(server, "unposted_usage_age_seconds").await
    }

    /// Waits until each newly loaded counter has been raised to its ledger total a second time.
    pub async fn caught_up(&self, server: &Server) -> Result<()> {
        self.until_zero(server, "counters_to_raise").await
    }

    async fn until_zero(&self, server: &Server, metric: &str) -> Result<()> {
        let began = Instant::now();
        while self.metric(server, metric).await? > 0.0 {
            ensure!(began.elapsed() < Duration::from_secs(120), "{metric} does not fall to 0");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    /// Fails unless the ledger has exactly the enforcer's admissions, and these are the clients'.
    /// A load generator that stops leaves up to `unread` answers on the wire.
    pub async fn compare_with_ledger(&self, server: &Server, seen: u64, unread: u64) -> Result<()> {
        self.posted(server).await?;
        let billed: i64 = sqlx::query_scalar("select sum(case source when 'refunded' then -requests else requests end)::bigint from usage")
            .fetch_one(&self.store.postgres.pool)
            .await?;
        let counters = self.run(&["verify"])?;
        println!(
            "Ledger: {billed} requests. wrk read {seen} admissions, and left at most {unread} unread.\n{counters}"
        );
        ensure!(
            (seen..=seen + unread).contains(&(billed as u64)),
            "the ledger differs from the admissions"
        );
        ensure!(counters.ends_with("Above it: 0."), "the ledger differs from the counters");
        Ok(())
    }
}

impl Control {
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client
            .request(method, format!("{}{path}", self.server.url))
            .timeout(Duration::from_secs(300))
            .bearer_auth(&self.token)
    }

    pub async fn get(&self, path: &str) -> Result<String> {
        Ok(self.request(Method::GET, path).send().await?.error_for_status()?.text().await?)
    }

    pub async fn send(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        Ok(self.request(method, path).json(&body).send().await?.error_for_status()?.json().await?)
    }
}

impl Server {
    pub fn start(launch: &Launch) -> Result<Self> {
        let process = launch.spawn_until("serving")?;
        let log = process.log();
        let url = log
            .split_whitespace()
            .find(|word| word.starts_with("http://"))
            .context("it printed no address")?
            .into();
        Ok(Self { process, url })
    }

    /// The address that the server printed under this name.
    pub fn address(&self, name: &str) -> Result<String> {
        let found = self
            .process
            .log()
            .lines()
            .find_map(|line| Some(line.strip_prefix(name)?.trim().into()));
        found.with_context(|| format!("it has no {name} address"))
    }

    /// The current memory (`VmRSS`) or the peak (`VmHWM`).
    pub fn megabytes(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let kilobytes = status.lines().find_map(|line| {
            line.strip_prefix(field)?.split_whitespace().nth(1)?.parse::<f64>().ok()
        });
        Ok(kilobytes.context("no such field")? / 1024.0)
    }
}
