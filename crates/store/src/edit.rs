//! The transaction that every change to the catalog is made in.

use std::time::{Duration, Instant};

use kontingent_domain::{Gateway, Time};
use sqlx::PgTransaction;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{sleep, timeout},
};

use crate::{Change, Error, Result, Store, audit, is_timeout, json};

/// Each committed `Edit` sends a Postgres notification on this channel.
pub const CHANGE_CHANNEL: &str = "kontingent_catalog";
/// How long an edit waits for one of this process's `edit_permits`. Its wait for the row lock after
/// that is bounded by Postgres's `lock_timeout`.
const PERMIT_TIMEOUT: Duration = Duration::from_secs(10);
const BUSY: Error = Error::Busy("another change to the catalog is taking long");

/// Locks the installation's row, so that changes happen in one order. Its commit writes the audit
/// entries and notifies the enforcers, so that neither can be forgotten.
pub struct Edit {
    pub tx: PgTransaction<'static>,
    /// Stamped on each row that enforcers must read again.
    pub revision: i64,
    pub now: Time,
    /// Become the audit entries.
    pub changes: Vec<Change>,
    /// Commit even if `changes` is empty. A tenant's row also holds bookkeeping that the audit log
    /// does not show, such as which plan a catalog file last gave it.
    pub has_unaudited_writes: bool,
    pub actor: String,
    last_ping: Instant,
    _permit: OwnedSemaphorePermit,
}

impl Edit {
    /// Checks no permission: call `Actor::edit` or `TenantScope::edit`, which do.
    pub async fn begin(store: &Store, actor: &str) -> Result<Self> {
        let postgres = &store.postgres;
        let permit = timeout(PERMIT_TIMEOUT, postgres.edit_permits.clone().acquire_owned()).await;
        let (permit, mut tx) =
            (permit.ok().and_then(Result::ok).ok_or(BUSY)?, postgres.pool.begin().await?);
        let locking = sqlx::query_scalar!(
            "with next as (update installation set revision = revision + 1 returning revision),
            -- An enforcer that is this far behind reads the whole catalog again.
            forgotten as (delete from revisions where revision = (select revision from next) - 100000)
            insert into revisions (revision) select revision from next returning revision"
        )
        .fetch_one(&mut *tx);
        let ending_stalled_sessions = async {
            loop {
                sleep(Duration::from_millis(500)).await;
                let _ = postgres.end_stalled_sessions().await;
            }
        };
        let revision = tokio::select! {
            locked = locking => locked.map_err(|error| if is_timeout(&error) { BUSY } else { error.into() })?,
            never = ending_stalled_sessions => never,
        };
        Ok(Self {
            tx,
            revision,
            now: store.clock.now(),
            changes: Vec::new(),
            has_unaudited_writes: false,
            actor: actor.into(),
            last_ping: Instant::now(),
            _permit: permit,
        })
    }

    /// Call this often during long work between statements. It pings Postgres, so that the session
    /// is not ended as stalled, and it lets the thread's other tasks run.
    pub async fn keep_alive(&mut self) -> sqlx::Result<()> {
        tokio::task::coop::consume_budget().await;
        if self.last_ping.elapsed() > Duration::from_millis(500) {
            sqlx::raw_sql("select").execute(&mut *self.tx).await?;
            self.last_ping = Instant::now();
        }
        Ok(())
    }

    /// Makes enforcers read the operations, guards, issuers and gateway settings again, and whether
    /// any webhook wants quota events.
    pub async fn mark_globals_changed(&mut self) -> sqlx::Result<()> {
        sqlx::query!("update installation set shared_revision = revision")
            .execute(&mut *self.tx)
            .await
            .map(drop)
    }

    /// The gateway's settings are stored in the installation's row.
    pub async fn set_gateway(&mut self, gateway: &Gateway) -> sqlx::Result<()> {
        sqlx::query!("update installation set gateway = $1", json(gateway))
            .execute(&mut *self.tx)
            .await
            .map(drop)
    }

    /// An edit that has changed nothing is rolled back, and so makes no revision.
    pub async fn commit(mut self) -> Result<Vec<Change>> {
        if self.changes.is_empty() && !self.has_unaudited_writes {
            self.tx.rollback().await?;
            return Ok(self.changes);
        }
        audit::write(&mut self.tx, &self.actor, &self.changes, self.now).await?;
        sqlx::query!("select from pg_notify($1, '')", CHANGE_CHANNEL)
            .execute(&mut *self.tx)
            .await?;
        self.tx.commit().await?;
        Ok(self.changes)
    }
}
