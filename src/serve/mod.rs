//! `kontingent serve`: starts the chosen roles (enforcer, control, worker), and shuts them down in order.

mod addresses;
mod pages;
mod sign_in;

use std::{
    io::{Write, stdout},
    num::NonZero,
    sync::Arc,
};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use kontingent_control::Control;
use kontingent_counters::UnknownRegions;
use kontingent_domain::Duration;
use kontingent_enforcer::{Enforcer, datagrams, grpc, http};
use kontingent_webhooks::TargetPolicy;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    runtime::{Builder, Handle},
    signal::unix::{Signal, SignalKind, signal},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::addresses::{Addresses, Listeners, Urls};
use crate::{arguments::duration_between, commands::Migrate, settings::Settings, worker::Worker};

/// After the last request is answered, how long shutdown waits for the outcomes that are being
/// recorded, and then for Postgres to take the last usage.
const FINAL_OUTCOMES_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(3);
const FINAL_POSTING_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

/// A call to Redis leaves only after all sockets that woke before it have been read. If all could wake
/// at once, their checks would travel as one batch, and Redis and the enforcer would take turns to idle.
const SOCKETS_PER_TURN: usize = 24;
/// Enough to finish a turn's work before more sockets wake.
const TASKS_PER_TURN: u32 = 200;

#[derive(Args)]
pub struct Serve {
    #[arg(
        long,
        env = "KONTINGENT_ROLES",
        value_delimiter = ',',
        default_value = "enforcer,control,worker"
    )]
    roles: Vec<Role>,
    #[command(flatten)]
    addresses: Addresses,
    #[command(flatten)]
    pub pages: pages::PageSettings,
    #[command(flatten)]
    sign_in: sign_in::SignInFlags,
    /// How many of your own proxies stand before the control address, each adding to X-Forwarded-For
    #[arg(
        long,
        env = "KONTINGENT_CONTROL_TRUSTED_PROXIES",
        default_value = "0",
        value_name = "COUNT"
    )]
    control_trusted_proxies: u8,
    /// Let webhooks go to private and loopback addresses
    #[arg(long, env = "KONTINGENT_ALLOW_PRIVATE_WEBHOOKS", value_parser = clap::builder::BoolishValueParser::new())]
    allow_private_webhooks: bool,
    /// Refuse to start on an outdated schema, instead of migrating it
    #[arg(long, env = "KONTINGENT_NO_MIGRATE", value_parser = clap::builder::BoolishValueParser::new())]
    no_migrate: bool,
    #[command(flatten)]
    pub migrate: Migrate,
    /// Every check is answered within this time [default: 250ms, or 1s with --region]
    #[arg(long, env = "KONTINGENT_DEADLINE", value_name = "DURATION", value_parser = duration_between("10ms", "1m"))]
    deadline: Option<Duration>,
    /// For how long an admitted idempotency key is remembered
    #[arg(long, env = "KONTINGENT_IDEMPOTENCY_WINDOW", default_value = "10m", value_name = "DURATION", value_parser = duration_between("1s", "7d"))]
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

pub struct Running {
    pub enforcer: Arc<Enforcer>,
    pub urls: Urls,
    servers: JoinSet<std::io::Result<()>>,
    stop: CancellationToken,
    signals: [Signal; 2],
}

impl Serve {
    pub async fn run(self, settings: Settings) -> Result<()> {
        let running = self.start(&settings).await?;
        write!(stdout(), "{}", running.urls)?;
        running.until_stopped().await
    }

    pub fn listen(&self) -> Result<Listeners> {
        let has = |role| self.roles.contains(&role);
        self.addresses.listen(has(Role::Enforcer), has(Role::Control))
    }

