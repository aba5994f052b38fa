//! One-time links to the portal, and the sessions that they begin.

use kontingent_domain::{Duration, Time};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use utoipa::ToSchema;

use crate::{Catalog, Change, Error, Permission, Result, Secret, SecretHash, TenantScope, json};

const LINK_LIFE: Duration = Duration(300_000);
pub const SESSION_LIFE: Duration = Duration::HOUR;

/// What its visitor may do, besides reading.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = NewPortalSession, example = json!({"manage_keys": true}))]
pub struct Rights {
    /// Create, rotate and revoke keys.
    pub manage_keys: bool,
    pub manage_caps: bool,
}

impl Default for Rights {
    fn default() -> Self {
        Self { manage_keys: false, manage_caps: true }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = PortalSession)]
pub struct Link {
    /// A GET of it signs in, once.
    pub url: String,
    pub expires_at: Time,
}

pub async fn link(
    catalog: &Catalog,
    tenant: &TenantScope,
    public_url: &str,
    rights: Rights,
) -> Result<Link> {
    let mut edit = tenant.edit(catalog, Permission::ManageTenants).await?;
    let (secret, expires_at) = (Secret::generate("ktl_"), edit.now + LINK_LIFE);
    sqlx::query!(
        "with ended as (delete from portal_sessions where expires_at <= $5)
         insert into portal_sessions values ($1, $2, $3, false, $4)",
        &secret.hash().0,
        tenant.id.0,
        json(&rights),
        expires_at,
        edit.now,
    )
    .execute(&mut *edit.tx)
    .await?;
    edit.changes.push(
        Change::new("portal_session", tenant.label(), None, Some(&rights)).of_tenant(tenant.id),
    );
    edit.commit().await?;
    Ok(Link { url: format!("{public_url}/portal/enter/{}", secret.reveal()), expires_at })
}

/// Trades a link's secret, which logs may have, for that of a session.
pub async fn enter(catalog: &Catalog, link: &str) -> Result<Secret> {
    let (session, now) = (Secret::generate("ktp_"), catalog.clock.now());
    let entered = sqlx::query!(
        "update portal_sessions set secret_hash = $2, is_entered = true, expires_at = $4
         where secret_hash = $1 and not is_entered and expires_at > $3",
        &SecretHash::of(link.as_bytes()).0,
        &session.hash().0,
        now,
        now + SESSION_LIFE,
    );
    let is_entered = entered.execute(&catalog.postgres.pool).await?.rows_affected() == 1;
    is_entered.then_some(session).ok_or(Error::UnknownToken)
}

/// The only tenant that a session can reach.
pub async fn visit(catalog: &Catalog, session: &str) -> Result<TenantScope> {
    let found = sqlx::query!(
        r#"select record as "record!: Json<crate::tenants::Record>", rights as "rights: Json<Rights>"
           from portal_sessions join tenant_records on id = tenant_id
           where secret_hash = $1 and is_entered and expires_at > $2 and name is not null"#,
        &SecretHash::of(session.as_bytes()).0,
        catalog.clock.now(),
    );
    let found = found.fetch_optional(&catalog.postgres.pool).await?.ok_or(Error::UnknownToken)?;
    Ok(TenantScope::of_visitor(found.record.0, found.rights.0))
}

pub async fn leave(catalog: &Catalog, session: &str) -> Result<()> {
    let hash = SecretHash::of(session.as_bytes());
    sqlx::query!("delete from portal_sessions where secret_hash = $1", &hash.0)
        .execute(&catalog.postgres.pool)
        .await?;
    Ok(())
}
