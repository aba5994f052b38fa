//! Starts the roles, and stops them in order.

use std::{
    io::{Write, stdout},
    net::{SocketAddr, TcpListener},
    num::NonZero,
    sync::Arc,
};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use kontingent_catalog::webhooks::Targets;
use kontingent_domain::Duration;
use kontingent_enforcer::{Control, Enforcer, http};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::TcpSocket,
    runtime::Handle,
    signal::unix::{Signal, SignalKind, signal},
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{schema::Migrate, settings::Settings, worker::Worker};

const CONTROL_ADDR: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 7401);
/// For Postgres to take the last usage, once the last request is answered.
const LAST_POSTING: std::time::Duration = std::time::Duration::from_secs(10);

#[derive(Args)]
pub struct Serve {
    #[arg(
        long,
        env = "KONTINGENT_ROLES",
        value_delimiter = ',',
        default_value = "enforcer,control,worker"
    )]
    roles: Vec<Role>,
    /// Where gateways and backends ask
    #[arg(
        long,
        env = "KONTINGENT_ENFORCER_ADDR",
        default_value = "127.0.0.1:7400",
        value_name = "ADDRESS"
    )]
    enforcer_addr: SocketAddr,
    /// Where operators ask; a worker alone listens only if this is given [default: 127.0.0.1:7401]
    #[arg(long, env = "KONTINGENT_CONTROL_ADDR", value_name = "ADDRESS")]
    control_addr: Option<SocketAddr>,
    /// How many of your own proxies stand before the control address, each adding to X-Forwarded-For
    #[arg(long, env = "KONTINGENT_CONTROL_PROXIES", default_value = "0", value_name = "COUNT")]
    control_proxies: u8,
    /// Let webhooks go to private and loopback addresses
    #[arg(long, env = "KONTINGENT_ALLOW_PRIVATE_WEBHOOKS", value_parser = clap::builder::BoolishValueParser::new())]
    allow_private_webhooks: bool,
    /// Refuse to start on an outdated schema, instead of migrating it
    #[arg(long, env = "KONTINGENT_NO_MIGRATE", value_parser = clap::builder::BoolishValueParser::new())]
    no_migrate: bool,
    #[command(flatten)]
    pub migrate: Migrate,
    /// Every check is answered within this time
    #[arg(long, env = "KONTINGENT_DEADLINE", default_value = "250ms", value_name = "DURATION", value_parser = between("10ms", "1m"))]
    deadline: Duration,
    /// For how long an admitted idempotency key is remembered
    #[arg(long, env = "KONTINGENT_IDEMPOTENCY_WINDOW", default_value = "10m", value_name = "DURATION", value_parser = between("1s", "7d"))]
    idempotency_window: Duration,
    /// Threads that answer checks [default: half the cores]
    #[arg(long, env = "KONTINGENT_THREADS", value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    #[command(flatten)]
    worker: Worker,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Role {
    Enforcer,
    Control,
    Worker,
}

pub fn between(
    least: &'static str,
    most: &'static str,
) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| {
        let duration = text.parse()?;
        (least.parse::<Duration>()?..=most.parse()?)
            .contains(&duration)
            .then_some(duration)
            .ok_or(format!("must be from {least} to {most}"))
    }
}

pub struct Running {
    enforcer: Arc<Enforcer>,
    pub enforcer_addr: Option<SocketAddr>,
    control_addr: Option<SocketAddr>,
    servers: JoinSet<std::io::Result<()>>,
    stop: watch::Sender<bool>,
    signals: [Signal; 2],
}

impl Serve {
    pub async fn run(self, settings: Settings) -> Result<()> {
        let running = self.start(&settings).await?;
        write!(stdout(), "{}", running.addresses())?;
        running.until_stopped().await
    }

    pub async fn start(self, settings: &Settings) -> Result<Running> {
        let has = |role| self.roles.contains(&role);
        let own = kontingent_enforcer::Settings {
            keyring: settings.keyring()?,
            idempotency_window: self.idempotency_window,
        };
        if !self.no_migrate {
            self.migrate.run(settings).await?;
        }
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        let fast = self.runtime_for_checks()?;
        let enforcer = settings.enforcer(own, self.deadline, &fast).await?;

        let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        let (mut servers, stop) = (JoinSet::new(), watch::Sender::new(false));
        let mut serve = |address, flag, router, runtime: &Handle| {
            let listener = listen(address)
                .with_context(|| format!("cannot listen on {address} (see {flag})"))?;
            let address = listener.local_addr()?;
            let tells_peer = runtime.id() != fast.id();
            servers.spawn_on(http::serve(listener, router, tells_peer, stop.subscribe()), runtime);
            anyhow::Ok(address)
        };
        let enforcer_addr = has(Role::Enforcer).then_some(self.enforcer_addr);
        let enforcer_addr = enforcer_addr.map(|address| {
            serve(address, "--enforcer-addr", http::enforcer_router(&enforcer), &fast)
        });
        let control_addr = if has(Role::Control) {
            self.control_addr.or(Some(CONTROL_ADDR))
        } else {
            self.control_addr.filter(|_| !has(Role::Enforcer))
        };
        let control = Arc::new(Control {
            enforcer: enforcer.clone(),
            catalog: enforcer.catalog.apart(),
            targets: Targets { allow_private: self.allow_private_webhooks },
            proxies: self.control_proxies,
            public_url: String::new(),
        });
        let control_addr = control_addr.map(|address| {
            let router = if has(Role::Control) {
                kontingent_api::router(&control)
            } else {
                axum::Router::new()
            };
            serve(address, "--control-addr", http::finish(&enforcer, router), &Handle::current())
        });
        if has(Role::Worker) {
            self.worker.start(&enforcer, control.targets)?;
        }
        Ok(Running {
            enforcer_addr: enforcer_addr.transpose()?,
            control_addr: control_addr.transpose()?,
            enforcer,
            servers,
            stop,
            signals,
        })
    }

    /// Checks get threads of their own, where no posting or catalog update holds them up. Waking a
    /// task on another thread is dear, so there are few.
    fn runtime_for_checks(&self) -> Result<Handle> {
        let half = std::thread::available_parallelism().map_or(1, NonZero::get) / 2;
        let runtime = match self.threads.map_or(half, usize::from) {
            0 | 1 => tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            threads => tokio::runtime::Builder::new_multi_thread()
                .worker_threads(threads)
                .thread_name("checks")
                .enable_all()
                .build()?,
        };
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name("checks".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(handle)
    }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)?.into_std()
}

impl Running {
    pub fn addresses(&self) -> String {
        let line =
            |(role, address): (_, Option<_>)| Some(format!("{role:9} http://{}\n", address?));
        [("enforcer", self.enforcer_addr), ("control", self.control_addr)]
            .into_iter()
            .filter_map(line)
            .collect()
    }

    /// On SIGTERM or SIGINT: answers the requests in flight, and posts all that was admitted.
    pub async fn until_stopped(self) -> Result<()> {
        let Self { enforcer, mut servers, stop, signals: [mut terminate, mut interrupt], .. } =
            self;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "serving");
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            Some(ended) = servers.join_next() => ended??,
        }
        tracing::info!("stopping");
        stop.send_replace(true);
        servers.join_all().await;
        let posting = async {
            while enforcer.counters.close().await.is_err() {
                sleep(LAST_POSTING / 100).await;
            }
            enforcer.publish_alerts().await;
        };
        timeout(LAST_POSTING, posting).await.ok().context(
            "Postgres did not take the last usage; a worker will post what Redis has of it",
        )
    }
}
