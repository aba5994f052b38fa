//! An installation of its own for each test: a database, a Redis, tokens, and the tenant `acme`
//! with a key. Business time stands at `START` until a test moves it.

mod control;
mod http;
mod receiver;
mod server;

use std::{
    fs,
    io::Write,
    ops::Deref,
    process::{Command, Output},
    sync::{
        Arc, LazyLock, Mutex, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

pub use control::{PASSWORD, list, table, text};
pub use http::{Reply, at_once, metric, request, send};
use kontingent_domain::Time;
use kontingent_servers::{Durability, Launch, Postgres, Process, Proxy, Redis, Scratch};
pub use receiver::{PRIVATE, Receiver};
use serde_json::Value;
pub use server::Server;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

pub const KONTINGENT: &str = env!("CARGO_BIN_EXE_kontingent");
/// A Monday.
pub const START: &str = "2027-01-04T00:00:00Z";

/// Operations for tests that are about something else.
const OPERATIONS: &str = r#"
operations:
  search: {routes: ["GET /v1/search"]}
  export: {routes: ["POST /v1/exports"], cost: 5}
  status: {cost: 0}
  job: {routes: ["POST /v1/jobs"], reserve: 30s}
  lenient: {on_outage: allow}
"#;

/// The catalog in which `acme` is on a plan with these limits, written as a YAML map's inside.
pub fn plan(limits: &str) -> String {
    format!(
        "{OPERATIONS}plans:\n  basic: {{limits: {{{limits}}}}}\ntenants:\n  acme: {{plan: basic}}\n"
    )
}

pub fn daily(max: i64) -> String {
    plan(&format!("daily: {{type: quota, max: {max}, period: day}}"))
}

/// Waits for something that happens in the background. It asks ever less often, as some routes
/// have a limit that a standing clock never refills.
pub async fn eventually(what: &str, has_happened: impl AsyncFnMut() -> bool) {
    within(Duration::from_secs(60), what, has_happened).await;
}

/// `eventually`, for what takes much work.
pub async fn within(patience: Duration, what: &str, mut has_happened: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !has_happened().await {
        assert!(started.elapsed() < patience, "this never happened: {what}");
        let pause = started.elapsed() / 10;
        tokio::time::sleep(pause.clamp(Duration::from_millis(20), Duration::from_millis(400)))
            .await;
    }
}

/// Whether a program that `./run test` installs is there. Only CI fails without it.
pub fn is_installed(program: &str) -> bool {
    let is_there = Command::new(program).arg("--help").output().is_ok();
    if !is_there {
        skip(program);
    }
    is_there
}

pub fn skip(missing: &str) {
    assert!(std::env::var_os("CI").is_none(), "{missing} is not installed");
    // Past the harness, which hides what a passing test prints.
    let test = std::thread::current().name().map(String::from).unwrap_or_default();
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {missing} is not installed");
}

/// Serves on a free loopback port, for as long as the test runs. Returns its URL.
pub async fn listen(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

pub fn shared_postgres() -> &'static Postgres {
    static SHARED: LazyLock<(Postgres, Scratch)> = LazyLock::new(|| {
        let scratch = Scratch::new().unwrap();
        (Postgres::start(&scratch, Durability::Disposable).unwrap(), scratch)
    });
    &SHARED.0
}

/// The stores, and the command line on them.
pub struct Stores {
    /// The `kontingent` that commands and new servers run.
    pub program: String,
    pub redis: Redis,
    pub database_url: String,
    /// What each process is started with; a later entry overrides an earlier one.
    pub environment: Vec<(String, String)>,
    pub scratch: Scratch,
    /// The addresses of the running servers.
    addresses: Mutex<Vec<Weak<str>>>,
    files: AtomicUsize,
    /// Where the servers' clocks were last moved to.
    now: Mutex<Option<String>>,
}

impl Stores {
    pub async fn new() -> Self {
        Self::on(shared_postgres()).await
    }

    pub async fn on(postgres: &Postgres) -> Self {
        static DATABASES: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test{}", DATABASES.fetch_add(1, Relaxed));
        let mut connection = PgConnection::connect(&postgres.url("postgres")).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("create database {name}")))
            .execute(&mut connection)
            .await
            .unwrap();
        let scratch = Scratch::new().unwrap();
        let redis = Redis::start(&scratch.join("redis"), Durability::Disposable).unwrap();
        let database_url = postgres.url(&name);
        let mut stores = Self {
            program: KONTINGENT.into(),
            redis,
            database_url,
            environment: Vec::new(),
            scratch,
            addresses: Mutex::default(),
            files: 0.into(),
            now: Mutex::default(),
        };
        stores.set("DATABASE_URL", &stores.database_url.clone());
        stores.set("REDIS_URL", &stores.redis.url());
        stores.set("SECRET", "a secret of at least thirty-two characters");
        stores.set("TEST_CLOCK", START);
        // A busy machine must not turn a decision into a timeout.
        stores.set("DEADLINE", "20s");
        stores
    }

    pub fn set(&mut self, setting: &str, value: &str) {
        self.environment.push((format!("KONTINGENT_{setting}"), value.into()));
    }

    pub fn unset(&mut self, setting: &str) {
        self.environment.retain(|(name, _)| *name != format!("KONTINGENT_{setting}"));
    }

    pub fn try_run(&self, args: &[&str]) -> Output {
        // On an earlier clock, `verify` would compare a balance of then with statements that closed since.
        let now = self.now.lock().unwrap().clone().filter(|_| args == ["verify"]);
        Command::new(&self.program)
            .args(args)
            .envs(self.environment.clone())
            .envs(now.map(|now| ("KONTINGENT_TEST_CLOCK", now)))
            .current_dir(&*self.scratch)
            .output()
            .unwrap()
    }

    /// What a command that succeeds prints on stdout.
    pub fn run(&self, args: &[&str]) -> String {
        let output = self.try_run(args);
        let printed = [&output.stdout[..], &output.stderr].concat();
        assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&printed));
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[args, &["--json"]].concat())).unwrap()
    }

    /// What a command that fails prints on stderr.
    pub fn fail(&self, args: &[&str]) -> String {
        let output = self.try_run(args);
        assert_eq!((output.status.success(), &output.stdout[..]), (false, &b""[..]), "{args:?}");
        String::from_utf8(output.stderr).unwrap().trim_end().into()
    }

    /// What `verify` or `doctor` prints on stdout when it finds something wrong.
    pub fn findings(&self, command: &str) -> String {
        let output = self.try_run(&[command]);
        assert!(!output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// A command that runs beside the test.
    pub fn spawn(&self, args: &[&str]) -> Process {
        let log = self.scratch.join(format!("command{}.log", self.files.fetch_add(1, Relaxed)));
        Launch::new(&self.program, &log).args(args).envs(self.environment.clone()).spawn().unwrap()
    }

    /// Holds whatever these statements lock, until the connection is dropped.
    pub async fn locking(&self, statements: &str) -> PgConnection {
        let mut connection = self.connection().await;
        sqlx::raw_sql(AssertSqlSafe(format!("begin; {statements}")))
            .execute(&mut connection)
            .await
            .unwrap();
        connection
    }

    pub async fn until_waiting_for_locks(&self, sessions: i64) {
        let waiting = "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
        eventually("they waited for a lock", async || self.number(waiting).await >= sessions).await;
    }

    pub fn file(&self, content: impl AsRef<[u8]>) -> &'static str {
        fs::write(self.scratch.join("catalog.yaml"), content).unwrap();
        "catalog.yaml"
    }

    /// Applies a catalog, and waits until every server has it.
    pub async fn apply(&self, catalog: &str) -> String {
        self.change(&["apply", self.file(catalog)]).await
    }

    pub async fn migrate_to(&self, catalog: &str) -> String {
        self.change(&["apply", self.file(catalog), "--migrate"]).await
    }

    pub async fn new_key(&self, tenant: &str) -> String {
        self.change(&["keys", "create", tenant]).await
    }

    pub async fn change(&self, args: &[&str]) -> String {
        let printed = self.run(args);
        let revision = self.number("select revision from installation").await;
        for address in self.addresses() {
            let is_current = async || {
                let readiness = http::get(&format!("{address}/readyz")).await.body;
                readiness["catalog_revision"].as_i64() >= Some(revision)
            };
            eventually("a server took in the change", is_current).await;
        }
        printed
    }

    /// Waits until all usage is in the ledger, from the running servers and from their Redis.
    pub async fn posted(&self) {
        for address in self.addresses() {
            eventually("all was posted", async || {
                http::metric(&address, "unposted_usage_age_seconds").await == 0.0
            })
            .await;
        }
    }

    /// A tenant's billed units.
    pub async fn billed(&self, tenant: &str) -> i64 {
        self.posted().await;
        self.json(&["usage", tenant])["total"]["units"].as_i64().unwrap()
    }

    /// Everybody's units in the ledger right now.
    pub async fn units(&self) -> i64 {
        self.number("select coalesce(sum(case source when 'refunded' then -units else units end), 0)::bigint from usage").await
    }

    pub async fn connection(&self) -> PgConnection {
        PgConnection::connect(&self.database_url).await.unwrap()
    }

    pub async fn number(&self, query: &'static str) -> i64 {
        sqlx::query_scalar(query).fetch_one(&mut self.connection().await).await.unwrap()
    }

    pub async fn sql(&self, statements: &'static str) {
        sqlx::raw_sql(statements).execute(&mut self.connection().await).await.unwrap();
    }

    pub fn redis_keys(&self, pattern: &str) -> Vec<String> {
        self.redis.cli(&format!("KEYS {pattern}")).unwrap().lines().map(Into::into).collect()
    }

    pub async fn until_redis_has_no(&self, pattern: &str) {
        eventually(&format!("no {pattern} was left"), async || self.redis_keys(pattern).is_empty())
            .await;
    }

    /// The total length of the strings under these keys.
    pub fn redis_bytes(&self, pattern: &str) -> usize {
        let length = |key: &String| self.redis.cli(&format!("STRLEN {key}")).unwrap();
        self.redis_keys(pattern).iter().map(|key| length(key).parse::<usize>().unwrap()).sum()
    }

    /// For another region.
    pub fn another_redis(&self, name: &str) -> Redis {
        Redis::start(&self.scratch.join(name), Durability::Disposable).unwrap()
    }

    /// A proxy to Redis, and the flag that makes a server use it.
    pub fn redis_proxy(&self) -> (Proxy, String) {
        proxy("--redis-url", &self.redis.url(), self.redis.port)
    }

    pub fn postgres_proxy(&self) -> (Proxy, String) {
        proxy("--database-url", &self.database_url, shared_postgres().port)
    }

    fn addresses(&self) -> Vec<Arc<str>> {
        self.addresses.lock().unwrap().iter().filter_map(Weak::upgrade).collect()
    }
}

