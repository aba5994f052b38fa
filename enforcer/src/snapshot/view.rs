//! A tenant's limits as they stand for a while: until midnight, or until a change is due.

use std::{borrow::Cow, sync::Arc};

use kontingent_domain::{
    Counter, Duration, Interval, MAX_COUNT, Mode, Period, Reset, Rule, SubscriptionId, TenantId,
    Time,
};
use kontingent_ledger::Account;

use super::{Tenant, Terms, tenant::Subscription};

/// Longer than any period but a lifetime, with room for one that was prepared ahead.
const RETIREMENT: Duration = Duration::days(62);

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
    /// The plan changes with `reset_usage` so far.
    resets: Box<[Past]>,
}

struct Past {
    at: Time,
    /// For a counter that no grant raises.
    reset: Reset,
    terms_before: Arc<Terms>,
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
            resets: resets(begun),
        };

        let cap = |cap: &kontingent_domain::Cap| {
            Arc::new(Counter::new(cap.name(), cap.limit(), |_| None))
        };
        let own = current
            .terms
            .counters
            .iter()
            .map(|counter| view.raised(view.after_resets(counter, Some(tenant)), tenant));
        let caps = tenant.caps.iter().filter(|cap| cap.removed_at.is_none());
        let counters: Box<[_]> =
            own.chain(caps.map(|one| view.after_resets(&cap(one), Some(tenant)))).collect();

        let earlier = begun.windows(2).flat_map(|pair| {
            pair[0].terms.counters.iter().map(|counter| (counter.clone(), pair[1].starts_at))
        });
        let mut retired: Vec<Arc<Counter>> = Vec::new();
        for (counter, ended_at) in
            earlier.chain(tenant.caps.iter().filter_map(|one| Some((cap(one), one.removed_at?))))
        {
            let is_kept = counter
                .period()
                .is_some_and(|period| period == Period::Lifetime || now < ended_at + RETIREMENT);
            if is_kept && !counters.iter().chain(&retired).any(|known| known.id == counter.id) {
                retired.push(view.after_resets(&counter, Some(tenant)));
            }
        }
        (view.counters, view.retired) = (counters, retired.into());
        view
    }

    /// For usage without a key or a user.
    pub fn account(&self) -> Account {
        Account { tenant: self.tenant, subscription: self.subscription, key: None, user: None }
    }

    pub fn period(&self, counter: &Counter) -> Interval {
        counter
            .period()
            .and_then(|period| self.periods.get(period as usize).copied())
            .unwrap_or(Interval::ALWAYS)
    }

    /// A key's own limit, as it applies beside the tenant's.
    pub fn of_key<'a>(&self, counter: &'a Arc<Counter>) -> Cow<'a, Arc<Counter>> {
        let is_taken = self.counters.iter().any(|other| other.name == counter.name);
        if !is_taken && self.resets.is_empty() {
            return Cow::Borrowed(counter);
        }
        // One that shares a count with the tenant's must see it the same way.
        let shared = self.counters.iter().chain(&self.retired).find(|other| other.id == counter.id);
        let resets =
            shared.cloned().unwrap_or_else(|| self.after_resets(counter, None)).resets.clone();
        let name = if is_taken { counter.name.of_key() } else { counter.name.clone() };
        Cow::Owned(Arc::new(Counter { name, resets, ..Counter::clone(counter) }))
    }

    fn after_resets(
        &self,
        counter: &Arc<Counter>,
        with_grants_of: Option<&Tenant>,
    ) -> Arc<Counter> {
        let period = self.period(counter);
        let within =
            self.resets.iter().filter(|past| counter.period().is_some() && past.at >= period.start);
        let reset = |Past { reset, terms_before, .. }: &Past| {
            let same = terms_before.counters.iter().filter(|other| other.id == counter.id);
            let sizes = |enforced| {
                same.clone()
                    .filter(move |other| (other.limit.mode == Mode::Enforce) == enforced)
                    .map(|other| other.limit.rule.allowance().0)
            };
            let granted = with_grants_of.map_or(0, |tenant| {
                granted(tenant, counter, period, |id| reset.earlier.contains(&id))
            });
            Reset {
                max: sizes(true).min().or(sizes(false).min()).unwrap_or(MAX_COUNT),
                granted,
                ..reset.clone()
            }
        };
        match within.map(reset).collect::<Vec<_>>() {
            resets if resets.is_empty() => counter.clone(),
            resets => Arc::new(Counter { resets, ..Counter::clone(counter) }),
        }
    }

    fn raised(&self, mut counter: Arc<Counter>, tenant: &Tenant) -> Arc<Counter> {
        let granted = granted(tenant, &counter, self.period(&counter), |_| true);
        if granted != 0
            && let Rule::Quota(quota) = &mut Arc::make_mut(&mut counter).limit.rule
        {
            quota.max = (quota.max + granted).clamp(0, MAX_COUNT);
        }
        counter
    }
}

fn granted(
    tenant: &Tenant,
    counter: &Counter,
    period: Interval,
    made_under: impl Fn(SubscriptionId) -> bool,
) -> i64 {
    let grants = tenant
        .grants
        .iter()
        .filter(|grant| (grant.counter_id, grant.period_start) == (counter.id, period.start));
    let counts = grants.filter(|grant| made_under(grant.subscription_id)).map(|grant| grant.count);
    counts.fold(0, i64::saturating_add).clamp(-MAX_COUNT, MAX_COUNT)
}

fn resets(begun: &[Subscription]) -> Box<[Past]> {
    let past = |index: usize| {
        let earlier = begun[..index].iter().map(|subscription| subscription.id).collect();
        let reset = Reset { by: begun[index].id, earlier, max: MAX_COUNT, granted: 0 };
        Past { at: begun[index].starts_at, reset, terms_before: begun[index - 1].terms.clone() }
    };
    (1..begun.len()).filter(|index| begun[*index].reset_usage).map(past).collect()
}
