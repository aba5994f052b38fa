//! A tenant's API keys.

mod rotation;

use std::collections::BTreeSet;

use kontingent_domain::{
    KeyId, Limit, Limits, LongText, Name, Text, Time, check_future, check_limits, check_listed,
};
use kontingent_identity::Permission;
use kontingent_store::{
    Change, Created, Edit, Error, Page, Paging, Result, Secret, Store, json, the_one,
};
use kontingent_webhooks::events::{self, Event, EventType};
pub use rotation::{Rotation, forget_retired_secrets, rotate};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{PgExecutor, types::Json};
use utoipa::{IntoParams, ToSchema};

use crate::{Globals, TenantScope};

/// Beyond this many that work, a tenant cannot make another in its portal.
const MAX_OWN_KEYS: usize = 100;

/// All that may be shown of a key.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Key {
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String, example = "key_5f0c2a9e7b314d68")]
    pub id: KeyId,
    pub name: Option<String>,
    pub description: Option<String>,
    /// The secret's last four characters.
    pub hint: String,
    /// Null allows all that the plan has.
    #[schema(value_type = Option<Vec<Name>>)]
    pub operations: Option<Json<BTreeSet<Name>>>,
    #[schema(value_type = Option<std::collections::BTreeMap<Name, Limit>>)]
    pub limits: Option<Json<Limits>>,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    pub revoked_at: Option<Time>,
    /// The start of the last quarter-hour in which it had usage.
    pub last_used_at: Option<Time>,
    /// Until when the secret before the last rotation works.
    pub previous_secret_expires_at: Option<Time>,
    /// Only in the answer that creates or rotates it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub secret: Option<String>,
    #[serde(skip)]
    position: i64,
}

fn as_text<S: serde::Serializer>(id: &KeyId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(example = json!({"name": "production"}))]
pub struct NewKey {
    pub name: Option<Text>,
    pub description: Option<LongText>,
    pub expires_at: Option<Time>,
    /// Default: all that the plan has.
    pub operations: Option<BTreeSet<Name>>,
    /// On this key alone, beside the tenant's.
    #[schema(value_type = Option<std::collections::BTreeMap<Name, Limit>>)]
    pub limits: Option<Limits>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// True for those that are neither revoked nor expired; false for the others.
    pub active: Option<bool>,
    /// A part of the name, or the secret's last four characters.
    pub search: Option<Text>,
}

impl Key {
    pub fn is_active(&self, now: Time) -> bool {
        self.revoked_at.is_none() && self.expires_at.is_none_or(|end| now < end)
    }

    fn event(&self, kind: EventType, tenant: &TenantScope) -> Event {
        Event {
            kind,
            tenant: tenant.id,
            data: json!({"key_id": self.id.to_string(), "name": self.name}),
        }
    }
}

/// Makes one, whatever other keys are called. It comes with its secret.
pub async fn add(store: &Store, tenant: &TenantScope, new: NewKey) -> Result<Key> {
    insert(tenant.edit(store, Permission::ManageKeys).await?, tenant, new).await
}

/// Makes one, unless one of that name is active.
pub async fn create(store: &Store, tenant: &TenantScope, mut new: NewKey) -> Result<Created<Key>> {
    let mut edit = tenant.edit(store, Permission::ManageKeys).await?;
    new.limits.take_if(|limits| limits.is_empty());
    if let Some(name) = &new.name
        && let Some(key) = named(&mut *edit.tx, tenant, name)
            .await?
            .into_iter()
            .rfind(|key| key.is_active(edit.now))
    {
        let is_same = (key.expires_at, key.operations.as_deref(), key.limits.as_deref())
            == (new.expires_at, new.operations.as_ref(), new.limits.as_ref());
        return Created::existing(key, is_same, "a key of this name");
    }
    insert(edit, tenant, new).await.map(Created::new)
}

