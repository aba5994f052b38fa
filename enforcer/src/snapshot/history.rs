//! What a tenant's past means for a quota: its grants, and which of the earlier usage it counts.
//!
//! Most quotas count all that they cover since the period began or usage was reset, and share that
//! count with any other of their shape. Two kinds have a count of their own: one that had grants
//! before a reset, as what was drawn from them stays drawn; and prepaid credit, a lifetime quota
//! that has or had `max: 0`, which counts only the usage that it covered at the time.

use std::sync::Arc;

use kontingent_catalog::feed::GrantSum;
use kontingent_domain::{
    Counter, Covered, Ended, Interval, MAX_COUNT, Mode, Period, Restart, Rule, SubscriptionId,
};

use super::tenant::Subscription;

/// The subscriptions that have begun, with the last one in force.
#[derive(Clone, Copy)]
pub(super) struct History<'a> {
    pub subscriptions: &'a [Subscription],
    pub grants: &'a [GrantSum],
}

/// One quota of the terms in force, followed back through the earlier ones. Subscriptions go by
/// their positions here.
struct Lineage<'a> {
    history: History<'a>,
    quota: &'a Counter,
    period: Interval,
    /// What it was under each subscription that had it.
    forms: Vec<Option<&'a Counter>>,
    /// The earliest of them that no other quota in force has come from.
    origin: &'a Counter,
    /// Up to this subscription it counts as the first release did, whose grants it has.
    old_until: Option<usize>,
    is_prepaid: bool,
}

impl<'a> History<'a> {
    /// The positions of the plan changes with `reset_usage` in the period.
    pub fn resets(self, period: Interval) -> impl DoubleEndedIterator<Item = usize> {
        (1..self.subscriptions.len()).filter(move |index| self.resets_at(*index, period))
    }

    fn resets_at(self, index: usize, period: Interval) -> bool {
        self.subscriptions[index].reset_usage && self.subscriptions[index].starts_at >= period.start
    }

    /// For a quota that has no count of its own.
    pub fn last_reset(self, period: Interval) -> Option<Arc<Restart>> {
        let index = self.resets(period).next_back()?;
        let (by, earlier) = (Some(self.subscriptions[index].id), self.ids(0, index));
        Some(Arc::new(Restart { by, earlier, ended: Vec::new(), continued: Vec::new(), max: 0 }))
    }

    fn ids(self, start: usize, end: usize) -> Vec<SubscriptionId> {
        self.subscriptions[start..end].iter().map(|subscription| subscription.id).collect()
    }

    /// One that has begun only by a clock that is ahead of ours is taken for the one in force.
    fn position(self, id: SubscriptionId) -> usize {
        let known = self.subscriptions.iter().position(|known| known.id == id);
        known.unwrap_or(self.subscriptions.len() - 1)
    }

    fn grants_in(self, period: Interval) -> impl Iterator<Item = &'a GrantSum> {
        self.grants.iter().filter(move |grant| grant.period_start == period.start)
    }

    /// A quota of the terms in force, raised by its grants, and counting what it should.
    pub fn apply(self, quota: &'a Counter, period: Interval) -> Counter {
        let (forms, origin) = self.follow_back(quota);
        let old_until = self.grants_in(period).filter_map(|grant| grant.bound_under);
        let old_until =
            old_until.map(|id| self.position(id)).max().filter(|at| forms[*at].is_some());
        let is_prepaid = quota.period() == Some(Period::Lifetime)
            && forms.iter().flatten().any(|form| form.holds_only_grants);
        Lineage { history: self, quota, period, forms, origin, old_until, is_prepaid }.counter()
    }

    /// It is the earlier quota of the same name and period. Failing that, it is one that counted the
    /// same and whose name is gone; or, for a shadow quota, any that counted the same.
    fn follow_back(self, quota: &'a Counter) -> (Vec<Option<&'a Counter>>, &'a Counter) {
        let mut forms = vec![None; self.subscriptions.len()];
        let (mut later, mut beside) = (quota, &self.subscriptions[forms.len() - 1].terms.counters);
        let (mut origin, mut has_branched) = (quota, false);
        for (form, subscription) in forms.iter_mut().zip(self.subscriptions).rev() {
            let earlier = || subscription.terms.counters.iter().map(Arc::as_ref);
            let is_gone = |old: &Counter| beside.iter().all(|other| other.name != old.name);
            let named =
                earlier().find(|old| old.name == later.name && old.period() == later.period());
            *form = named.or_else(|| {
                earlier().find(|old| {
                    old.id == later.id && (is_gone(old) || later.limit.mode == Mode::Shadow)
                })
            });
            if let Some(form) = form {
                let named = beside.iter().find(|other| other.name == form.name);
                let heir = named.or_else(|| beside.iter().find(|other| other.id == form.id));
                has_branched |= heir.is_some_and(|heir| heir.name != later.name);
                origin = if has_branched { origin } else { form };
                (later, beside) = (form, &subscription.terms.counters);
            }
        }
        (forms, origin)
    }
}

