//! Re-encrypts the stored secrets after `SECRET` has changed.

use kontingent_identity::{Actor, Permission, members::totp};
use kontingent_store::{Change, Keyring, Result, Store};
use serde_json::json;

/// Encrypts every TOTP and webhook secret under the current key, in one transaction. Returns how
/// many there are.
pub async fn rotate_secrets(store: &Store, actor: &Actor, keyring: &Keyring) -> Result<usize> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let count = totp::reseal_secrets(&mut edit, keyring).await?
        + kontingent_webhooks::reseal_secrets(&mut edit, keyring).await?;
    edit.changes.push(Change::new("secrets", "rotation", None, Some(&json!({"encrypted": count}))));
    edit.commit().await?;
    Ok(count)
}
