use kontingent_domain::Time;
use sqlx::PgTransaction;

use crate::{Actor, Catalog, Change, Permission, Result, feed, json};

/// The transaction that every change to the catalog is made in. It writes the audit entries and
/// tells the enforcers, so that neither can be forgotten.
pub(crate) struct Edit {
    pub tx: PgTransaction<'static>,
    /// Stamped on each row that enforcers must read again.
    pub revision: i64,
    pub now: Time,
    pub changes: Vec<Change>,
    actor: String,
}

impl Edit {
    pub async fn begin(catalog: &Catalog, actor: &Actor, needs: Permission) -> Result<Self> {
        actor.require(needs)?;
        let mut tx = catalog.postgres.pool.begin().await?;
        let revision = sqlx::query_scalar!(
            "with next as (update installation set revision = revision + 1 returning revision)
             insert into revisions select revision from next returning revision"
        )
        .fetch_one(&mut *tx)
        .await?;
        Ok(Self {
            tx,
            revision,
            now: catalog.clock.now(),
            changes: Vec::new(),
            actor: actor.name.clone(),
        })
    }

    pub async fn commit(mut self) -> Result<Vec<Change>> {
        sqlx::query!(
            "insert into audit (at, actor, kind, name, tenant_id, before, after)
             select $1, $2, kind, name, tenant_id, before, after
             from jsonb_to_recordset($3)
                 as change (kind text, name text, tenant_id bigint, before jsonb, after jsonb)",
            self.now,
            self.actor,
            json(&self.changes),
        )
        .execute(&mut *self.tx)
        .await?;
        sqlx::query!("select from pg_notify($1, '')", feed::CHANNEL).execute(&mut *self.tx).await?;
        self.tx.commit().await?;
        Ok(self.changes)
    }
}