    pub async fn start(self, settings: &Settings) -> Result<Running> {
        let has = |role| self.roles.contains(&role);
        let enforcer_settings = kontingent_enforcer::Settings {
            keyring: settings.keyring()?,
            idempotency_window: self.idempotency_window,
        };
        if !self.no_migrate {
            self.migrate.run(settings).await?;
        }
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        let check_runtime = self.runtime_for_checks()?;
        // A counter that must be loaded takes three calls to its Redis, and some to Postgres.
        let usual = if settings.redis.region.is_some() { Duration::SECOND } else { Duration(250) };
        let deadline = self.deadline.unwrap_or(usual);
        let enforcer = settings
            .enforcer(enforcer_settings, UnknownRegions::Add, deadline, &check_runtime)
            .await?;

        let sso = if has(Role::Control) { self.sign_in.sso().await? } else { None };
        let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        let listeners = self.listen()?;
        let urls = listeners.urls()?;
        let control = Arc::new(Control {
            counters: enforcer.counters.clone(),
            keyring: enforcer.settings.keyring.clone(),
            store: enforcer.store.with_own_pool(),
            targets: TargetPolicy { allow_private: self.allow_private_webhooks },
            trusted_proxies: self.control_trusted_proxies,
            public_url: self.pages.public_url(&urls),
            sso,
            takes_passwords: !self.sign_in.no_passwords,
        });
        let Listeners { enforcer: for_checks, grpc, control: for_operators, portal } = listeners;
        let (control_router, portal_router) = self.pages.routers(&control, &enforcer, &urls);
        let control_router = http::finish(
            &enforcer,
            if has(Role::Control) { control_router } else { axum::Router::new() },
        );
        let [control_router, portal_router] =
            [control_router, portal_router].map(kontingent_web::with_pages_for_unknown_paths);

        let (mut servers, stop) = (JoinSet::new(), CancellationToken::new());
        if let Some(listener) = for_checks {
            if let Err(error) = datagrams::serve(listener.local_addr()?, enforcer.clone()) {
                tracing::warn!(%error, "the enforcer's port is taken for UDP, so nginx and Caddy cannot report outcomes");
            }
            servers.spawn_on(
                http::serve_checks(listener, enforcer.clone(), stop.clone()),
                &check_runtime,
            );
        }
        if let Some(listener) = grpc {
            servers.spawn_on(grpc::serve(listener, enforcer.clone(), stop.clone()), &check_runtime);
        }
        for (listener, router) in for_operators
            .zip(Some(control_router))
            .into_iter()
            .chain(portal.zip(Some(portal_router)))
        {
            servers.spawn(kontingent_http::serve(listener, router, stop.clone()));
        }
        if has(Role::Worker) {
            self.worker.start(&enforcer, control.targets)?;
        }
        Ok(Running { enforcer, urls, servers, stop, signals })
    }

    /// Checks get threads of their own, where no posting or catalog update can delay them. There
    /// are few, because waking a task on another thread is expensive.
    fn runtime_for_checks(&self) -> Result<Handle> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let mut builder = match self.threads.map_or(cores / 2, usize::from) {
            0 | 1 => Builder::new_current_thread(),
            threads => {
                let mut builder = Builder::new_multi_thread();
                builder.worker_threads(threads).thread_name("checks");
                builder
            }
        };
        builder.max_io_events_per_tick(SOCKETS_PER_TURN).event_interval(TASKS_PER_TURN);
        let runtime = builder.enable_all().build()?;
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name("checks".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(handle)
    }
}

impl Running {
    /// On SIGTERM or SIGINT: answers the requests in flight, and posts all that was admitted.
    pub async fn until_stopped(self) -> Result<()> {
        let Self { enforcer, mut servers, stop, signals: [mut terminate, mut interrupt], .. } =
            self;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "serving");
        let ended = tokio::select! {
            _ = terminate.recv() => Ok(Ok(())),
            _ = interrupt.recv() => Ok(Ok(())),
            Some(ended) = servers.join_next() => ended,
        };
        tracing::info!("stopping");
        stop.cancel();
        servers.join_all().await;
        if timeout(FINAL_OUTCOMES_TIMEOUT, enforcer.finish_outcomes()).await.is_err() {
            tracing::warn!(
                "Postgres did not take the last outcomes, so their requests stand as they were admitted"
            );
        }
        let posting = async {
            while enforcer.counters.close().await.is_err() {
                sleep(FINAL_POSTING_TIMEOUT / 100).await;
            }
            enforcer.publish_alerts().await;
            enforcer.write_arrivals().await;
        };
        timeout(FINAL_POSTING_TIMEOUT, posting).await.ok().context(
            "Postgres did not take the last usage; a worker will post what Redis has of it",
        )?;
        Ok(ended??)
    }
}