async fn insert(mut edit: Edit, tenant: &TenantScope, new: NewKey) -> Result<Key> {
    check_future("expires_at", new.expires_at, edit.now)?;
    if tenant.actor().require(Permission::ManageTenants).is_err() {
        let active = Filter { active: Some(true), search: None };
        if load(&mut *edit.tx, tenant, None, &active, &Paging::most(), edit.now).await?.len()
            >= MAX_OWN_KEYS
        {
            return Err(Error::Conflict(format!(
                "there are {MAX_OWN_KEYS} keys already; revoke one first"
            )));
        }
    }
    let limits = new.limits.filter(|limits| !limits.is_empty());
    if limits.is_some() || new.operations.is_some() {
        let operations = Globals::load(&mut edit.tx).await?.operations;
        check_listed(new.operations.as_ref(), &operations)?;
        check_limits(limits.iter().flatten(), &operations)
            .map_err(|invalid| invalid.within("limits"))?;
    }
    let (id, secret) = (random_id(), Secret::generate("ktg_"));
    sqlx::query!(
        "insert into keys (id, tenant_id, name, description, secret_hash, hint, limits, operations, created_at,
                           expires_at, revision)
         values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        id.0,
        tenant.id.0,
        new.name.as_deref(),
        new.description.as_deref(),
        &secret.hash().0,
        secret.hint(),
        limits.as_ref().map(json),
        new.operations.as_ref().map(json),
        edit.now,
        new.expires_at,
        edit.revision,
    )
    .execute(&mut *edit.tx)
    .await?;
    let key = find(&mut *edit.tx, tenant, &id.to_string()).await?;
    edit.changes.push(Change::new("key", id, None, Some(&key)).of_tenant(tenant.id));
    events::publish(&mut edit.tx, &[key.event(EventType::KeyCreated, tenant)], edit.now).await?;
    edit.commit().await?;
    Ok(Key { secret: Some(secret.reveal().into()), ..key })
}

pub(crate) fn random_id() -> KeyId {
    KeyId(rand::random_range(1..i64::MAX))
}

pub async fn list(
    store: &Store,
    tenant: &TenantScope,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<Key>> {
    let keys = load(&store.postgres.pool, tenant, None, filter, paging, store.clock.now()).await?;
    Ok(paging.page(keys, |key| key.position))
}

/// `which` is an id, or a name that only one key has that is not revoked.
pub async fn get(store: &Store, tenant: &TenantScope, which: &Text) -> Result<Key> {
    find(&store.postgres.pool, tenant, which).await
}

/// Revoking twice changes nothing.
pub async fn revoke(store: &Store, tenant: &TenantScope, which: &Text) -> Result<Key> {
    let mut edit = tenant.edit(store, Permission::ManageKeys).await?;
    let before = find(&mut *edit.tx, tenant, which).await?;
    if before.revoked_at.is_some() {
        return Ok(before);
    }
    sqlx::query!(
        "update keys set revoked_at = $2, revision = $3 where id = $1",
        before.id.0,
        edit.now,
        edit.revision
    )
    .execute(&mut *edit.tx)
    .await?;
    let after = Key { revoked_at: Some(edit.now), ..before.clone() };
    edit.changes
        .push(Change::new("key", after.id, Some(&before), Some(&after)).of_tenant(tenant.id));
    events::publish(&mut edit.tx, &[after.event(EventType::KeyRevoked, tenant)], edit.now).await?;
    edit.commit().await?;
    Ok(after)
}

async fn find(from: impl PgExecutor<'_>, tenant: &TenantScope, which: &str) -> Result<Key> {
    the_one("key", named(from, tenant, which).await?, |key| {
        key.revoked_at.is_none().then_some(key.id)
    })
}

async fn named(from: impl PgExecutor<'_>, tenant: &TenantScope, which: &str) -> Result<Vec<Key>> {
    load(from, tenant, Some(which), &Filter::default(), &Paging::most(), Time::EPOCH).await
}

async fn load(
    from: impl PgExecutor<'_>,
    tenant: &TenantScope,
    which: Option<&str>,
    filter: &Filter,
    paging: &Paging,
    now: Time,
) -> Result<Vec<Key>> {
    let id = which.and_then(|which| which.parse().ok()).map(|id: KeyId| id.0);
    let keys = sqlx::query_as!(
        Key,
        r#"select id as "id: _", name, description, hint, operations as "operations: _", limits as "limits: _",
               created_at, expires_at, revoked_at, last_used_at as "last_used_at?", null as secret, position,
               (select max(works_until) from retired_secrets where key_id = keys.id) as previous_secret_expires_at
           from keys left join key_uses on key_id = id
           where tenant_id = $1 and position > $2 and ($4::bigint is null or id = $4) and ($5::text is null or name = $5)
               and ($6::bool is null or $6 = (revoked_at is null and (expires_at is null or expires_at > $7)))
               and ($8::text is null or strpos(lower(name), lower($8)) > 0 or hint = $8)
           order by position limit $3"#,
        tenant.id.0,
        paging.after()?.unwrap_or(0_i64),
        paging.rows()?,
        id,
        which.filter(|_| id.is_none()),
        filter.active,
        now,
        filter.search.as_deref(),
    );
    Ok(keys.fetch_all(from).await?)
}
