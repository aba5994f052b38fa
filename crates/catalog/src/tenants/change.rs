//! What the fields of a `TenantChange` do to a tenant, from a file or over HTTP.

use kontingent_domain::{
    Calendar, Calendars, Cause, Interval, Invalid, MAX_TIME_FROM_NOW, Name, Operations, OwnLimits,
    Period, PlanRef, PlanVersion, Subscription, SubscriptionId, TenantChange, Time, Timeline,
    Versions,
};
use kontingent_store::new_id;

use super::TenantRecord;

const MAX_PENDING: usize = 100;
const MAX_SUBSCRIPTIONS: usize = 10_000;

/// The catalog that tenants are changed against.
pub(crate) struct Context {
    pub operations: Operations,
    pub versions: Versions,
    pub now: Time,
}

impl Context {
    pub fn resolve(&self, plan: Option<&PlanRef>) -> Result<Option<&PlanVersion>, Invalid> {
        plan.map(|plan| self.versions.resolve(plan))
            .transpose()
            .map_err(|invalid| invalid.within("plan"))
    }
}

impl TenantRecord {
    pub(crate) fn new(
        name: Name,
        change: TenantChange,
        context: &Context,
    ) -> Result<Self, Invalid> {
        change.check(&context.operations)?;
        let now = context.now;
        if name.strip_prefix("ten_").is_some_and(|rest| rest.len() == 16) {
            return Err(Invalid::at(
                "name",
                "must not look like a tenant's id, which routes take in its place",
            ));
        }
        let (starts_at, bill_from) =
            (change.starts_at.unwrap_or(now), change.bill_from.unwrap_or(now));
        if !(now - MAX_TIME_FROM_NOW..=now).contains(&starts_at) {
            let reason = format!(
                "must be within the ten years up to now, which is {now}; for a later start, make a plan change"
            );
            return Err(Invalid::at("starts_at", reason));
        } else if !(now - MAX_TIME_FROM_NOW..=now + MAX_TIME_FROM_NOW).contains(&bill_from) {
            return Err(Invalid::at("bill_from", "must be within ten years of now"));
        }
        let version = context.resolve(change.plan.as_ref().and_then(Option::as_ref))?;
        let first = Subscription {
            limits: change.limits.clone().unwrap_or_default(),
            sets_limits: true,
            ..Subscription::new(Cause::Start, starts_at, version.map(|version| version.id))
        };
        check_removals(&first.limits, version)?;
        let calendars = Calendars::new(change.calendar(&Calendar::default()));
        let mut record = Self {
            id: Self::UNSAVED,
            public_id: new_id("ten"),
            name: Some(name),
            status: Default::default(),
            display_name: None,
            billing_reference: None,
            metadata: Default::default(),

            applied_plan: None,
            caps: Vec::new(),
            stripe: Default::default(),
            last_subscription_id: SubscriptionId::UNSAVED,
            bill_from,
            created_at: now,
            deleted_at: None,
            timeline: Timeline::new(first, now, &calendars, &context.versions),
            calendars,
        };
        // Also for the periods before this one, if `bill_from` is in the past.
        record.stripe.change(change.stripe.flatten(), Interval::ALWAYS);
        record.change(TenantChange { plan: None, limits: None, ..change }, context)?;
        Ok(record)
    }

    /// A `plan` moves it at once, unless it is on that plan.
    pub(crate) fn change(
        &mut self,
        change: TenantChange,
        context: &Context,
    ) -> Result<(), Invalid> {
        change.check(&context.operations)?;
        let now = context.now;
        let fixed = [
            ("name", change.name.is_some() && change.name != self.name),
            ("starts_at", change.starts_at.is_some_and(|time| time != self.timeline[0].starts_at)),
            ("bill_from", change.bill_from.is_some_and(|time| time != self.bill_from)),
        ];
        if let Some((field, _)) = fixed.into_iter().find(|(_, differs)| *differs) {
            return Err(Invalid::at(field, "is fixed when a tenant is created"));
        }
        self.calendars.change(change.calendar(self.calendars.latest()), now);
        self.change_terms(change.plan, change.limits, context)?;
        set(&mut self.status, change.status);
        set(&mut self.display_name, change.display_name);
        set(&mut self.billing_reference, change.billing_reference);
        set(&mut self.metadata, change.metadata);
        if let Some(way) = change.stripe.filter(|way| *way != self.stripe.latest()) {
            self.stripe.change(way, self.calendars.period(Period::Month, now));
        }
        if self.stripe.latest().is_some() && self.billing_reference.is_none() {
            return Err(Invalid::at(
                "billing_reference",
                "must name the customer in Stripe, since `stripe` is set",
            ));
        }
        Ok(())
    }

