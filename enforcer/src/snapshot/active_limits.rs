//! A tenant's limits as they stand for a while: until midnight, or until a change is due.

use std::{borrow::Cow, sync::Arc};

use kontingent_domain::{
    Cap, Counter, Duration, Interval, Period, Restart, SubscriptionId, TenantId, Time,
};
use kontingent_ledger::Account;

use super::{Tenant, Terms, history::History};

/// Longer than any period but a lifetime, with room for one that was prepared ahead.
const RETIREMENT: Duration = Duration::days(62);
/// Every check pays for each. Any older one is left to reconciliation, should it come back.
const MAX_RETIRED: usize = 32;
const PERIODS: [Period; 4] = [Period::Day, Period::Week, Period::Month, Period::Lifetime];

pub(crate) struct View {
    pub holds: Interval,
    tenant: TenantId,
    /// The one that checks are booked to.
    pub subscription: SubscriptionId,
    pub terms: Arc<Terms>,
    /// Those of the terms, raised by grants; and the caps.
    pub counters: Box<[Arc<Counter>]>,
    /// The quota counters that only earlier terms used. They are kept up, or else going from one
    /// plan to another and back would find its counter behind.
    pub retired: Box<[Arc<Counter>]>,
    /// The day, the week and the month.
    periods: [Interval; 3],
    /// For each of `PERIODS`, the last plan change in it with `reset_usage`.
    resets: [Option<Arc<Restart>>; 4],
}

impl View {
    pub(super) fn new(tenant: &Tenant, now: Time) -> Self {
        let last =
            tenant.subscriptions.iter().rposition(|one| !one.scheduled || one.starts_at <= now);
        let (begun, pending) = tenant.subscriptions.split_at(last.unwrap_or(0) + 1);
        let current = &begun[begun.len() - 1];
        let periods = [Period::Day, Period::Week, Period::Month]
            .map(|period| tenant.calendars.period(period, now));
        let changes = [Some(current).filter(|current| current.scheduled), pending.first()];
        let changes = changes
            .into_iter()
            .flatten()
            .map(|change| change.starts_at)
            .chain([tenant.checks_billed_from]);
        let holds = changes.fold(periods[0], |holds, change| match change <= now {
            true => Interval { start: holds.start.max(change), ..holds },
            false => Interval { end: holds.end.min(change), ..holds },
        });
        let mut view = Self {
            holds,
            tenant: tenant.id,
            subscription: if now < tenant.checks_billed_from {
                current.id.unbilled()
            } else {
                current.id
            },
            terms: current.terms.clone(),
            counters: Box::default(),
            retired: Box::default(),
            periods,
            resets: Default::default(),
        };
        let history = History { subscriptions: begun, grants: &tenant.grants };
        view.resets = PERIODS.map(|period| history.last_reset(view.interval(period)));
        let own = current.terms.counters.iter().map(|counter| view.with_history(counter, history));
        let caps = tenant.caps.iter().filter(|cap| cap.removed_at.is_none());
        view.counters = own.chain(caps.map(|cap| view.of_cap(cap, history))).collect();
        view.retired = view.retired(history, &tenant.caps, now).into();
        view
    }

    fn with_history(&self, counter: &Arc<Counter>, history: History) -> Arc<Counter> {
        let own = counter.period().map(|_| history.apply(counter, self.period(counter)));
        // Most tenants can share their plan's.
        let differs = |own: &Counter| {
            own.restart.is_some() || (own.id, &own.limit) != (counter.id, &counter.limit)
        };
        own.filter(differs).map_or_else(|| counter.clone(), Arc::new)
    }

    /// A cap counts its whole period. It shares the count of the plan's quota, unless a reset had
    /// left that count behind before the cap was there to keep it up.
    fn of_cap(&self, cap: &Cap, history: History) -> Arc<Counter> {
        let mut counter = Counter::new(cap.name(), cap.limit(), |_| None);
        if let Some(first_reset) = history.resets(self.interval(cap.period)).next() {
            let mut before = history.subscriptions[..first_reset].iter();
            if !before.any(|subscription| Some(subscription.id) == cap.set_under) {
                counter.id = counter.own_id();
            }
        }
        Arc::new(counter)
    }

    /// The latest first. Terms from before the last reset never had a count that is still of use.
    fn retired(&self, history: History, caps: &[Cap], now: Time) -> Vec<Arc<Counter>> {
        let since = history.resets(Interval::ALWAYS).next_back().unwrap_or(0);
        let is_kept = |counter: &Counter, ended_at: Time| {
            counter
                .period()
                .is_some_and(|period| period == Period::Lifetime || now < ended_at + RETIREMENT)
        };
        // Credit counts nothing while its tenant is on other terms.
        let is_credit = |counter: &Counter| {
            counter.holds_only_grants && counter.period() == Some(Period::Lifetime)
        };
        let of_caps =
            caps.iter().filter_map(|cap| Some((self.of_cap(cap, history), cap.removed_at?)));
        let of_terms = history.subscriptions[since..].windows(2).rev().flat_map(|pair| {
            pair[0]
                .terms
                .counters
                .iter()
                .map(|counter| (self.after_reset(counter), pair[1].starts_at))
        });
        let mut retired: Vec<Arc<Counter>> = Vec::new();
        for (counter, ended_at) in
            of_caps.chain(of_terms.filter(|(counter, _)| !is_credit(counter)))
        {
            let is_new = |known: &Arc<Counter>| {
                known.cell(self.period(known)) != counter.cell(self.period(&counter))
            };
            if is_kept(&counter, ended_at)
                && retired.len() < MAX_RETIRED
                && self.counters.iter().chain(&retired).all(is_new)
            {
                retired.push(counter);
            }
        }
        retired
    }

    /// For usage without a key or a user.
    pub fn account(&self) -> Account {
        Account { tenant: self.tenant, subscription: self.subscription, key: None, user: None }
    }

    pub fn period(&self, counter: &Counter) -> Interval {
        counter.period().map_or(Interval::ALWAYS, |period| self.interval(period))
    }

    fn interval(&self, period: Period) -> Interval {
        self.periods.get(period as usize).copied().unwrap_or(Interval::ALWAYS)
    }

    /// A key's own limit, as it applies beside the tenant's.
    pub fn of_key<'a>(&self, counter: &'a Arc<Counter>) -> Cow<'a, Arc<Counter>> {
        let is_taken = self.counters.iter().any(|other| other.name == counter.name);
        let reset = self.last_reset(counter);
        if !is_taken && reset.is_none() {
            return Cow::Borrowed(counter);
        }
        // One that shares a count with the tenant's must see it the same way.
        let shared = self.counters.iter().find(|other| other.id == counter.id);
        let restart = shared.map_or(reset, |shared| shared.restart.clone());
        let name = if is_taken { counter.name.of_key() } else { counter.name.clone() };
        Cow::Owned(Arc::new(Counter { name, restart, ..Counter::clone(counter) }))
    }

    fn last_reset(&self, counter: &Counter) -> Option<Arc<Restart>> {
        self.resets[counter.period()? as usize].clone()
    }

    fn after_reset(&self, counter: &Arc<Counter>) -> Arc<Counter> {
        match self.last_reset(counter) {
            None => counter.clone(),
            restart => Arc::new(Counter { restart, ..Counter::clone(counter) }),
        }
    }
}
