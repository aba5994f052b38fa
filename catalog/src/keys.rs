//! A tenant's API keys.

use kontingent_domain::{Invalid, KeyId, Limits, Text, Time, check_limits, listing};
use serde::Serialize;
use sqlx::{PgExecutor, types::Json};

use crate::{
    Catalog, Change, Error, Permission, Result, Secret, Shared, TenantScope, edit::Edit, json,
};

/// All that may be shown of a key.
#[derive(Clone, Debug, Serialize)]
pub struct Key {
    #[serde(serialize_with = "as_text")]
    pub id: KeyId,
    pub name: Option<String>,
    pub hint: String,
    pub limits: Option<Json<Limits>>,
    pub created_at: Time,
    pub revoked_at: Option<Time>,
}

fn as_text<S: serde::Serializer>(id: &KeyId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}

pub async fn create(
    catalog: &Catalog,
    tenant: &TenantScope,
    name: Option<Text>,
    limits: Limits,
) -> Result<(Key, Secret)> {
    let mut edit = Edit::begin(catalog, &tenant.actor, Permission::ManageTenants).await?;
    if !limits.is_empty() {
        let operations = Shared::load(&mut edit.tx).await?.operations;
        check_limits(&limits, &operations).map_err(|invalid| invalid.within("limits"))?;
    }
    let secret = Secret::generate("ktg_");
    let key = Key {
        id: KeyId(rand::random_range(1..i64::MAX)),
        name: name.map(|name| name.to_string()),
        hint: secret.hint().into(),
        limits: (!limits.is_empty()).then_some(Json(limits)),
        created_at: edit.now,
        revoked_at: None,
    };
    sqlx::query!(
        "insert into keys (id, tenant_id, name, secret_hash, hint, limits, created_at, revision)
         values ($1, $2, $3, $4, $5, $6, $7, $8)",
        key.id.0,
        tenant.id().0,
        key.name,
        &secret.hash().0,
        key.hint,
        key.limits.as_ref().map(json),
        key.created_at,
        edit.revision,
    )
    .execute(&mut *edit.tx)
    .await?;
    edit.changes.push(Change::new("key", key.id, None, Some(&key)).of_tenant(tenant.id()));
    edit.commit().await?;
    Ok((key, secret))
}

pub async fn list(catalog: &Catalog, tenant: &TenantScope) -> Result<Vec<Key>> {
    Ok(load(&catalog.postgres.pool, tenant, None).await?)
}

/// `which` is an id, or a name that only one working key has. Revoking twice changes nothing.
pub async fn revoke(catalog: &Catalog, tenant: &TenantScope, which: &str) -> Result<Key> {
    let mut edit = Edit::begin(catalog, &tenant.actor, Permission::ManageTenants).await?;
    let (working, mut revoked): (Vec<_>, Vec<_>) = load(&mut *edit.tx, tenant, Some(which))
        .await?
        .into_iter()
        .partition(|key| key.revoked_at.is_none());
    let before = match &working[..] {
        [key] => key,
        // Not quoted: somebody may have given the secret.
        [] => {
            return revoked
                .pop()
                .ok_or(Error::NotFound("the tenant has no key of that id or name".into()));
        }
        several => {
            let ids = listing(several.iter().map(|key| key.id));
            return Err(Invalid::new(format!(
                "several keys have that name; give one of the ids {ids}"
            ))
            .into());
        }
    };
    let after = Key { revoked_at: Some(edit.now), ..before.clone() };
    sqlx::query!(
        "update keys set revoked_at = $2, revision = $3 where id = $1",
        after.id.0,
        edit.now,
        edit.revision
    )
    .execute(&mut *edit.tx)
    .await?;
    edit.changes
        .push(Change::new("key", after.id, Some(before), Some(&after)).of_tenant(tenant.id()));
    edit.commit().await?;
    Ok(after)
}

async fn load(
    from: impl PgExecutor<'_>,
    tenant: &TenantScope,
    which: Option<&str>,
) -> sqlx::Result<Vec<Key>> {
    sqlx::query_as!(
        Key,
        r#"select id as "id: _", name, hint, limits as "limits: _", created_at, revoked_at
           from keys where tenant_id = $1 and ($2::text is null or name = $2 or id = $3)
           order by created_at, name, id"#,
        tenant.id().0,
        which,
        which.and_then(|which| which.parse().ok()).map(|id: KeyId| id.0),
    )
    .fetch_all(from)
    .await
}
