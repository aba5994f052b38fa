//! A tenant's terms over time. What is to come is written down ahead, so that it takes effect by
//! the clock alone.

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Calendars, Limits, Name, OwnLimits, Period, PlanVersion, Pricing, SubscriptionId, Text, Time,
    Versions,
};

/// The terms from one instant until the next subscription starts. Once begun, it never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub id: SubscriptionId,
    /// What its author called it, so that a repeat is known.
    pub given_id: Option<Text>,
    pub cause: Cause,
    pub starts_at: Time,
    /// It was made for later. Any other holds as soon as it is seen, whatever a clock says.
    pub scheduled: bool,
    /// `None` ends service.
    pub plan_version_id: Option<i32>,
    pub limits: OwnLimits,
    /// Otherwise `limits` follows those before it.
    pub sets_limits: bool,
    /// In place of the plan's.
    pub pricing: Option<Pricing>,
    pub reset_usage: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = PlanChangeCause)]
pub enum Cause {
    Start,
    PlanChange,
    /// To another version of the same plan.
    Migration,
    /// Only the tenant's own limits changed.
    Limits,
    /// The plan before it had an `ends`.
    PlanEnd,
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

    /// Those of its plan's version, with the tenant's own laid over them.
    pub fn all_limits(&self, version: Option<&PlanVersion>) -> Limits {
        let of_plan = version.iter().flat_map(|version| &version.definition.limits);
        let mut limits: OwnLimits =
            of_plan.map(|(name, limit)| (name.clone(), Some(limit.clone()))).collect();
        limits.extend(self.limits.clone());
        limits.into_iter().filter_map(|(name, limit)| Some((name, limit?))).collect()
    }

    /// Without removals of limits that only an earlier plan had.
    pub fn own_limits(&self, versions: &Versions) -> OwnLimits {
        let of_plan = versions.get(self.plan_version_id).map(|version| &version.definition.limits);
        let mut own = self.limits.clone();
        own.retain(|name, limit| {
            limit.is_some() || of_plan.is_none_or(|limits| limits.contains_key(name))
        });
        own
    }

    fn inherit(&mut self, before: &Self) {
        if !self.sets_limits {
            self.limits.clone_from(&before.limits);
        }
        if matches!(self.cause, Cause::Migration | Cause::Limits) {
            self.pricing.clone_from(&before.pricing);
        }
    }
}

/// In order of time and then of id, and never empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeline(Vec<Subscription>);

impl Deref for Timeline {
    type Target = [Subscription];

    fn deref(&self) -> &[Subscription] {
        &self.0
    }
}

impl Timeline {
    pub fn new(first: Subscription, now: Time, calendars: &Calendars, versions: &Versions) -> Self {
        let mut timeline = Self(vec![first]);
        timeline.foresee(now, calendars, versions);
        timeline
    }

    /// A clock that is behind the one which made the last change does not go back before it.
    pub fn present(&self, now: Time) -> Time {
        self.iter().rfind(|made| !made.scheduled).map_or(now, |made| made.starts_at.max(now))
    }

    pub fn current(&self, now: Time) -> &Subscription {
        self.at(self.present(now))
    }

    pub fn at(&self, at: Time) -> &Subscription {
        &self[self.begun(at).max(1) - 1]
    }

    pub fn pending(&self, now: Time) -> &[Subscription] {
        &self[self.begun(self.present(now))..]
    }

    /// When usage was last reset, as of `at`.
    pub fn last_reset(&self, at: Time) -> Option<Time> {
        self[..self.begun(at)].iter().rfind(|terms| terms.reset_usage).map(|terms| terms.starts_at)
    }

    /// Gives each new subscription the next id. Those of cancelled ones are not used again.
    pub fn number(&mut self, last: &mut SubscriptionId) {
        for new in self.0.iter_mut().filter(|new| new.id == SubscriptionId::UNSAVED) {
            last.0 += 1;
            new.id = *last;
        }
    }

    fn begun(&self, at: Time) -> usize {
        self.partition_point(|subscription| subscription.starts_at <= at)
    }

