//! A tenant's subscriptions over time. Future changes, such as a trial's end, are stored ahead, so
//! that they take effect by the clock and need no worker.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::{Calendars, Cause, Limits, Period, Subscription, SubscriptionId, Time, Versions};

/// A tenant's subscriptions, sorted by start and then by id. It is never empty.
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
        timeline.reschedule_pending(now, calendars, versions);
        timeline
    }

    /// `now`, or the start of the last immediate change if that is later. So a process whose clock
    /// is behind still sees that change as having begun.
    pub fn effective_now(&self, now: Time) -> Time {
        self.iter()
            .rfind(|change| !change.scheduled)
            .map_or(now, |change| change.starts_at.max(now))
    }

    pub fn current(&self, now: Time) -> &Subscription {
        self.at(self.effective_now(now))
    }

    pub fn at(&self, at: Time) -> &Subscription {
        &self[self.count_begun(at).max(1) - 1]
    }

    /// All that are not pending. The last is the current one.
    pub fn begun(&self, now: Time) -> &[Subscription] {
        &self[..self.count_begun(self.effective_now(now))]
    }

    pub fn pending(&self, now: Time) -> &[Subscription] {
        &self[self.count_begun(self.effective_now(now))..]
    }

    /// The plan's limits and the tenant's own, as they apply now.
    pub fn current_limits(&self, now: Time, versions: &Versions) -> Limits {
        let terms = self.current(now);
        terms.all_limits(versions.get(terms.plan_version_id))
    }

    /// The pending subscriptions that `other` does not have, or not at the same time.
    pub fn cancelled_in<'a>(
        &'a self,
        other: &'a Self,
        now: Time,
    ) -> impl Iterator<Item = &'a Subscription> {
        let essence = |own: &Subscription| {
            (own.cause, own.starts_at, own.plan_version_id.filter(|_| own.cause != Cause::AddOn))
        };
        let is_kept = move |old: &Subscription| {
            other.pending(now).iter().any(|new| essence(new) == essence(old))
        };
        self.pending(now).iter().filter(move |old| !is_kept(old))
    }

    /// When usage was last reset, as of `at`.
    pub fn last_reset(&self, at: Time) -> Option<Time> {
        self[..self.count_begun(at)]
            .iter()
            .rfind(|change| change.reset_usage)
            .map(|change| change.starts_at)
    }

    /// Gives each new subscription the next id. The ids of cancelled ones are not used again.
    pub fn assign_ids(&mut self, last: &mut SubscriptionId) {
        for new in self.0.iter_mut().filter(|new| new.id == SubscriptionId::UNSAVED) {
            last.0 += 1;
            new.id = *last;
        }
    }

    fn count_begun(&self, at: Time) -> usize {
        self.partition_point(|subscription| subscription.starts_at <= at)
    }

    /// Adds a subscription. If it ends service, it cancels every change that was to come after it.
    pub fn add(
        &mut self,
        mut new: Subscription,
        now: Time,
        calendars: &Calendars,
        versions: &Versions,
    ) {
        let now = self.effective_now(now);
        new.starts_at = new.starts_at.max(now);
        new.inherit(self.at(new.starts_at));
        self.schedule(&mut new, now, calendars, versions);
        if new.cause == Cause::PlanChange && new.plan_version_id.is_none() {
            self.0.truncate(self.count_begun(new.starts_at).max(1));
        }
        self.0.insert(self.count_begun(new.starts_at), new);
        self.reschedule_pending(now, calendars, versions);
    }

    /// Fixes when `new` starts, and whether that is later. A change of currency is put off until
    /// the monthly period ends.
    fn schedule(
        &self,
        new: &mut Subscription,
        now: Time,
        calendars: &Calendars,
        versions: &Versions,
    ) {
        let month = calendars.period(Period::Month, new.starts_at);
        let in_month =
            &self[self.count_begun(month.start).max(1) - 1..self.count_begun(new.starts_at)];
        let opens_month = new.starts_at == month.start && new.starts_at > now;
        if !opens_month
            && !matches!(new.cause, Cause::Limits | Cause::AddOn)
            && in_month.iter().any(|other| other.changes_currency(new, versions))
        {
            new.starts_at = month.end;
        }
        new.scheduled = new.starts_at > now;
    }

    /// Removes the pending subscriptions that are `unwanted`.
    pub fn cancel(
        &mut self,
        unwanted: impl Fn(&Subscription) -> bool,
        now: Time,
        calendars: &Calendars,
        versions: &Versions,
    ) {
        let now = self.effective_now(now);
        self.0.retain(|subscription| subscription.starts_at <= now || !unwanted(subscription));
        self.reschedule_pending(now, calendars, versions);
    }

    /// Lets each pending subscription lead to the version that `instead` gives for its own.
    pub fn redirect_pending(&mut self, now: Time, instead: impl Fn(i32) -> i32) {
        let begun = self.begun(now).len();
        for pending in &mut self.0[begun..] {
            pending.plan_version_id = pending.plan_version_id.map(&instead);
        }
    }

    /// Rebuilds the pending subscriptions from what now comes before them: what each inherits, when
    /// it starts, and where a plan with `ends` runs out.
    pub fn reschedule_pending(&mut self, now: Time, calendars: &Calendars, versions: &Versions) {
        let now = self.effective_now(now);
        let pending = self.0.split_off(self.count_begun(now));
        let (ends, requested): (Vec<_>, Vec<_>) =
            pending.into_iter().partition(|pending| pending.cause == Cause::PlanEnd);
        for mut next in requested {
            self.add_plan_ends(next.starts_at, now, &ends, calendars, versions);
            let last = self.at(Time::END);
            let still_applies = match next.cause {
                // It must not bring back a plan that the tenant will have left.
                Cause::Migration => next.plan(versions) == last.plan(versions),
                Cause::AddOn => last.plan_version_id.is_some(),
                _ => true,
            };
            if still_applies {
                next.inherit(last);
                next.starts_at = next.starts_at.max(last.starts_at);
                self.schedule(&mut next, now, calendars, versions);
                // A postponed change may start at the same instant as a newer one. Equal starts
                // are sorted by id, so it needs a new id to stay behind that one.
                let last = self.at(Time::END);
                if next.starts_at == last.starts_at
                    && (next.id < last.id || last.id == SubscriptionId::UNSAVED)
                {
                    next.id = SubscriptionId::UNSAVED;
                }
                self.0.push(next);
            }
        }
        self.add_plan_ends(Time::END, now, &ends, calendars, versions);
    }

    /// Appends the subscription that follows each plan that ends before `until`. `known` holds the
    /// ends that were pending before. An end that has not moved keeps its id.
    fn add_plan_ends(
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
            // An end that was pending never moves into the past.
            let earliest = if known.is_empty() { last.starts_at } else { last.starts_at.max(now) };
            let at = (self.on_plan_since(versions) + ends.after).max(earliest);
            let then = ends.then.as_ref().and_then(|then| versions.resolve(then).ok());
            let mut next = Subscription::new(Cause::PlanEnd, at, then.map(|then| then.id));
            next.reset_usage = then.is_some();
            next.inherit(last);
            // Nobody is there to be asked, so the add-ons that the next plan does not sell end.
            let kept = next
                .bought(then)
                .iter()
                .map(|(name, own, count)| (name.clone(), count.min(own.most())));
            next.add_ons = kept.collect();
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

    /// When the tenant joined its last plan, which is when a trial begins. Other limits or another
    /// version do not start a trial again, but a reset does.
    fn on_plan_since(&self, versions: &Versions) -> Time {
        let joins_plan = |pair: &&[Subscription]| {
            pair[1].reset_usage || pair[0].plan(versions) != pair[1].plan(versions)
        };
        self.windows(2).rfind(joins_plan).map_or(self[0].starts_at, |pair| pair[1].starts_at)
    }
}
