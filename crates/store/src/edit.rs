use std::time::{Duration, Instant};

use kontingent_domain::Time;
use sqlx::PgTransaction;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{sleep, timeout},
};

use crate::{
    Actor, Catalog, Change, Error, Permission, Result, feed, is_timeout, json,
    outbox::{self, Event},
};

/// A statement that reads or writes many rows takes this many, so that each is short.
pub(crate) const ROWS_PER_STATEMENT: usize = 1000;
/// For its turn in this process. It then waits for other processes as for any lock.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const BUSY: Error = Error::Busy("another change to the catalog is taking long");

/// The transaction that every change to the catalog is made in. It writes the audit entries and
/// the events, and tells the enforcers, so that none of it can be forgotten.
pub struct Edit {
    pub tx: PgTransaction<'static>,
    /// Stamped on each row that enforcers must read again.
    pub revision: i64,
    pub now: Time,
    pub changes: Vec<Change>,
    pub events: Vec<Event>,
    /// Something is to be kept that is no change to speak of.
    pub(crate) is_written: bool,
    pub actor: String,
    last_heard: Instant,
    _turn: OwnedSemaphorePermit,
}

impl Edit {
    pub async fn begin(catalog: &Catalog, actor: &Actor, needs: Permission) -> Result<Self> {
        actor.require(needs)?;
        let postgres = &catalog.postgres;
        let turn = timeout(LONGEST_WAIT, postgres.edit_turns.clone().acquire_owned()).await;
        let (turn, mut tx) =
            (turn.ok().and_then(Result::ok).ok_or(BUSY)?, postgres.pool.begin().await?);
        let locking = sqlx::query_scalar!(
            "with next as (update installation set revision = revision + 1 returning revision),
            -- An enforcer that is this far behind reads the whole catalog again.
            forgotten as (delete from revisions where revision = (select revision from next) - 100000)
            insert into revisions select revision from next returning revision"
        )
        .fetch_one(&mut *tx);
        let clearing_the_way = async {
            loop {
                sleep(Duration::from_millis(500)).await;
                let _ = postgres.end_stalled_sessions().await;
            }
        };
        let revision = tokio::select! {
            locked = locking => locked.map_err(|error| if is_timeout(&error) { BUSY } else { error.into() })?,
            never = clearing_the_way => never,
        };
        Ok(Self {
            tx,
            revision,
            now: catalog.clock.now(),
            changes: Vec::new(),
            events: Vec::new(),
            is_written: false,
            actor: actor.name.clone(),
            last_heard: Instant::now(),
            _turn: turn,
        })
    }

    /// For long work between statements, which would otherwise be taken for a stalled process.
    /// It also lets the thread's other tasks run.
    pub(crate) async fn keep_alive(&mut self) -> sqlx::Result<()> {
        tokio::task::coop::consume_budget().await;
        if self.last_heard.elapsed() > Duration::from_millis(500) {
            sqlx::raw_sql("select").execute(&mut *self.tx).await?;
            self.last_heard = Instant::now();
        }
        Ok(())
    }

    /// One that has changed nothing leaves no trace.
    pub async fn commit(mut self) -> Result<Vec<Change>> {
        if self.changes.is_empty() && !self.is_written {
            self.tx.rollback().await?;
            return Ok(self.changes);
        }
        outbox::publish(&mut self.tx, &self.events, self.now).await?;
        for changes in self.changes.chunks(ROWS_PER_STATEMENT) {
            sqlx::query!(
            "insert into audit (at, actor, kind, name, tenant_id, before, after)
             select $1, $2, kind, name, tenant, before, after
             from rows from (jsonb_populate_recordset(null::audit, $3)) with ordinality
             join unnest($4::bigint[]) with ordinality as tenants (tenant, ordinality) using (ordinality)
             order by ordinality",
            self.now,
            self.actor,
            json(&changes),
            changes.iter().map(|change| change.tenant_id.map(|id| id.0)).collect::<Vec<_>>() as _,
        )
        .execute(&mut *self.tx)
        .await?;
        }
        sqlx::query!("select from pg_notify($1, '')", feed::CHANNEL).execute(&mut *self.tx).await?;
        self.tx.commit().await?;
        Ok(self.changes)
    }
}
