//! Changes how many a tenant has of an add-on. Each change is a subscription, so it can be scheduled,
//! previewed and cancelled as a plan change is.

use kontingent_domain::{Cause, Invalid, Name, Subscription, Text, Time};
use kontingent_identity::Permission;
use kontingent_store::{Created, Page, Paging, Result, Store};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    ChangeContext, Proposal, TenantRecord, TenantScope, When,
    add_on_checks::check_count,
    change_id::id_of,
    modify::modify_tenant,
    plan_changes::{PlanChangeStatus, find_repeat, insert},
    proposal,
};

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"id": "order-1001", "name": "seat", "count": 5}))]
pub struct NewAddOnChange {
    /// Makes a repeat harmless.
    pub id: Option<Text>,
    pub name: Name,
    /// How many the tenant has from then on, in all. 0 ends the add-on.
    pub count: i64,
    #[serde(default)]
    pub at: When,
    /// Change nothing, and answer with a `preview` of what the change would do.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AddOnChange {
    /// It is also that of a plan change.
    pub id: String,
    pub name: Name,
    pub count: i64,
    pub at: Time,
    pub status: PlanChangeStatus,
}

/// What the subscription at this position sets.
fn changes_at(
    record: &TenantRecord,
    position: usize,
    now: Time,
) -> impl Iterator<Item = AddOnChange> {
    let (terms, applied) = (&record.timeline[position], record.timeline.begun(now).len());
    let status =
        if position < applied { PlanChangeStatus::Applied } else { PlanChangeStatus::Pending };
    let change = move |(name, count): (&Name, &i64)| AddOnChange {
        id: id_of(terms),
        name: name.clone(),
        count: *count,
        at: terms.starts_at,
        status,
    };
    terms.sets_add_ons.iter().map(change)
}

fn change_at(record: &TenantRecord, position: usize, now: Time) -> Result<AddOnChange> {
    Ok(changes_at(record, position, now).next().ok_or(sqlx::Error::RowNotFound)?)
}

/// Makes the change, whatever its `dry_run` says. `propose` is the dry run.
pub async fn create(
    store: &Store,
    tenant: &TenantScope,
    new: NewAddOnChange,
) -> Result<Created<AddOnChange>> {
    let modifying =
        modify_tenant(store, tenant, Permission::ManageTenants, None, |record, context| {
            add(record, context, new)
        });
    let (record, context, (position, is_new)) = modifying.await?;
    Ok(Created { value: change_at(&record, position, context.now)?, is_new })
}

pub async fn propose(
    store: &Store,
    tenant: &TenantScope,
    new: NewAddOnChange,
) -> Result<(AddOnChange, Proposal)> {
    let (proposal, (position, _)) =
        proposal::propose(store, tenant, Permission::ManageTenants, None, |record, context| {
            add(record, context, new)
        })
        .await?;
    Ok((change_at(&proposal.after, position, proposal.now)?, proposal))
}

/// Returns the change's position in the timeline, and whether it is new rather than a repeat.
fn add(
    record: &mut TenantRecord,
    context: &ChangeContext,
    new: NewAddOnChange,
) -> Result<(usize, bool)> {
    let (NewAddOnChange { id, name, count, at, .. }, versions) = (new, &context.versions);
    let sets_add_ons = [(name.clone(), count)].into();
    let is_same = |existing: &Subscription| {
        (existing.cause, &existing.sets_add_ons) == (Cause::AddOn, &sets_add_ons)
            && at.could_have_produced(existing, record, versions)
    };
    if let Some(position) = find_repeat(record, id.as_ref(), is_same)? {
        return Ok((position, false));
    }
    let starts_at = at.time(record, versions, context.now)?;
    let version = record.plan_version_at(versions, starts_at);
    let version =
        version.ok_or_else(|| Invalid::at("at", "the tenant has no plan at that time"))?;
    // A misspelt name must not seem to end an add-on.
    check_count(Some(version), &name, if count == 0 { 1 } else { count })?;
    let new = Subscription {
        given_id: id,
        sets_add_ons,
        ..Subscription::new(Cause::AddOn, starts_at, Some(version.id))
    };
    Ok((insert(record, context, new)?, true))
}

/// Oldest first, with the counts that plan changes have set.
pub fn list(store: &Store, tenant: &TenantScope, paging: &Paging) -> Result<Page<AddOnChange>> {
    let now = store.clock.now();
    let all = (0..tenant.timeline.len())
        .flat_map(|position| changes_at(tenant, position, now))
        .enumerate();
    Ok(paging.page_in_memory(all, |(index, _)| *index)?.map(|(_, change)| change))
}
