use std::{sync::Arc, time::Duration};

use sqlx::{
    ConnectOptions, Connection, Executor, PgPool, PgTransaction,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::{sync::watch, time::timeout};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CONNECTIONS: u32 = 8;

/// The connection pool, and whether Postgres answered when it was last asked.
#[derive(Clone)]
pub struct Postgres {
    pub pool: PgPool,
    away: Arc<watch::Sender<bool>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreachable {
    #[error("the database URL is not like postgres://user:password@host:5432/database")]
    Url,
    #[error("cannot connect to Postgres at {place}: {cause}")]
    Server { place: String, cause: String },
}

impl Postgres {
    pub async fn connect(url: &str) -> Result<Self, Unreachable> {
        // The parser's own message could quote the password.
        let options = url.parse::<PgConnectOptions>().ok().filter(|_| url.starts_with("postgres"));
        let options = options.ok_or(Unreachable::Url)?.disable_statement_logging();
        let database = options.get_database().unwrap_or(options.get_username());
        let place = format!("{}:{}/{database}", options.get_host(), options.get_port());
        // A pool would keep trying, and then report only that it gave up.
        match timeout(CONNECT_TIMEOUT, options.connect()).await {
            Ok(Ok(connection)) => drop(connection.close().await),
            Ok(Err(error)) => return Err(Unreachable::Server { place, cause: error.to_string() }),
            Err(_) => return Err(Unreachable::Server { place, cause: "no answer".into() }),
        }
        let pool = PgPoolOptions::new()
            .max_connections(MAX_CONNECTIONS)
            .acquire_timeout(CONNECT_TIMEOUT)
            // Compiling a query takes longer than any of ours runs.
            .after_connect(|connection, _| {
                Box::pin(async { connection.execute("set jit = off").await.map(drop) })
            })
            .connect_lazy_with(options);
        Ok(Self { pool, away: Arc::new(watch::Sender::new(false)) })
    }

    /// With connections of its own, for work that must not keep postings and checks waiting. Its
    /// queries have optional filters, so each is planned for the values that it is given.
    pub fn apart(&self) -> Self {
        let options = self.pool.options().clone().after_connect(|connection, _| {
            let settings = "set jit = off; set plan_cache_mode = force_custom_plan";
            Box::pin(async move { connection.execute(settings).await.map(drop) })
        });
        let pool = options.connect_lazy_with((*self.pool.connect_options()).clone());
        Self { pool, away: self.away.clone() }
    }

    /// For several reads that must see the same state.
    pub async fn snapshot(&self) -> sqlx::Result<PgTransaction<'static>> {
        self.pool.begin_with("begin isolation level repeatable read read only").await
    }

    pub fn is_away(&self) -> bool {
        *self.away.borrow()
    }

    /// Runs `work`, but gives up as soon as Postgres is known to be away.
    pub fn unless_away<T, E: From<sqlx::Error>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, E>> {
        // A query's future is large, and each wrapper around it would hold further copies.
        let (work, mut away) = (Box::pin(work), self.away.subscribe());
        async move {
            tokio::select! {
                biased;
                () = async { drop(away.wait_for(|away| *away).await) } => {
                    Err(sqlx::Error::Io(std::io::Error::other("Postgres is away")).into())
                }
                result = work => result,
            }
        }
    }

    /// Returns whether that is news.
    pub(crate) fn set_away(&self, away: bool) -> bool {
        self.away.send_if_modified(|known| std::mem::replace(known, away) != away)
    }
}
