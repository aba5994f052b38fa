//! Tokens, with which gateways, backends and other programs call Kontingent.

use kontingent_domain::Text;
use serde_json::json;

use crate::{Actor, Catalog, Change, Permission, Result, Role, Secret, edit::Edit};

pub async fn create(
    catalog: &Catalog,
    actor: &Actor,
    role: Role,
    name: Option<Text>,
) -> Result<Secret> {
    let mut edit = Edit::begin(catalog, actor, Permission::Administer).await?;
    let secret = Secret::generate("ktt_");
    let id = sqlx::query_scalar!(
        "insert into tokens (name, role, secret_hash, created_at, revision)
         values ($1, $2, $3, $4, $5) returning id",
        name.as_deref(),
        role,
        &secret.hash().0,
        edit.now,
        edit.revision,
    )
    .fetch_one(&mut *edit.tx)
    .await?;
    let token = json!({"name": name, "role": role.to_string()});
    edit.changes.push(Change::new("token", id, None, Some(&token)));
    edit.commit().await?;
    Ok(secret)
}
