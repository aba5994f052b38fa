//! Changes a `TenantRecord` in memory, and validates the change. Catalog files and the admin API
//! both come through here. Nothing is stored until `save`.

use kontingent_domain::{
    Calendar, Calendars, Cause, Interval, Invalid, MAX_TIME_FROM_NOW, Name, OwnBudget, OwnLimits,
    Period, PlanRef, PlanVersion, Subscription, SubscriptionId, TenantChange, Time, Timeline,
    Versions, spend::check_enforceable,
};
use kontingent_store::new_id;

use super::{ChangeContext, TenantRecord};

const MAX_PENDING_CHANGES: usize = 100;
const MAX_SUBSCRIPTIONS: usize = 10_000;

impl TenantRecord {
    pub(crate) fn new(
        name: Name,
        change: TenantChange,
        context: &ChangeContext,
    ) -> Result<Self, Invalid> {
        change.check(&context.operations)?;
        let now = context.now;
        if name.strip_prefix("ten_").is_some_and(|rest| rest.len() == 16) {
            return Err(Invalid::at(
                "name",
                "must not look like a tenant's id, which routes take in its place",
            )
            .in_a_form("must not look like a tenant's id"));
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
        check_removals(&first.limits, &OwnLimits::new(), version)?;
        let calendars = Calendars::new(change.calendar(&Calendar::default()));
        let mut record = Self {
            id: Self::UNSAVED,
            public_id: new_id("ten"),
            name: Some(name),
            status: Default::default(),
            display_name: None,
            billing_reference: None,
            region: None,
            moves: 0,
            metadata: Default::default(),
            applied_plan: None,
            caps: Vec::new(),
            budget: None,
            low_credit: None,
            features: Default::default(),
            discounts: Vec::new(),
            stripe: Default::default(),
            last_subscription_id: SubscriptionId::UNSAVED,
            bill_from,
            created_at: now,
            deleted_at: None,
            timeline: Timeline::new(first, now, &calendars, &context.versions),
            calendars,
        };
        record.check_budgets(&record.timeline[0], &context.versions)?;
        // The Stripe setting also covers earlier periods, in case `bill_from` is in the past.
        record.stripe.change(change.stripe.flatten(), Interval::ALWAYS);
        let region = Some(change.region.clone().flatten());
        record.change(TenantChange { plan: None, limits: None, region, ..change }, context)?;
        Ok(Self { moves: 0, ..record })
    }

    /// Sets the fields that `change` gives. A `plan` moves the tenant at once, unless it is on that
    /// plan already.
    pub(crate) fn change(
        &mut self,
        change: TenantChange,
        context: &ChangeContext,
    ) -> Result<(), Invalid> {
        change.check(&context.operations)?;
        let now = context.now;
        let immutable = [
            ("name", change.name.is_some() && change.name != self.name),
            ("starts_at", change.starts_at.is_some_and(|time| time != self.timeline[0].starts_at)),
            ("bill_from", change.bill_from.is_some_and(|time| time != self.bill_from)),
        ];
        if let Some((field, _)) = immutable.into_iter().find(|(_, differs)| *differs) {
            return Err(Invalid::at(field, "is fixed when a tenant is created"));
        }
        self.calendars.change(change.calendar(self.calendars.latest()), now);
        self.change_plan_and_limits(change.plan, change.limits, context)?;
        if let Some(given) = change.region {
            let regions = &context.regions;
            let to = regions.resolve(given).map_err(|invalid| invalid.within("region"))?;
            self.moves +=
                i32::from(regions.home(to.as_ref()) != regions.home(self.region.as_ref()));
            self.region = to;
        }
        set_if_given(&mut self.status, change.status);
        set_if_given(&mut self.display_name, change.display_name);
        set_if_given(&mut self.billing_reference, change.billing_reference);
        set_if_given(&mut self.metadata, change.metadata);
        set_if_given(&mut self.low_credit, change.low_credit);
        set_if_given(&mut self.features, change.features);
        if let Some(export) = change.stripe.filter(|export| *export != self.stripe.latest()) {
            self.stripe.change(export, self.calendars.period(Period::Month, now));
        }
        if self.stripe.latest().is_some() && self.billing_reference.is_none() {
            return Err(Invalid::at(
                "billing_reference",
                "must name the customer in Stripe, since `stripe` is set",
            )
            .in_a_form("to send anything to Stripe, give the customer's id there"));
        }
        Ok(())
    }

    fn change_plan_and_limits(
        &mut self,
        plan: Option<Option<PlanRef>>,
        limits: Option<OwnLimits>,
        context: &ChangeContext,
    ) -> Result<(), Invalid> {
        let (current, terms) = (
            self.plan_version_at(&context.versions, context.now),
            self.timeline.current(context.now),
        );
        let plan = plan.filter(|plan| !is_same_plan(current, plan.as_ref()));
        let limits = limits.filter(|limits| {
            *limits != terms.limits && *limits != terms.own_limits(&context.versions)
        });
        let to = plan.as_ref().map_or(Ok(current), |plan| context.resolve(plan.as_ref()))?;
        let cause = match (plan, current.zip(to)) {
            (None, _) if limits.is_none() => return Ok(()),
            (None, _) => Cause::Limits,
            (_, Some((current, to))) if current.plan == to.plan => Cause::Migration,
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

    /// Adds a subscription to the tenant's timeline.
    pub(crate) fn subscribe(
        &mut self,
        new: Subscription,
        ChangeContext { versions, now, .. }: &ChangeContext,
    ) -> Result<(), Invalid> {
        let current = &self.timeline.current(*now).limits;
        check_removals(&new.limits, current, versions.get(new.plan_version_id))?;
        self.timeline.add(new, *now, &self.calendars, versions);
        self.follow_restarts(versions, *now);
        self.check_add_ons(versions, *now)?;
        for new in self.timeline.iter().filter(|terms| terms.id == SubscriptionId::UNSAVED) {
            self.check_budgets(new, versions)?;
        }
        if self.timeline.pending(*now).len() > MAX_PENDING_CHANGES {
            return Err(Invalid::new(format!(
                "a tenant has at most {MAX_PENDING_CHANGES} plan changes to come"
            )));
        } else if self.timeline.len() > MAX_SUBSCRIPTIONS {
            return Err(Invalid::new(format!(
                "a tenant's plan and limits change at most {MAX_SUBSCRIPTIONS} times"
            )));
        }
        Ok(())
    }

    /// Checks that the tenant's budgets can be enforced on these terms. Without prices they have
    /// nothing to count, which is wrong only for a budget that the terms themselves set.
    fn check_budgets(&self, terms: &Subscription, versions: &Versions) -> Result<(), Invalid> {
        // The plan itself was checked when it was saved. A check reads every listed price, which is
        // too slow to repeat for each of its tenants.
        let has_own_terms =
            !terms.limits.is_empty() || terms.pricing.is_some() || !terms.add_ons.is_empty();
        if !has_own_terms && self.budget_in_force().is_none() {
            return Ok(());
        }
        let (version, pricing) = (versions.get(terms.plan_version_id), terms.prices(versions));
        let mut limits = terms.all_limits(version);
        limits.extend(
            self.budget_in_force().map(|own| (Name::convert(OwnBudget::NAME), own.limit())),
        );
        if pricing.is_none_or(|pricing| !pricing.has_spend()) {
            limits.retain(|name, _| terms.sets_limits && terms.limits.contains_key(name));
        }
        check_enforceable(pricing, &limits, || {
            version.map(|own| versions.price_list(own)).unwrap_or_default()
        })
    }

    /// Moves the tenant to the version `to` at `at`, if it is on another version of that plan then.
    /// Migrations within that plan that were scheduled for later are cancelled. Returns whether
    /// anything changed.
    pub(crate) fn migrate(
        &mut self,
        to: &PlanVersion,
        at: Time,
        context: &ChangeContext,
    ) -> Result<bool, Invalid> {
        let current =
            context.versions.get(self.timeline.at(self.timeline.effective_now(at)).plan_version_id);
        let moves = current.is_some_and(|current| current.plan == to.plan && current.id != to.id);
        let is_superseded = |later: &Subscription| {
            later.cause == Cause::Migration
                && later.starts_at > at
                && later.plan(&context.versions) == Some(&to.plan)
        };
        let supersedes = self.timeline.pending(context.now).iter().any(is_superseded);
        if supersedes {
            self.timeline.cancel(is_superseded, context.now, &self.calendars, &context.versions);
        }
        if moves {
            self.subscribe(Subscription::new(Cause::Migration, at, Some(to.id)), context)?;
        }
        Ok(moves || supersedes)
    }
}

/// Whether `plan` refers to the `current` version. A reference without a number matches any version
/// of its plan, and `None` stands for having no plan.
pub(super) fn is_same_plan(current: Option<&PlanVersion>, plan: Option<&PlanRef>) -> bool {
    match (current, plan) {
        (Some(current), Some(plan)) => {
            current.plan == plan.name
                && plan.version.is_none_or(|version| version == current.version)
        }
        (current, plan) => current.is_none() && plan.is_none(),
    }
}

fn set_if_given<T>(field: &mut T, given: Option<T>) {
    if let Some(given) = given {
        *field = given;
    }
}

/// A tenant's own limit of null removes the plan's limit of that name. The plan must have one, or
/// else a misspelt name would silently leave the limit in force. A removal that is among the
/// `current` limits may stay, since it can come from an earlier plan.
fn check_removals(
    own: &OwnLimits,
    current: &OwnLimits,
    version: Option<&PlanVersion>,
) -> Result<(), Invalid> {
    let Some(limits) = version.map(|version| &version.definition.limits) else { return Ok(()) };
    let is_known = |name: &Name| limits.contains_key(name) || current.get(name) == Some(&None);
    match own.iter().find(|(name, own)| own.is_none() && !is_known(name)) {
        Some((name, _)) => {
            Err(Invalid::unknown("plan limit", name, limits.keys()).within(name).within("limits"))
        }
        None => Ok(()),
    }
}
