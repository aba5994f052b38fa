//! Moving a tenant to other terms, now or later.

use std::{fmt, str::FromStr};

use kontingent_domain::{
    Cause, Invalid, LimitOrNull, MAX_TIME_FROM_NOW, Name, OwnLimits, Period, PlanRef, Pricing,
    Subscription, Text, Time, Versions, check_own_limits,
};
use kontingent_identity::Permission;
use kontingent_store::{Created, Error, Page, Paging, Result, Store};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{TenantRecord, change::is_on, revise};
use crate::TenantScope;

/// Of the ids that we give.
const PREFIX: &str = "chg_";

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

#[derive(Deserialize, ToSchema)]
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
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub status: Option<PlanChangeStatus>,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum When {
    #[default]
    Now,
    PeriodEnd,
    At(Time),
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "now" => Ok(Self::Now),
            "period_end" => Ok(Self::PeriodEnd),
            _ => text
                .parse()
                .map(Self::At)
                .map_err(|reason| format!("{reason}, nor `now` or `period_end`")),
        }
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Now => f.write_str("now"),
            Self::PeriodEnd => f.write_str("period_end"),
            Self::At(time) => time.fmt(f),
        }
    }
}

kontingent_domain::serde_as_text!(When, "`now`, `period_end` or an RFC 3339 time", "now");

impl When {
    /// Whether a plan change can have been made with this `at`.
    fn led_to(self, made: &Subscription, tenant: &TenantRecord, versions: &Versions) -> bool {
        let before = tenant.timeline.at(made.starts_at - kontingent_domain::Duration(1));
        let is_at_end = made.scheduled
            && tenant.calendars.period(Period::Month, made.starts_at).start == made.starts_at;
        let was_moved = !made.scheduled || is_at_end && before.changes_currency(made, versions);
        match self {
            Self::Now => was_moved,
            Self::PeriodEnd => is_at_end,
            Self::At(time) => time == made.starts_at || time < made.starts_at && was_moved,
        }
    }

    pub(crate) fn time(self, tenant: &TenantRecord, now: Time) -> Result<Time, Invalid> {
        // The caller's clock may be a little behind ours.
        const SKEW: kontingent_domain::Duration = kontingent_domain::Duration(300_000);
        match self {
            Self::Now => Ok(now),
            Self::PeriodEnd => Ok(tenant.calendars.period(Period::Month, now).end),
            Self::At(time) if (now - SKEW..=now + MAX_TIME_FROM_NOW).contains(&time) => {
                Ok(time.max(now))
            }
            Self::At(_) => Err(Invalid::at(
                "at",
                format!("must be from now, which is {now}, to ten years ahead"),
            )),
        }
    }
}

impl PlanChange {
    pub(super) fn new(terms: &Subscription, versions: &Versions, is_pending: bool) -> Self {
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
    terms.given_id.as_ref().map_or_else(|| format!("{PREFIX}{}", terms.id.0), Text::to_string)
}

pub async fn create(
    store: &Store,
    tenant: &TenantScope,
    new: NewPlanChange,
) -> Result<Created<PlanChange>> {
    let (record, context, (position, is_new)) =
        revise(store, tenant, Permission::ManageTenants, new.plan.clone(), |record, context| {
            let NewPlanChange { id, plan, at, reset_usage, limits, pricing } = new;
            if let Some(position) =
                record.timeline.iter().position(|known| id.is_some() && known.given_id == id)
            {
                let known = &record.timeline[position];
                let is_same = is_on(context.versions.get(known.plan_version_id), plan.as_ref())
                    && at.led_to(known, record, &context.versions)
                    && (known.reset_usage, &known.pricing) == (reset_usage, &pricing)
                    && limits.as_ref() == known.sets_limits.then_some(&known.limits);
                return Ok((
                    Created::existing(position, is_same, "a plan change of this id")?.value,
                    false,
                ));
            }
            if id.as_ref().is_some_and(|id| id.starts_with(PREFIX)) {
                return Err(Invalid::at(
                    "id",
                    format!("must not start with `{PREFIX}`, as the ids that we give do"),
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
            let is_it =
                |terms: &Subscription| terms.id == new.id && terms.cause == Cause::PlanChange;
            Ok((record.timeline.iter().position(is_it).unwrap_or_default(), true))
        })
        .await?;
    let terms = &record.timeline[position];
    let is_pending = record.timeline.pending(context.now).contains(terms);
    Ok(Created { value: PlanChange::new(terms, &context.versions, is_pending), is_new })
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
    Ok(paging.of(wanted, |(index, _)| *index)?.map(|(_, change)| change))
}

pub async fn cancel(store: &Store, tenant: &TenantScope, id: &str) -> Result<()> {
    revise(store, tenant, Permission::ManageTenants, None, |record, context| {
        let known = record.timeline.iter().find(|terms| id_of(terms) == id);
        let known = known
            .ok_or_else(|| Error::NotFound("the tenant has no plan change of this id".into()))?;
        if !record.timeline.pending(context.now).contains(known) {
            return Err(Error::Conflict("it has taken effect; make another plan change".into()));
        } else if known.cause == Cause::PlanEnd {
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
    })
    .await
    .map(drop)
}