    fn change_terms(
        &mut self,
        plan: Option<Option<PlanRef>>,
        limits: Option<OwnLimits>,
        context: &Context,
    ) -> Result<(), Invalid> {
        let (on, terms) =
            (self.version(&context.versions, context.now), self.timeline.current(context.now));
        let plan = plan.filter(|plan| !is_on(on, plan.as_ref()));
        let limits = limits.filter(|limits| {
            *limits != terms.limits && *limits != terms.own_limits(&context.versions)
        });
        let to = plan.as_ref().map_or(Ok(on), |plan| context.resolve(plan.as_ref()))?;
        let cause = match (plan, on.zip(to)) {
            (None, _) if limits.is_none() => return Ok(()),
            (None, _) => Cause::Limits,
            (_, Some((on, to))) if on.plan == to.plan => Cause::Migration,
            _ => Cause::PlanChange,
        };
        let new = Subscription::new(cause, context.now, to.map(|to| to.id));
        self.subscribe(
            Subscription {
                sets_limits: limits.is_some(),
                limits: limits.unwrap_or_default(),
                ..new
            },
            context,
        )
    }

    pub(crate) fn subscribe(
        &mut self,
        new: Subscription,
        Context { versions, now, .. }: &Context,
    ) -> Result<(), Invalid> {
        check_removals(&new.limits, versions.get(new.plan_version_id))?;
        self.timeline.add(new, *now, &self.calendars, versions);
        if self.timeline.pending(*now).len() > MAX_PENDING {
            return Err(Invalid::new(format!(
                "a tenant has at most {MAX_PENDING} plan changes to come"
            )));
        } else if self.timeline.len() > MAX_SUBSCRIPTIONS {
            return Err(Invalid::new(format!(
                "a tenant's plan and limits change at most {MAX_SUBSCRIPTIONS} times"
            )));
        }
        Ok(())
    }

    /// Moves it to a version at `at`, if it is on another version of that plan then. Moves that were
    /// planned for later are dropped.
    pub(crate) fn migrate(
        &mut self,
        to: &PlanVersion,
        at: Time,
        context: &Context,
    ) -> Result<bool, Invalid> {
        let on =
            context.versions.get(self.timeline.at(self.timeline.effective_now(at)).plan_version_id);
        let moves = on.is_some_and(|on| on.plan == to.plan && on.id != to.id);
        let is_overtaken = |later: &Subscription| {
            later.cause == Cause::Migration
                && later.starts_at > at
                && later.plan(&context.versions) == Some(&to.plan)
        };
        let overtakes = self.timeline.pending(context.now).iter().any(is_overtaken);
        if overtakes {
            self.timeline.cancel(is_overtaken, context.now, &self.calendars, &context.versions);
        }
        if moves {
            self.subscribe(Subscription::new(Cause::Migration, at, Some(to.id)), context)?;
        }
        Ok(moves || overtakes)
    }
}

pub(super) fn is_on(on: Option<&PlanVersion>, plan: Option<&PlanRef>) -> bool {
    match (on, plan) {
        (Some(on), Some(plan)) => {
            on.plan == plan.name && plan.version.is_none_or(|version| version == on.version)
        }
        (on, plan) => on.is_none() && plan.is_none(),
    }
}

fn set<T>(field: &mut T, given: Option<T>) {
    if let Some(given) = given {
        *field = given;
    }
}

/// A misspelt removal would leave the limit in force without a word.
fn check_removals(own: &OwnLimits, version: Option<&PlanVersion>) -> Result<(), Invalid> {
    let Some(limits) = version.map(|version| &version.definition.limits) else { return Ok(()) };
    match own.iter().find(|(name, own)| own.is_none() && !limits.contains_key(*name)) {
        Some((name, _)) => {
            Err(Invalid::unknown("plan limit", name, limits.keys()).within(name).within("limits"))
        }
        None => Ok(()),
    }
}
