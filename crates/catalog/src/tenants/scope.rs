use std::ops::Deref;

use kontingent_domain::{Name, Versions, quote};
use kontingent_identity::{Actor, Permission, PortalRights};
use kontingent_store::{Edit, Error, Result, Store};
use sqlx::types::Json;

use super::TenantRecord;
use crate::plans;

/// Proof that an actor may see one tenant, and that tenant as it was then.
#[derive(Clone, Debug)]
pub struct TenantScope {
    record: TenantRecord,
    actor: Actor,
}

impl Deref for TenantScope {
    type Target = TenantRecord;

    fn deref(&self) -> &TenantRecord {
        &self.record
    }
}

impl TenantScope {
    /// With `portal::visit`, the only way to a tenant's data. `name` may also be its id.
    pub async fn find(store: &Store, actor: &Actor, name: &str) -> Result<Self> {
        actor.require(Permission::Read)?;
        let unknown = || Error::NotFound(format!("there is no tenant {}", quote(name)));
        let name: Name = name.parse().map_err(|_| unknown())?;
        let record = sqlx::query_scalar!(
            r#"select record as "record!: Json<TenantRecord>" from tenant_records where id = coalesce(
                   (select id from tenants where public_id = $1 and name is not null), (select id from tenants where name = $1)
               )"#,
            &*name
        );
        let record = record.fetch_optional(&store.postgres.pool).await?.ok_or_else(unknown)?.0;
        Ok(Self { record, actor: actor.clone() })
    }

    pub(crate) fn of_visitor(record: TenantRecord, rights: PortalRights) -> Self {
        Self { record, actor: Actor::portal_visitor(rights) }
    }

    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    /// The plan versions that it was, is or will be on.
    pub async fn versions(&self, store: &Store) -> sqlx::Result<Versions> {
        plans::versions_of(&store.postgres.pool, [&self.record]).await
    }

    /// Begins a change, unless the tenant has been deleted meanwhile.
    pub async fn edit(&self, store: &Store, needs: Permission) -> Result<Edit> {
        let mut edit = self.actor.edit(store, needs).await?;
        let name = sqlx::query_scalar!("select name from tenants where id = $1", self.id.0);
        name.fetch_one(&mut *edit.tx)
            .await?
            .ok_or_else(|| Error::NotFound("the tenant has been deleted".into()))?;
        Ok(edit)
    }
}
