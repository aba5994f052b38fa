//! Plan changes: moving one tenant to another plan, limits or prices, now or at a later time.

use kontingent_domain::{
    Cause, Invalid, LimitOrNull, Name, OwnLimits, PlanRef, Pricing, Subscription, Text, Time,
    Versions, check_own_limits,
};
use kontingent_identity::Permission;
use kontingent_store::{Created, Error, Page, Paging, Result, Store};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    ChangeContext, Proposal, TenantRecord, When, change::is_same_plan, modify::modify_tenant,
    proposal,
};
use crate::TenantScope;

/// Starts the id of a plan change for which the caller gave none.
const GENERATED_ID_PREFIX: &str = "chg_";

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PlanChange {
    pub id: String,
    pub cause: Cause,
    pub at: Time,
    pub status: PlanChangeStatus,
    /// Null ends service.
    pub plan: Option<Name>,
    pub plan_version: Option<i32>,
    /// The tenant's own, from then on.
    #[schema(value_type = std::collections::BTreeMap<Name, LimitOrNull>)]
    pub limits: OwnLimits,
    pub pricing: Option<Pricing>,
    pub reset_usage: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlanChangeStatus {
    Pending,
    Applied,
}

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"plan": "starter", "at": "period_end"}))]
pub struct NewPlanChange {
    /// Makes a repeat harmless.
    pub id: Option<Text>,
    /// Null ends service.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    pub plan: Option<PlanRef>,
    #[serde(default)]
    pub at: When,
    /// Quotas and tiers start again.
    #[serde(default)]
    pub reset_usage: bool,
    /// Replaces all of the tenant's own.
    #[schema(value_type = Option<std::collections::BTreeMap<Name, LimitOrNull>>)]
    pub limits: Option<OwnLimits>,
    /// In place of the plan's, until the next plan change.
    pub pricing: Option<Pricing>,
    /// Change nothing, and answer with a `preview` of what the change would do.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub status: Option<PlanChangeStatus>,
}

impl PlanChange {
    pub fn new(terms: &Subscription, versions: &Versions, is_pending: bool) -> Self {
        let version = versions.get(terms.plan_version_id);
        Self {
            id: id_of(terms),
            cause: terms.cause,
            at: terms.starts_at,
            status: if is_pending { PlanChangeStatus::Pending } else { PlanChangeStatus::Applied },
            plan: version.map(|version| version.plan.clone()),
            plan_version: version.map(|version| version.version),
            limits: terms.limits.clone(),
            pricing: terms.pricing.clone(),
            reset_usage: terms.reset_usage,
        }
    }
}

fn id_of(terms: &Subscription) -> String {
    terms
        .given_id
        .as_ref()
        .map_or_else(|| format!("{GENERATED_ID_PREFIX}{}", terms.id.0), Text::to_string)
}

/// Makes the change, whatever its `dry_run` says. `propose` is the dry run.
pub async fn create(
    store: &Store,
    tenant: &TenantScope,
    new: NewPlanChange,
) -> Result<Created<PlanChange>> {
    let (record, context, (position, is_new)) = modify_tenant(
        store,
        tenant,
        Permission::ManageTenants,
        new.plan.clone(),
        |record, context| add(record, context, new),
    )
    .await?;
    Ok(Created { value: at_position(&record, position, &context.versions, context.now), is_new })
}

pub async fn propose(
    store: &Store,
    tenant: &TenantScope,
    new: NewPlanChange,
) -> Result<(PlanChange, Proposal)> {
    let (proposal, (position, _)) =
        proposal::propose(store, tenant, new.plan.clone(), |record, context| {
            add(record, context, new)
        })
        .await?;
    Ok((at_position(&proposal.after, position, &proposal.versions, proposal.now), proposal))
}

fn at_position(
    record: &TenantRecord,
    position: usize,
    versions: &Versions,
    now: Time,
) -> PlanChange {
    let terms = &record.timeline[position];
    PlanChange::new(terms, versions, record.timeline.pending(now).contains(terms))
}

