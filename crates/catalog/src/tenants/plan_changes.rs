//! Plan changes: moving one tenant to another plan, limits or prices, now or at a later time.

use std::collections::BTreeMap;

use kontingent_domain::{
    Cause, Invalid, LimitOrNull, Name, OwnLimits, PlanRef, Pricing, Subscription, Text, Time,
    Versions, check_own_limits,
};
use kontingent_identity::Permission;
use kontingent_store::{Created, Error, Page, Paging, Result, Store};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    ChangeContext, Proposal, TenantRecord, When,
    add_on_checks::check_count,
    change::is_same_plan,
    change_id::{GENERATED_ID_PREFIX, id_of},
    modify::modify_tenant,
    proposal,
};
use crate::TenantScope;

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
    #[schema(value_type = BTreeMap<Name, LimitOrNull>)]
    pub limits: OwnLimits,
    pub pricing: Option<Pricing>,
    pub reset_usage: bool,
    pub restart_period: bool,
    /// How many the tenant has of each, from then on.
    pub add_ons: BTreeMap<Name, i64>,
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
    /// The period ends with the tenant's day, and a whole new one starts on the new billing day.
    #[serde(default)]
    pub restart_period: bool,
    /// New counts, with 0 for one that ends. The tenant keeps its others, so the plan must sell them.
    #[serde(default)]
    pub add_ons: BTreeMap<Name, i64>,
    /// Replaces all of the tenant's own.
    #[schema(value_type = Option<BTreeMap<Name, LimitOrNull>>)]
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
            restart_period: terms.restart_period,
            add_ons: terms.add_ons.clone(),
        }
    }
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
    let (proposal, (position, _)) = proposal::propose(
        store,
        tenant,
        Permission::ManageTenants,
        new.plan.clone(),
        |record, context| add(record, context, new),
    )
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
    let NewPlanChange {
        id,
        plan,
        at,
        reset_usage,
        restart_period,
        add_ons,
        limits,
        pricing,
        dry_run: _,
    } = new;
    let is_same = |existing: &Subscription| {
        existing.cause == Cause::PlanChange
            && is_same_plan(context.versions.get(existing.plan_version_id), plan.as_ref())
            && at.could_have_produced(existing, record, &context.versions)
            && (existing.reset_usage, existing.restart_period) == (reset_usage, restart_period)
            && (&existing.pricing, &existing.sets_add_ons) == (&pricing, &add_ons)
            && limits.as_ref() == existing.sets_limits.then_some(&existing.limits)
    };
    if let Some(position) = find_repeat(record, id.as_ref(), is_same)? {
        return Ok((position, false));
    } else if plan.is_none() && pricing.is_some() {
        return Err(Invalid::at("pricing", "needs a plan").into());
    } else if plan.is_none() && restart_period {
        return Err(Invalid::at(
            "restart_period",
            "needs a plan; an end of service closes the period anyway",
        )
        .into());
    }
    limits.iter().try_for_each(|limits| check_own_limits(limits, &context.operations))?;
    pricing
        .iter()
        .try_for_each(|pricing| pricing.check(&context.operations))
        .map_err(|invalid| invalid.within("pricing"))?;
    let version = context.resolve(plan.as_ref())?;
    for (name, count) in &add_ons {
        check_count(version, name, *count)
            .map_err(|invalid| Invalid::at(&**name, invalid.reason).within("add_ons"))?;
    }
    let starts_at = at.time(record, &context.versions, context.now)?;
    let new = Subscription {
        given_id: id,
        sets_limits: limits.is_some(),
        limits: limits.unwrap_or_default(),
        pricing,
        reset_usage,
        restart_period,
        sets_add_ons: add_ons,
        ..Subscription::new(Cause::PlanChange, starts_at, version.map(|version| version.id))
    };
    Ok((insert(record, context, new)?, true))
}

/// The position of the subscription that the caller has given this id before, which must be the same.
pub(super) fn find_repeat(
    record: &TenantRecord,
    id: Option<&Text>,
    is_same: impl Fn(&Subscription) -> bool,
) -> Result<Option<usize>> {
    let Some(id) = id else { return Ok(None) };
    match record.timeline.iter().position(|existing| existing.given_id.as_ref() == Some(id)) {
        Some(position) => Ok(Some(
            Created::existing(
                position,
                is_same(&record.timeline[position]),
                "a change of plan or add-ons of this id",
            )?
            .value,
        )),
        None if id.starts_with(GENERATED_ID_PREFIX) => Err(Invalid::at(
            "id",
            format!("must not start with `{GENERATED_ID_PREFIX}`, as the ids that we give do"),
        )
        .into()),
        None => Ok(None),
    }
}

/// Returns its position in the timeline.
pub(super) fn insert(
    record: &mut TenantRecord,
    context: &ChangeContext,
    new: Subscription,
) -> Result<usize> {
    let (id, cause, given_id) = (new.id, new.cause, new.given_id.clone());
    record.subscribe(new, context)?;
    let is_the_new_one =
        |terms: &Subscription| (terms.id, terms.cause, &terms.given_id) == (id, cause, &given_id);
    Ok(record.timeline.iter().position(is_the_new_one).unwrap_or_default())
}

/// Oldest first, from the tenant's start to the last that is pending.
pub async fn list(
    store: &Store,
    tenant: &TenantScope,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<PlanChange>> {
    let versions = tenant.versions(store).await?;
    let applied = tenant.timeline.begun(store.clock.now()).len();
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
    Ok(proposal::propose(store, tenant, Permission::ManageTenants, None, |record, context| {
        remove(record, context, id)
    })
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
    record.follow_restarts(&context.versions, context.now);
    record
        .check_add_ons(&context.versions, context.now)
        .map_err(|invalid| Error::Conflict(format!("without this change, {}", invalid.reason)))
}
