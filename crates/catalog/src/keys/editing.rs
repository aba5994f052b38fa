//! Edits a key, which includes disabling and enabling it. It keeps its secret and its counts.

use std::collections::BTreeSet;

use kontingent_domain::{
    Limit, Limits, LongText, Metadata, Name, Per, Text, Time, check_future, check_metadata, given,
};
use kontingent_identity::Permission;
use kontingent_store::{Change, Edit, Error, Result, Store, json};
use serde::Deserialize;
use sqlx::types::Json;
use utoipa::ToSchema;

use super::{
    checks::{check_operations, check_room, find_project},
    key::{Key, find, load_matching},
};
use crate::{TenantScope, projects};

/// A field that is left out stays as it is, and null clears it.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(example = json!({"enabled": false}))]
pub struct KeyChange {
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<Text>)]
    pub name: Option<Option<Text>>,
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<LongText>)]
    pub description: Option<Option<LongText>>,
    /// A disabled key is refused until it is enabled again.
    pub enabled: Option<bool>,
    /// A key that has expired works again if this is moved or cleared.
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<Time>)]
    pub expires_at: Option<Option<Time>>,
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<Vec<Name>>)]
    pub operations: Option<Option<BTreeSet<Name>>>,
    /// Replaces all of its own limits. A quota or a budget counts the key's usage so far.
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<std::collections::BTreeMap<Name, Limit>>)]
    pub limits: Option<Option<Limits>>,
    /// Its usage so far stays with the project that it had.
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<Name>)]
    pub project: Option<Option<Name>>,
    /// Replaces all of it.
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Option<Metadata>>,
}

impl KeyChange {
    fn applied_to(self, key: &Key) -> Key {
        fn text(given: Option<Option<impl ToString>>, old: Option<String>) -> Option<String> {
            given.map_or(old, |new| new.map(|new| new.to_string()))
        }
        let key = key.clone();
        let limits = self.limits.map(|new| new.filter(|new| !new.is_empty()).map(Json));
        Key {
            name: text(self.name, key.name),
            description: text(self.description, key.description),
            project: text(self.project, key.project),
            enabled: self.enabled.unwrap_or(key.enabled),
            expires_at: self.expires_at.unwrap_or(key.expires_at),
            operations: self.operations.map_or(key.operations, |new| new.map(Json)),
            limits: limits.unwrap_or(key.limits),
            metadata: self.metadata.map_or(key.metadata, |new| Json(new.unwrap_or_default())),
            ..key
        }
    }
}

/// Repeating it changes nothing.
pub async fn update(
    store: &Store,
    tenant: &TenantScope,
    id_or_name: &Text,
    change: KeyChange,
) -> Result<Key> {
    let mut edit = tenant.edit(store, Permission::ManageKeys).await?;
    let before = find(&mut *edit.tx, tenant, id_or_name).await?;
    let mut after = change.applied_to(&before);
    if before.revoked_at.is_some() {
        return Err(Error::Conflict(
            "the key is revoked, which is for ever; make a new one".into(),
        ));
    } else if json(&after) == json(&before) {
        return Ok(before);
    }
    check(&mut edit, tenant, &before, &mut after).await?;
    let [old_limits, new_limits] = [&before, &after].map(limits_of);
    sqlx::query!(
        "update keys set name = $2, description = $3, enabled = $4, expires_at = $5, operations = $6, limits = $7,
             project_id = $8, metadata = $9, revision = $10, counted_since = case when $11 then counted_since else $10 end
         where id = $1",
        before.id.0,
        after.name,
        after.description,
        after.enabled,
        after.expires_at,
        after.operations.as_ref().map(json),
        after.limits.as_ref().map(json),
        after.project_id.map(|project| project.0),
        json(&after.metadata),
        edit.revision,
        projects::are_all_counted(&new_limits, &old_limits),
    )
    .execute(&mut *edit.tx)
    .await?;
    edit.changes
        .push(Change::new("key", after.id, Some(&before), Some(&after)).of_tenant(tenant.id));
    edit.commit().await?;
    Ok(after)
}

fn limits_of(key: &Key) -> Limits {
    key.limits.as_deref().cloned().unwrap_or_default()
}

/// Checks only what changes, so that a key can always be disabled. A key that comes back after
/// expiring has its name, limits and project checked again. Also sets `after.project_id`.
async fn check(edit: &mut Edit, tenant: &TenantScope, before: &Key, after: &mut Key) -> Result<()> {
    let is_revived = !before.is_active(edit.now) && after.is_active(edit.now);
    // A test key is free, so a tenant cannot make one work again, or for longer.
    if before.test && (after.enabled && !before.enabled || after.expires_at != before.expires_at) {
        tenant.actor().require(Permission::ManageTenants)?;
    }
    check_metadata(&after.metadata)?;
    if after.expires_at != before.expires_at {
        check_future("expires_at", after.expires_at, edit.now)?;
    }
    if is_revived {
        check_room(edit, tenant).await?;
    }
    if let Some(name) = after.name.as_ref().filter(|_| is_revived || after.name != before.name) {
        let namesakes = load_matching(&mut *edit.tx, tenant, name).await?;
        if namesakes.iter().any(|other| other.id != before.id && other.is_active(edit.now)) {
            return Err(Error::Taken("a key of this name".into()));
        }
    }
    if after.operations != before.operations {
        check_operations(edit, after.operations.as_deref()).await?;
    }
    if is_revived || after.limits != before.limits {
        projects::check_limits(edit, tenant, Per::Key, &limits_of(after)).await?;
    }
    if is_revived || after.project != before.project {
        after.project_id = find_project(edit, tenant, after.project.as_deref()).await?;
    }
    Ok(())
}