/// Returns the change's position in the timeline, and whether it is new rather than a repeat.
fn add(
    record: &mut TenantRecord,
    context: &ChangeContext,
    new: NewPlanChange,
) -> Result<(usize, bool)> {
    let NewPlanChange { id, plan, at, reset_usage, limits, pricing, dry_run: _ } = new;
    if let Some(position) =
        record.timeline.iter().position(|existing| id.is_some() && existing.given_id == id)
    {
        let existing = &record.timeline[position];
        let is_same = is_same_plan(context.versions.get(existing.plan_version_id), plan.as_ref())
            && at.could_have_produced(existing, record, &context.versions)
            && (existing.reset_usage, &existing.pricing) == (reset_usage, &pricing)
            && limits.as_ref() == existing.sets_limits.then_some(&existing.limits);
        return Ok((
            Created::existing(position, is_same, "a plan change of this id")?.value,
            false,
        ));
    }
    if id.as_ref().is_some_and(|id| id.starts_with(GENERATED_ID_PREFIX)) {
        return Err(Invalid::at(
            "id",
            format!("must not start with `{GENERATED_ID_PREFIX}`, as the ids that we give do"),
        )
        .into());
    } else if plan.is_none() && pricing.is_some() {
        return Err(Invalid::at("pricing", "needs a plan").into());
    }
    limits.iter().try_for_each(|limits| check_own_limits(limits, &context.operations))?;
    pricing
        .iter()
        .try_for_each(|pricing| pricing.check(&context.operations))
        .map_err(|invalid| invalid.within("pricing"))?;
    let version = context.resolve(plan.as_ref())?.map(|version| version.id);
    let new = Subscription::new(Cause::PlanChange, at.time(record, context.now)?, version);
    let sets_limits = limits.is_some();
    record.subscribe(
        Subscription {
            given_id: id,
            limits: limits.unwrap_or_default(),
            sets_limits,
            pricing,
            reset_usage,
            ..new
        },
        context,
    )?;
    let is_the_new_one =
        |terms: &Subscription| terms.id == new.id && terms.cause == Cause::PlanChange;
    Ok((record.timeline.iter().position(is_the_new_one).unwrap_or_default(), true))
}

/// Oldest first, from the tenant's start to the last that is pending.
pub async fn list(
    store: &Store,
    tenant: &TenantScope,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<PlanChange>> {
    let versions = tenant.versions(store).await?;
    let applied = tenant.timeline.len() - tenant.timeline.pending(store.clock.now()).len();
    let all = tenant
        .timeline
        .iter()
        .enumerate()
        .map(|(index, terms)| (index, PlanChange::new(terms, &versions, index >= applied)));
    let wanted =
        all.filter(|(_, change)| filter.status.is_none_or(|status| status == change.status));
    Ok(paging.page_in_memory(wanted, |(index, _)| *index)?.map(|(_, change)| change))
}

pub async fn cancel(store: &Store, tenant: &TenantScope, id: &str) -> Result<()> {
    modify_tenant(store, tenant, Permission::ManageTenants, None, |record, context| {
        remove(record, context, id)
    })
    .await
    .map(drop)
}

pub async fn propose_cancelling(store: &Store, tenant: &TenantScope, id: &str) -> Result<Proposal> {
    Ok(proposal::propose(store, tenant, None, |record, context| remove(record, context, id))
        .await?
        .0)
}

fn remove(record: &mut TenantRecord, context: &ChangeContext, id: &str) -> Result<()> {
    let existing = record.timeline.iter().find(|terms| id_of(terms) == id);
    let existing = existing
        .ok_or_else(|| Error::NotFound("the tenant has no plan change of this id".into()))?;
    if !record.timeline.pending(context.now).contains(existing) {
        return Err(Error::Conflict("it has taken effect; make another plan change".into()));
    } else if existing.cause == Cause::PlanEnd {
        return Err(Error::Conflict(
            "this is the end of the tenant's plan; make a plan change before it instead".into(),
        ));
    }
    record.timeline.cancel(
        |terms| id_of(terms) == id,
        context.now,
        &record.calendars,
        &context.versions,
    );
    Ok(())
}