impl Lineage<'_> {
    fn counter(&self) -> Counter {
        let grants = self.history.grants_in(self.period).filter(|grant| self.has(grant));
        let grants: Vec<_> = grants
            .map(|grant| (self.history.position(grant.subscription_id), grant.count))
            .collect();
        let mut counter = self.quota.clone();
        if let Rule::Quota(rule) = &mut counter.limit.rule {
            rule.max = (rule.max + sum_before(&grants, usize::MAX)).clamp(0, MAX_COUNT);
            counter.holds_only_grants |= rule.max == 0;
        }
        let reset = self.history.resets(self.period).next_back().unwrap_or(0);
        if !self.is_prepaid && grants.iter().all(|(made, _)| *made >= reset) {
            counter.restart = self.history.last_reset(self.period);
            return counter;
        }

        let changes: Vec<_> =
            (1..self.forms.len()).filter(|index| self.changes_at(*index)).collect();
        counter.restart = self.restart(&changes, reset, &grants).map(Arc::new);
        // One that has not changed since the first release goes on with that release's count.
        if self.old_until.is_none_or(|old| changes.last() > Some(&old)) {
            counter.id = self.origin.own_id();
        }
        counter
    }

    fn restart(&self, changes: &[usize], reset: usize, grants: &[(usize, i64)]) -> Option<Restart> {
        let anew = changes.iter().copied().rfind(|index| self.starts_anew_at(*index));
        // Any other quota counts all that it covers now, back to the reset.
        let (ended_at, current) =
            if self.is_prepaid { (anew.unwrap_or(0), *changes.last()?) } else { (reset, reset) };
        let (by, earlier) =
            (anew.map(|index| self.history.subscriptions[index].id), self.history.ids(0, current));
        let mut restart = Restart {
            by,
            earlier,
            ended: Vec::new(),
            continued: Vec::new(),
            max: max_of(self.quota),
        };
        for (&start, &end) in [&0].into_iter().chain(changes).zip(changes) {
            if end <= ended_at {
                let is_reset = self.history.resets_at(end, self.period);
                restart.ended.push(Ended {
                    covered: self.covered(start, end),
                    max: self.forms[end - 1].map_or(MAX_COUNT, max_of),
                    reset_with_grants: is_reset.then(|| sum_before(grants, end)),
                });
            } else if end <= current {
                restart.continued.push(self.covered(start, end));
            }
        }
        (current > 0).then_some(restart)
    }

    fn has(&self, grant: &GrantSum) -> bool {
        if let (Some(_), Some(old)) = (grant.bound_under, self.old_until) {
            return self.forms[old].is_some_and(|form| form.id == grant.counter_id);
        }
        let made = self.history.position(grant.subscription_id);
        // A shadow quota tries out the limit beside it, so it has that one's grants.
        let tries_it_out = |form: &Counter| {
            let mut beside = self.history.subscriptions[made].terms.counters.iter();
            form.limit.mode == Mode::Shadow
                && beside.any(|other| other.name == grant.limit_name && other.id == form.id)
        };
        self.forms[made].is_some_and(|form| form.name == grant.limit_name || tries_it_out(form))
    }

    fn is_old(&self, index: usize) -> bool {
        self.old_until.is_some_and(|old| index <= old)
    }

    /// Whether it has another size, or covers something else, from this subscription on.
    fn changes_at(&self, index: usize) -> bool {
        let shape = |index: usize| self.forms[index].map(|form| (form.id, max_of(form)));
        self.history.resets_at(index, self.period)
            || !self.is_old(index) && shape(index) != shape(index - 1)
    }

    /// Whether its counter cannot simply go on. Credit goes on through a change of what it covers,
    /// with its open reservations, and any other quota through a change of its size.
    fn starts_anew_at(&self, index: usize) -> bool {
        let goes_on = self.forms[index - 1].zip(self.forms[index]).is_some_and(|(old, new)| {
            match self.is_prepaid {
                true => (max_of(old), &old.limit.per) == (max_of(new), &new.limit.per),
                false => old.id == new.id,
            }
        });
        self.history.resets_at(index, self.period) || !goes_on
    }

    fn covered(&self, start: usize, end: usize) -> Covered {
        let form = match self.old_until {
            _ if !self.is_prepaid => Some(self.quota),
            Some(old) => self.forms[start.max(old)],
            None => self.forms[start],
        };
        Covered {
            subscriptions: form.map(|_| self.history.ids(start, end)).unwrap_or_default(),
            operations: form.unwrap_or(self.quota).operations.clone(),
            counts: form.unwrap_or(self.quota).limit.counts,
        }
    }
}

fn max_of(quota: &Counter) -> i64 {
    quota.limit.rule.allowance().0
}

/// Of grants, each with the subscription that it was made under.
fn sum_before(grants: &[(usize, i64)], end: usize) -> i64 {
    let counts = grants.iter().filter(|(made, _)| *made < end).map(|(_, count)| *count);
    counts.fold(0, i64::saturating_add).clamp(-MAX_COUNT, MAX_COUNT)
}