fn proxy(flag: &str, url: &str, port: u16) -> (Proxy, String) {
    let proxy = Proxy::start(port).unwrap();
    let flag = format!("{flag}={}", proxy.in_url(url));
    (proxy, flag)
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Credentials {
    pub gateway: String,
    pub backend: String,
    pub admin: String,
    /// One of `acme`'s.
    pub key: String,
}

/// Stores with a catalog and credentials.
pub struct World {
    pub stores: Stores,
    pub credentials: Credentials,
}

impl World {
    pub async fn new(catalog: &str) -> Self {
        Self::on(Stores::new().await, catalog).await
    }

    pub async fn on(stores: Stores, catalog: &str) -> Self {
        stores.run(&["migrate"]);
        stores.apply(catalog).await;
        let [gateway, backend, admin] = ["gateway", "backend", "admin"]
            .map(|role| stores.run(&["tokens", "create", "--role", role]));
        let key = stores.run(&["keys", "create", "acme", "--name", "first"]);
        Self { stores, credentials: Credentials { gateway, backend, admin, key } }
    }

    /// Moves every server's clock to `START` and this many milliseconds.
    pub async fn at_ms(&self, ms: i64) {
        self.at(&Time(START.parse::<Time>().unwrap().0 + ms).to_string()).await;
    }

    pub async fn at(&self, now: &str) {
        *self.now.lock().unwrap() = Some(now.into());
        for address in self.addresses() {
            let request = request(reqwest::Method::PUT, &format!("{address}/v1/test-clock"));
            assert_eq!(
                send(
                    request
                        .bearer_auth(&self.credentials.admin)
                        .json(&serde_json::json!({"now": now}))
                )
                .await
                .status,
                200
            );
        }
    }
}

impl Deref for World {
    type Target = Stores;

    fn deref(&self) -> &Stores {
        &self.stores
    }
}

/// A world, and one server with every role.
pub async fn start(catalog: &str) -> (World, Server) {
    let world = World::new(catalog).await;
    let server = world.serve(&[]);
    (world, server)
}
