//! A change to one tenant that has been validated but not stored, so that it can be shown first.

use kontingent_domain::{PlanRef, Subscription, Time, Versions};
use kontingent_identity::Permission;
use kontingent_store::{Result, Store};

use super::{ChangeContext, TenantRecord, TenantScope, currency::check_currency_change};

pub struct Proposal {
    /// `None` for a new tenant.
    pub before: Option<TenantRecord>,
    pub after: TenantRecord,
    /// Includes all that either record refers to.
    pub versions: Versions,
    pub now: Time,
}

impl Proposal {
    pub(super) fn new(
        before: Option<TenantRecord>,
        mut after: TenantRecord,
        ChangeContext { versions, now, .. }: ChangeContext,
    ) -> Self {
        after.timeline.assign_ids(&mut after.last_subscription_id);
        Self { before, after, versions, now }
    }

    /// The pending changes that would no longer happen, or not at their time.
    pub fn cancelled(&self) -> impl Iterator<Item = &Subscription> {
        self.before
            .iter()
            .flat_map(|before| before.timeline.cancelled_in(&self.after.timeline, self.now))
    }

    /// The changes that would be pending afterwards.
    pub fn pending(&self) -> &[Subscription] {
        self.after.timeline.pending(self.now)
    }
}

/// Like `modify_tenant`, but stores nothing.
pub(super) async fn propose<T>(
    store: &Store,
    tenant: &TenantScope,
    needs: Permission,
    new_plan: Option<PlanRef>,
    change: impl FnOnce(&mut TenantRecord, &ChangeContext) -> Result<T>,
) -> Result<(Proposal, T)> {
    let mut edit = tenant.edit(store, needs).await?;
    let before = TenantRecord::load(&mut *edit.tx, tenant.id).await?;
    let context = ChangeContext::load(&mut edit, [&before], &new_plan).await?;
    let mut after = before.clone();
    let outcome = change(&mut after, &context)?;
    check_currency_change(&mut edit, &context.versions, &before, &after).await?;
    edit.tx.rollback().await?;
    Ok((Proposal::new(Some(before), after, context), outcome))
}
