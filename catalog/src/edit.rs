use kontingent_domain::Time;
use sqlx::PgTransaction;

use crate::{
    Actor, Catalog, Change, Permission, Result, feed, json,
    outbox::{self, Event},
};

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
}

impl Edit {
    pub async fn begin(catalog: &Catalog, actor: &Actor, needs: Permission) -> Result<Self> {
        actor.require(needs)?;
        let mut tx = catalog.postgres.pool.begin().await?;
        let revision = sqlx::query_scalar!(
            "with next as (update installation set revision = revision + 1 returning revision),
            -- An enforcer that is this far behind reads the whole catalog again.
            forgotten as (delete from revisions where revision = (select revision from next) - 100000)
            insert into revisions select revision from next returning revision"
        )
        .fetch_one(&mut *tx)
        .await?;
        Ok(Self {
            tx,
            revision,
            now: catalog.clock.now(),
            changes: Vec::new(),
            events: Vec::new(),
            is_written: false,
            actor: actor.name.clone(),
        })
    }

    /// One that has changed nothing leaves no trace.
    pub async fn commit(mut self) -> Result<Vec<Change>> {
        if self.changes.is_empty() && !self.is_written {
            self.tx.rollback().await?;
            return Ok(self.changes);
        }
        outbox::publish(&mut self.tx, &self.events, self.now).await?;
        sqlx::query!(
            "insert into audit (at, actor, kind, name, tenant_id, before, after)
             select $1, $2, kind, name, tenant, before, after
             from rows from (jsonb_populate_recordset(null::audit, $3)) with ordinality
             join unnest($4::bigint[]) with ordinality as tenants (tenant, ordinality) using (ordinality)
             order by ordinality",
            self.now,
            self.actor,
            json(&self.changes),
            self.changes.iter().map(|change| change.tenant_id.map(|id| id.0)).collect::<Vec<_>>() as _,
        )
        .execute(&mut *self.tx)
        .await?;
        sqlx::query!("select from pg_notify($1, '')", feed::CHANNEL).execute(&mut *self.tx).await?;
        self.tx.commit().await?;
        Ok(self.changes)
    }
}
