//! A subscription, and the prices, limits and features that follow from it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    AddOnCounts, AddOns, Bought, Features, Limit, Limits, Name, OwnLimits, PlanVersion, Pricing,
    SubscriptionId, Text, Time, Versions, null_as_default,
};

/// A tenant's plan version, own limits and own prices, until the next subscription starts. Once it
/// has begun, it never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub id: SubscriptionId,
    /// The id that the caller gave the plan change, so that a retry is recognised.
    pub given_id: Option<Text>,
    pub cause: Cause,
    pub starts_at: Time,
    /// Whether it was made to start later. If not, it applies as soon as a process sees it, even if
    /// that process's clock is still before `starts_at`.
    pub scheduled: bool,
    /// `None` ends service.
    pub plan_version_id: Option<i32>,
    pub limits: OwnLimits,
    /// If false, `limits` is a copy of the previous subscription's.
    pub sets_limits: bool,
    /// The tenant's own prices, which replace the plan's.
    pub pricing: Option<Pricing>,
    pub reset_usage: bool,
    /// The monthly period ends with the day on which this starts.
    #[serde(default, deserialize_with = "null_as_default")]
    pub restart_period: bool,
    /// All that the tenant has. None has a count of 0.
    #[serde(default, deserialize_with = "null_as_default")]
    pub add_ons: AddOnCounts,
    /// The counts that this subscription sets. The others are the previous subscription's.
    #[serde(default, deserialize_with = "null_as_default")]
    pub sets_add_ons: AddOnCounts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = PlanChangeCause)]
pub enum Cause {
    Start,
    PlanChange,
    /// To another version of the same plan.
    Migration,
    /// Only limits changed: the tenant's own, or its plan's, by a move to a version with the same
    /// prices and costs.
    Limits,
    /// The plan before it had an `ends`.
    PlanEnd,
    /// Only the count of an add-on changed.
    AddOn,
}

impl Subscription {
    pub fn new(cause: Cause, starts_at: Time, plan_version_id: Option<i32>) -> Self {
        Self {
            id: SubscriptionId::UNSAVED,
            given_id: None,
            cause,
            starts_at,
            scheduled: false,
            plan_version_id,
            limits: OwnLimits::new(),
            sets_limits: false,
            pricing: None,
            reset_usage: false,
            restart_period: false,
            add_ons: AddOnCounts::new(),
            sets_add_ons: AddOnCounts::new(),
        }
    }

    pub fn plan<'a>(&self, versions: &'a Versions) -> Option<&'a Name> {
        versions.get(self.plan_version_id).map(|version| &version.plan)
    }

    pub fn prices<'a>(&'a self, versions: &'a Versions) -> Option<&'a Pricing> {
        self.pricing.as_ref().or(versions.get(self.plan_version_id)?.definition.pricing.as_ref())
    }

    pub fn changes_currency(&self, other: &Self, versions: &Versions) -> bool {
        self.prices(versions)
            .zip(other.prices(versions))
            .is_some_and(|(a, b)| a.currency != b.currency)
    }

    /// Whether its usage is billed on the same lines as that of the subscription before it. New
    /// limits never start new lines, whose rounding could change the bill.
    pub fn continues_lines_of(&self, before: &Self) -> bool {
        let has_same_prices =
            (before.plan_version_id, &before.pricing) == (self.plan_version_id, &self.pricing);
        (has_same_prices || self.cause == Cause::Limits) && !self.reset_usage
    }

    pub fn bought<'a>(&'a self, version: Option<&'a PlanVersion>) -> Bought<'a> {
        static NONE: AddOns = AddOns::new();
        Bought {
            offered: version.map_or(&NONE, |own| &own.definition.add_ons),
            counts: &self.add_ons,
        }
    }

    /// Without a plan there are none.
    pub fn features(&self, version: Option<&PlanVersion>, own: &Features) -> Features {
        version
            .map(|plan| self.bought(version).features(&plan.definition.features, own))
            .unwrap_or_default()
    }

    /// The limits of the plan version, overridden by the tenant's own, and raised by its add-ons.
    pub fn all_limits(&self, version: Option<&PlanVersion>) -> Limits {
        let of_plan = version.iter().flat_map(|version| &version.definition.limits);
        let of_plan = of_plan.map(|(name, limit)| (name.clone(), limit.clone())).collect();
        let mut limits = self.override_limits(of_plan, |_, limit| limit.clone());
        for (name, limit) in &mut limits {
            if let Some(Ok(raised)) = self.bought(version).raise(name, limit) {
                *limit = raised;
            }
        }
        limits
    }

    /// Adds, replaces and removes a plan's `limits` as the tenant's own say. They can be in any
    /// form, which `convert` makes of a limit.
    pub fn override_limits<T>(
        &self,
        mut limits: BTreeMap<Name, T>,
        convert: impl Fn(&Name, &Limit) -> T,
    ) -> BTreeMap<Name, T> {
        for (name, own) in &self.limits {
            match own {
                Some(limit) => limits.insert(name.clone(), convert(name, limit)),
                None => limits.remove(name),
            };
        }
        limits
    }

    /// The tenant's own limits, leaving out removals of limits that its plan does not have.
    pub fn own_limits(&self, versions: &Versions) -> OwnLimits {
        let of_plan = versions.get(self.plan_version_id).map(|version| &version.definition.limits);
        let mut own = self.limits.clone();
        own.retain(|name, limit| {
            limit.is_some() || of_plan.is_none_or(|limits| limits.contains_key(name))
        });
        own
    }

    pub(crate) fn inherit(&mut self, before: &Self) {
        if !self.sets_limits {
            self.limits.clone_from(&before.limits);
        }
        if matches!(self.cause, Cause::Migration | Cause::Limits | Cause::AddOn) {
            self.pricing.clone_from(&before.pricing);
        }
        if self.cause == Cause::AddOn {
            self.plan_version_id = before.plan_version_id;
        }
        self.add_ons =
            before.add_ons.clone().into_iter().chain(self.sets_add_ons.clone()).collect();
        self.add_ons.retain(|_, count| *count > 0 && self.plan_version_id.is_some());
    }
}
