//! Follows the catalog's changes, for processes that keep a copy of it in memory.

mod update;

use std::time::{Duration, SystemTime};

use kontingent_store::{CHANGE_CHANNEL, Postgres};
use sqlx::{Acquire, PgPool, postgres::PgListener};
use tokio::time::{sleep, timeout};
use update::{BEFORE_FIRST_REVISION, read};
pub use update::{CreditOutline, GrantSum, Key, PlanVersion, Project, Tenant, Token, Update};

/// The feed polls as well as listening, to catch a lost notification or a half-open connection.
const POLL_INTERVAL: Duration = Duration::from_millis(400);
const MIN_POLL_TIMEOUT: Duration = Duration::from_secs(2);
const READ_TIMEOUT: Duration = Duration::from_secs(120);
/// A feed that has been cut off for this long reloads the whole catalog, as rows may have been
/// deleted since.
const RELOAD_AFTER: Duration = Duration::from_secs(3600);
/// Postgres's error code.
const READ_ONLY_SQL_TRANSACTION: &str = "25006";

pub struct Feed {
    postgres: Postgres,
    /// The feed has its own pool, so that a busy shared pool does not look like an outage.
    pool: PgPool,
    listener: Option<PgListener>,
    /// Postgres counts as down when a poll takes longer than this.
    poll_timeout: Duration,
    revision: i64,
    mark: String,
    last_polled_at: SystemTime,
}

impl Feed {
    /// Also returns the first update, which holds the whole catalog. `deadline` is that of a check,
    /// and becomes the timeout of a poll unless it is under `MIN_POLL_TIMEOUT`.
    pub async fn open(postgres: &Postgres, deadline: Duration) -> sqlx::Result<(Self, Update)> {
        let pool = postgres.new_pool(4, "set lock_timeout = '2min'");
        let update = read(&mut *postgres.pool.acquire().await?, BEFORE_FIRST_REVISION).await?;
        let (revision, mark) = (update.revision, update.mark.clone());
        let (listener, poll_timeout) = (Some(listen(&pool).await?), deadline.max(MIN_POLL_TIMEOUT));
        let (postgres, last_polled_at) = (postgres.clone(), SystemTime::now());
        Ok((
            Self { postgres, pool, listener, poll_timeout, revision, mark, last_polled_at },
            update,
        ))
    }

    /// Waits for the next change, and retries through any outage. It also keeps `Postgres::is_down`
    /// and the rest of `Health` up to date.
    pub async fn next(&mut self) -> Update {
        loop {
            match self.poll().await {
                Ok(Some(update)) => return update,
                Ok(None) => {}
                Err(error) => {
                    self.listener = None;
                    if self.postgres.health.set_down(true) {
                        tracing::warn!(%error, "Postgres is away; deciding from the catalog in memory");
                    }
                    sleep(POLL_INTERVAL / 4).await;
                }
            }
        }
    }

    async fn poll(&mut self) -> sqlx::Result<Option<Update>> {
        let listener = match &mut self.listener {
            Some(listener) => listener,
            none => none.insert(with_timeout(self.poll_timeout * 2 / 5, listen(&self.pool)).await?),
        };
        let query = sqlx::query!(
            r#"select revision, exists (select from revisions where revision = $1 and mark = $2) as "follows_ours!",
                   current_setting('transaction_read_only')::bool as "is_read_only!", case when xmax::text <> '0' then (
                       select extract(epoch from now() - min(xact_start))::float8 from pg_stat_activity where backend_xid = installation.xmax
                   ) end as locked_seconds
               from installation"#,
            self.revision,
            self.mark,
        );
        let stored = with_timeout(self.poll_timeout, query.fetch_one(&mut *listener)).await?;
        let locked_for = Duration::try_from_secs_f64(stored.locked_seconds.unwrap_or_default());
        self.postgres.health.record_poll(stored.is_read_only, locked_for.unwrap_or_default());
        let is_fresh = self.last_polled_at.elapsed().unwrap_or_default() < RELOAD_AFTER;
        // `follows_ours` is false if the revision in memory is not in Postgres's history, as after
        // a restore.
        let since =
            if stored.follows_ours && is_fresh { self.revision } else { BEFORE_FIRST_REVISION };
        let mut update = None;
        if stored.revision > since {
            let changes =
                with_timeout(READ_TIMEOUT, read(listener.acquire().await?, since)).await?;
            (self.revision, self.mark) = (changes.revision, changes.mark.clone());
            update = Some(changes);
        }
        self.last_polled_at = SystemTime::now();
        if self.postgres.health.set_down(false) {
            tracing::info!("Postgres is back");
        }
        if update.is_none()
            && let Ok(notification) = timeout(POLL_INTERVAL, listener.try_recv()).await
        {
            notification?.ok_or_else(|| std::io::Error::other("the connection closed"))?;
            while listener.next_buffered().is_some() {}
        }
        // A read-only session can stay so after Postgres takes writes again, so reconnect.
        self.listener.take_if(|_| stored.is_read_only);
        Ok(update)
    }
}

async fn with_timeout<T>(
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    timeout(limit, work).await.map_err(std::io::Error::from)?
}

async fn listen(pool: &PgPool) -> sqlx::Result<PgListener> {
    let mut listener = PgListener::connect_with(pool).await?;
    listener.eager_reconnect(false);
    match listener.listen(CHANGE_CHANNEL).await {
        // A standby refuses `LISTEN`, so it is only polled.
        Err(sqlx::Error::Database(error))
            if error.code().as_deref() == Some(READ_ONLY_SQL_TRANSACTION) =>
        {
            Ok(listener)
        }
        listening => listening.map(|()| listener),
    }
}
