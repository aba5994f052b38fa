//! The transaction that every change to one existing tenant's record shares.

use kontingent_domain::PlanRef;
use kontingent_identity::Permission;
use kontingent_store::{Result, Store};

use super::{ChangeContext, TenantRecord, TenantScope, save};

/// Reads the tenant again, changes it and saves it, all in one transaction. If `change` may move
/// the tenant to another plan, `new_plan` names it, so that its version is loaded.
///
/// Returns the saved tenant, the context, and what `change` returned.
pub(super) async fn modify_tenant<T>(
    store: &Store,
    tenant: &TenantScope,
    needs: Permission,
    new_plan: Option<PlanRef>,
    change: impl FnOnce(&mut TenantRecord, &ChangeContext) -> Result<T>,
) -> Result<(TenantRecord, ChangeContext, T)> {
    let mut edit = tenant.edit(store, needs).await?;
    let before = TenantRecord::load(&mut *edit.tx, tenant.id).await?;
    let context = ChangeContext::load(&mut edit, [&before], &new_plan).await?;
    let mut tenants = [(Some(before.clone()), before)];
    let outcome = change(&mut tenants[0].1, &context)?;
    save(&mut edit, &context.versions, &mut tenants).await?;
    edit.commit().await?;
    let [(_, after)] = tenants;
    Ok((after, context, outcome))
}
