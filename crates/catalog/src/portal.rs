//! One-time links to the portal, and the sessions that they start.

use kontingent_domain::{Duration, Time};
use kontingent_identity::{Permission, PortalRights};
use kontingent_store::{Change, Edit, Error, Result, Secret, SecretHash, Store, json};
use serde::Serialize;
use sqlx::types::Json;
use utoipa::ToSchema;

use crate::TenantScope;

const LINK_LIFE: Duration = Duration(300_000);
pub const SESSION_LIFE: Duration = Duration::HOUR;

#[derive(Serialize, ToSchema)]
#[schema(as = PortalSession)]
pub struct Link {
    /// A GET of it signs in, once.
    pub url: String,
    pub expires_at: Time,
}

pub async fn create_link(
    store: &Store,
    tenant: &TenantScope,
    public_url: &str,
    rights: PortalRights,
) -> Result<Link> {
    let mut edit = tenant.edit(store, Permission::ManageTenants).await?;
    let (secret, expires_at) = (Secret::generate("ktl_"), edit.now + LINK_LIFE);
    sqlx::query!(
        "with ended as (delete from portal_sessions where expires_at <= $5)
         insert into portal_sessions (secret_hash, tenant_id, rights, is_entered, expires_at, created_by)
         values ($1, $2, $3, false, $4, $6)",
        &secret.hash().0,
        tenant.id.0,
        json(&rights),
        expires_at,
        edit.now,
        edit.actor,
    )
    .execute(&mut *edit.tx)
    .await?;
    edit.changes.push(
        Change::new("portal_session", tenant.label(), None, Some(&rights)).of_tenant(tenant.id),
    );
    edit.commit().await?;
    Ok(Link { url: format!("{public_url}/portal/enter/{}", secret.reveal()), expires_at })
}

/// Exchanges a link's secret for a session's. The link then stops working, since its URL may have
/// been logged.
pub async fn start_session(store: &Store, link: &str) -> Result<Secret> {
    let (session, now) = (Secret::generate("ktp_"), store.clock.now());
    let entered = sqlx::query!(
        "update portal_sessions set secret_hash = $2, is_entered = true, expires_at = $4
         where secret_hash = $1 and not is_entered and expires_at > $3",
        &SecretHash::of(link.as_bytes()).0,
        &session.hash().0,
        now,
        now + SESSION_LIFE,
    );
    let is_entered = entered.execute(&store.postgres.pool).await?.rows_affected() == 1;
    is_entered.then_some(session).ok_or(Error::UnknownToken)
}

/// Returns the session's tenant, which is the only one that it can reach.
pub async fn authenticate(store: &Store, session: &str) -> Result<TenantScope> {
    let found = sqlx::query!(
        r#"select record as "record!: Json<crate::tenants::TenantRecord>", rights as "rights: Json<PortalRights>"
           from portal_sessions join tenant_records on id = tenant_id
           where secret_hash = $1 and is_entered and expires_at > $2 and name is not null"#,
        &SecretHash::of(session.as_bytes()).0,
        store.clock.now(),
    );
    let found = found.fetch_optional(&store.postgres.pool).await?.ok_or(Error::UnknownToken)?;
    Ok(TenantScope::of_portal_session(found.record.0, found.rights.0))
}

pub async fn end_session(store: &Store, session: &str) -> Result<()> {
    let hash = SecretHash::of(session.as_bytes());
    sqlx::query!("delete from portal_sessions where secret_hash = $1", &hash.0)
        .execute(&store.postgres.pool)
        .await?;
    Ok(())
}

/// Ends the links that an actor has made, and the sessions that they have started.
pub async fn end_all_made_by(edit: &mut Edit, actor: &str) -> sqlx::Result<()> {
    let ended = sqlx::query!("delete from portal_sessions where created_by = $1", actor);
    ended.execute(&mut *edit.tx).await.map(drop)
}
