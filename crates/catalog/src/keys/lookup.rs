//! Finds out which key an id in the ledger, or a secret that a customer has sent, belongs to.

use std::collections::BTreeMap;

use kontingent_domain::{KeyId, Time};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Result, SecretHash, Store};

use crate::TenantScope;

/// Enough of a key for a person to recognise it.
pub struct KeyLabel {
    pub name: Option<String>,
    pub hint: String,
    pub is_revoked: bool,
}

pub struct SecretOwner {
    pub tenant: String,
    pub key: KeyId,
    /// If a rotation has replaced the secret: until when it works, or worked.
    pub retired_until: Option<Time>,
}

/// The tenant's keys with these ids, or with `None` all of them.
pub async fn labels(
    store: &Store,
    tenant: &TenantScope,
    ids: Option<&[KeyId]>,
) -> sqlx::Result<BTreeMap<KeyId, KeyLabel>> {
    let ids: Option<Vec<_>> = ids.map(|ids| ids.iter().map(|id| id.0).collect());
    let rows = sqlx::query!(
        "select id, name, hint, revoked_at from keys where tenant_id = $1 and ($2::bigint[] is null or id = any($2))",
        tenant.id.0,
        ids.as_deref(),
    );
    let rows = rows.fetch_all(&store.postgres.pool).await?.into_iter();
    Ok(rows
        .map(|row| {
            let is_revoked = row.revoked_at.is_some();
            (KeyId(row.id), KeyLabel { name: row.name, hint: row.hint, is_revoked })
        })
        .collect())
}

/// Also finds a key that no longer works.
pub async fn owner_of(store: &Store, actor: &Actor, secret: &str) -> Result<Option<SecretOwner>> {
    actor.require(Permission::Read)?;
    let found = sqlx::query_as!(
        SecretOwner,
        r#"select t.public_id as tenant, k.id as "key: _", retired_until from (
               select id, null::timestamptz as retired_until from keys where secret_hash = $1
               union all
               select key_id, works_until from retired_secrets where secret_hash = $1
           ) found join keys k using (id) join tenants t on t.id = k.tenant_id"#,
        &SecretHash::of(secret.as_bytes()).0,
    );
    Ok(found.fetch_optional(&store.postgres.pool).await?)
}
