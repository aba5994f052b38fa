//! Deletes a tenant, across the catalog, the ledger and billing.

use kontingent_billing::{adjustments, credits};
use kontingent_catalog::{
    TenantScope,
    tenants::{self, Erasure},
};
use kontingent_identity::members::drafts;
use kontingent_store::{Result, Store};

/// Ends the tenant's service and erases what identifies it, in one transaction. Its usage and its
/// statements stay, under its id.
pub async fn delete_tenant(store: &Store, tenant: &TenantScope) -> Result<()> {
    let Erasure { mut edit, keys } = tenants::erase(store, tenant).await?;
    kontingent_ledger::erase_tenant(&mut edit.tx, tenant.id, &keys).await?;
    adjustments::erase_open_ids(&mut edit.tx, tenant.id).await?;
    credits::erase(&mut edit.tx, tenant.id).await?;
    drafts::discard_under(&mut edit.tx, &format!("/tenants/{}/", tenant.label())).await?;
    edit.commit().await.map(drop)
}