    /// An end of service takes the place of all that was to come after it.
    pub fn add(
        &mut self,
        mut new: Subscription,
        now: Time,
        calendars: &Calendars,
        versions: &Versions,
    ) {
        let now = self.present(now);
        new.starts_at = new.starts_at.max(now);
        new.inherit(self.at(new.starts_at));
        self.schedule(&mut new, now, calendars, versions);
        if new.cause == Cause::PlanChange && new.plan_version_id.is_none() {
            self.0.truncate(self.begun(new.starts_at).max(1));
        }
        self.0.insert(self.begun(new.starts_at), new);
        self.foresee(now, calendars, versions);
    }

    /// A change of currency waits for the period's end.
    fn schedule(
        &self,
        new: &mut Subscription,
        now: Time,
        calendars: &Calendars,
        versions: &Versions,
    ) {
        let month = calendars.period(Period::Month, new.starts_at);
        let in_month = &self[self.begun(month.start).max(1) - 1..self.begun(new.starts_at)];
        let opens_month = new.starts_at == month.start && new.starts_at > now;
        if !opens_month
            && new.cause != Cause::Limits
            && in_month.iter().any(|other| other.changes_currency(new, versions))
        {
            new.starts_at = month.end;
        }
        new.scheduled = new.starts_at > now;
    }

    /// Takes out those of the pending ones that are unwanted.
    pub fn cancel(
        &mut self,
        unwanted: impl Fn(&Subscription) -> bool,
        now: Time,
        calendars: &Calendars,
        versions: &Versions,
    ) {
        let now = self.present(now);
        self.0.retain(|subscription| subscription.starts_at <= now || !unwanted(subscription));
        self.foresee(now, calendars, versions);
    }

    /// Brings all that is pending in line with what comes before it.
    pub fn foresee(&mut self, now: Time, calendars: &Calendars, versions: &Versions) {
        let now = self.present(now);
        let pending = self.0.split_off(self.begun(now));
        let (ends, asked): (Vec<_>, Vec<_>) =
            pending.into_iter().partition(|pending| pending.cause == Cause::PlanEnd);
        for mut next in asked {
            self.run_out(next.starts_at, now, &ends, calendars, versions);
            let last = self.at(Time::END);
            // A move to a version must not bring back a plan that the tenant will have left.
            if next.cause != Cause::Migration || next.plan(versions) == last.plan(versions) {
                next.inherit(last);
                next.starts_at = next.starts_at.max(last.starts_at);
                self.schedule(&mut next, now, calendars, versions);
                // One that has had to wait may meet a newer one, and must stay behind it once stored.
                let last = self.at(Time::END);
                if next.starts_at == last.starts_at
                    && (next.id < last.id || last.id == SubscriptionId::UNSAVED)
                {
                    next.id = SubscriptionId::UNSAVED;
                }
                self.0.push(next);
            }
        }
        self.run_out(Time::END, now, &ends, calendars, versions);
    }

    /// Adds what follows each plan that ends before `until`, under its known id if it has one.
    fn run_out(
        &mut self,
        until: Time,
        now: Time,
        known: &[Subscription],
        calendars: &Calendars,
        versions: &Versions,
    ) {
        loop {
            let last = self.at(Time::END);
            let version = versions.get(last.plan_version_id);
            let Some(ends) = version.and_then(|version| version.definition.ends.as_ref()) else {
                return;
            };
            // An end that was still to come never moves into the past.
            let earliest = if known.is_empty() { last.starts_at } else { last.starts_at.max(now) };
            let at = (self.on_plan_since(versions) + ends.after).max(earliest);
            let then = ends.then.as_ref().and_then(|then| versions.resolve(then).ok());
            let mut next = Subscription::new(Cause::PlanEnd, at, then.map(|then| then.id));
            next.reset_usage = then.is_some();
            next.inherit(last);
            self.schedule(&mut next, now, calendars, versions);
            let at = next.starts_at;
            if at >= until {
                return;
            }
            if let Some(same) = known.iter().find(|end| end.starts_at == at && at > last.starts_at)
            {
                next.id = same.id;
            }
            self.0.push(next);
        }
    }

    /// Other limits or another version do not start a trial again; a reset does.
    fn on_plan_since(&self, versions: &Versions) -> Time {
        let enters = |pair: &&[Subscription]| {
            pair[1].reset_usage || pair[0].plan(versions) != pair[1].plan(versions)
        };
        self.windows(2).rfind(enters).map_or(self[0].starts_at, |pair| pair[1].starts_at)
    }
}
