//! What a tenant's past means for a quota: which grants raise it, and which earlier usage it
//! counts.
//!
//! Most quotas count all the usage that they cover since the period began or was reset. They share
//! that counter with any other quota that counts the same thing. Two kinds need a counter of their
//! own:
//!
//! - A quota that had grants before a reset, because usage drawn from a grant stays drawn.
//! - Prepaid credit (a lifetime quota that has or had `max: 0`), which counts only the usage
//!   that it covered at the time.

use std::sync::Arc;

use kontingent_catalog::feed::GrantSum;
use kontingent_domain::{
    Counter, Covered, Ended, Interval, MAX_COUNT, Mode, Period, Restart, Rule, SubscriptionId, Time,
};

use super::sources::Subscription;

/// A tenant's grants, and its subscriptions that have begun. The last of those is in force.
#[derive(Clone, Copy)]
pub(super) struct History<'a> {
    pub subscriptions: &'a [Subscription],
    pub grants: &'a [GrantSum],
}

/// One quota of the terms in force, traced back through the earlier terms. Each `usize` here is a
/// position in `History::subscriptions`.
pub(super) struct Lineage<'a> {
    pub history: History<'a>,
    pub quota: &'a Counter,
    pub period: Interval,
    /// The quota as it was under each subscription, or `None` where there was no such quota.
    pub forms: Vec<Option<&'a Counter>>,
    /// The earliest of `forms` from which no other current quota descends. If the quota needs its
    /// own counter, that is named after this form.
    origin: &'a Counter,
    /// Set if the quota has grants from the first release, which tied a grant to a counter id and
    /// not to a name. Up to this subscription, the quota counts as that release did.
    legacy_until: Option<usize>,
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

    /// The period's last reset, as the `Restart` of a quota that has no counter of its own.
    pub fn last_reset(self, period: Interval) -> Option<Arc<Restart>> {
        let index = self.resets(period).next_back()?;
        let (by, earlier) = (Some(self.subscriptions[index].id), self.ids(0, index));
        Some(Arc::new(Restart { by, earlier, ended: Vec::new(), continued: Vec::new(), max: 0 }))
    }

    fn ids(self, start: usize, end: usize) -> Vec<SubscriptionId> {
        self.subscriptions[start..end].iter().map(|subscription| subscription.id).collect()
    }

    /// An unknown id is taken as the subscription in force. It comes from a process whose clock is
    /// ahead of ours, for which a scheduled subscription has already begun.
    fn position(self, id: SubscriptionId) -> usize {
        let known = self.subscriptions.iter().position(|known| known.id == id);
        known.unwrap_or(self.subscriptions.len() - 1)
    }

    /// Those that end with the period.
    fn grants_in(self, period: Interval) -> impl Iterator<Item = &'a GrantSum> {
        self.grants
            .iter()
            .filter(move |grant| grant.period_start == period.start && grant.lasts.is_none())
    }

    pub fn lineage(self, quota: &'a Counter, period: Interval) -> Lineage<'a> {
        let (forms, origin) = self.trace_back(quota);
        let legacy_until = self.grants_in(period).filter_map(|grant| grant.bound_under);
        let legacy_until =
            legacy_until.map(|id| self.position(id)).max().filter(|at| forms[*at].is_some());
        let is_prepaid = quota.period() == Some(Period::Lifetime)
            && forms.iter().flatten().any(|form| form.holds_only_grants);
        Lineage { history: self, quota, period, forms, origin, legacy_until, is_prepaid }
    }

    /// Returns `Lineage::forms` and `Lineage::origin`.
    ///
    /// A quota's predecessor is the earlier quota of the same name and period. Failing that, it is
    /// one that counted the same thing and whose name is no longer used. For a shadow quota, any
    /// that counted the same thing will do.
    fn trace_back(self, quota: &'a Counter) -> (Vec<Option<&'a Counter>>, &'a Counter) {
        let mut forms = vec![None; self.subscriptions.len()];
        let (mut later, mut siblings) =
            (quota, &self.subscriptions[forms.len() - 1].terms.counters);
        let (mut origin, mut has_branched) = (quota, false);
        for (form, subscription) in forms.iter_mut().zip(self.subscriptions).rev() {
            let earlier =
                || subscription.terms.counters.iter().map(Arc::as_ref).filter(|old| old.is_quota());
            let is_gone = |old: &Counter| siblings.iter().all(|other| other.name != old.name);
            let named =
                earlier().find(|old| old.name == later.name && old.period() == later.period());
            *form = named.or_else(|| {
                earlier().find(|old| {
                    old.id == later.id && (is_gone(old) || later.limit.mode == Mode::Shadow)
                })
            });
            if let Some(form) = form {
                let named = siblings.iter().find(|other| other.name == form.name);
                let successor = named.or_else(|| siblings.iter().find(|other| other.id == form.id));
                has_branched |= successor.is_some_and(|successor| successor.name != later.name);
                origin = if has_branched { origin } else { form };
                (later, siblings) = (form, &subscription.terms.counters);
            }
        }
        (forms, origin)
    }
}

impl Lineage<'_> {
    /// The quota with its period's grants added to `max`, and with the counter that its history calls for.
    pub fn counter(&self) -> Counter {
        let grants = self.history.grants_in(self.period).filter(|grant| self.has_grant(grant));
        let mut grants: Vec<_> = grants
            .map(|grant| (self.history.position(grant.subscription_id), grant.count))
            .collect();
        let mut counter = self.quota.clone();
        if let Rule::Quota(rule) = &mut counter.limit.rule {
            rule.max = (rule.max + sum_before(&grants, usize::MAX)).clamp(0, MAX_COUNT);
            counter.holds_only_grants |= rule.max == 0;
        }
        // What was drawn from earlier periods stays drawn too, whatever its amount.
        grants.extend(
            self.lasting_grants()
                .map(|grant| (self.history.position(grant.subscription_id), grant.count)),
        );
        grants.extend(self.rollover_before().map(|position| (position, MAX_COUNT)));
        let reset = self.history.resets(self.period).next_back().unwrap_or(0);
        if !self.is_prepaid && grants.iter().all(|(granted_under, _)| *granted_under >= reset) {
            counter.restart = self.history.last_reset(self.period);
            return counter;
        }

        let changes: Vec<_> =
            (1..self.forms.len()).filter(|index| self.changes_at(*index)).collect();
        counter.restart = self.restart(&changes, reset, &grants).map(Arc::new);
        // A quota that has not changed since the first release keeps that release's counter.
        if self.legacy_until.is_none_or(|old| changes.last() > Some(&old)) {
            counter.id = self.origin.own_id();
        }
        counter
    }

    fn restart(&self, changes: &[usize], reset: usize, grants: &[(usize, i64)]) -> Option<Restart> {
        let last_restart = changes.iter().copied().rfind(|index| self.restarts_at(*index));
        // Except for prepaid credit, a quota counts all that it covers now, back to the reset.
        let (ended_at, current) = if self.is_prepaid {
            (last_restart.unwrap_or(0), *changes.last()?)
        } else {
            (reset, reset)
        };
        let (by, earlier) = (
            last_restart.map(|index| self.history.subscriptions[index].id),
            self.history.ids(0, current),
        );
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

    /// The grants that do not end with their own period, and had not expired when this one began.
    pub fn lasting_grants(&self) -> impl Iterator<Item = &GrantSum> {
        let reaches_it = |(made, end): (Time, Option<Time>)| {
            made < self.period.end && end.is_none_or(|end| end > self.period.start)
        };
        self.history
            .grants
            .iter()
            .filter(move |grant| grant.lasts.is_some_and(reaches_it) && self.has_grant(grant))
    }

    /// The position of the last subscription before this period under which the quota rolled over.
    pub fn rollover_before(&self) -> Option<usize> {
        let before =
            self.history.subscriptions.partition_point(|own| own.starts_at < self.period.start);
        self.forms[..before]
            .iter()
            .rposition(|form| form.is_some_and(|form| form.limit.rollover > 0))
    }

    pub fn has_grant(&self, grant: &GrantSum) -> bool {
        if let (Some(_), Some(old)) = (grant.bound_under, self.legacy_until) {
            return self.forms[old].is_some_and(|form| form.id == grant.counter_id);
        }
        let granted_under = self.history.position(grant.subscription_id);
        // A shadow quota is a trial of the quota that counts the same, so it gets that one's
        // grants.
        let is_trial_of_it = |form: &Counter| {
            let mut siblings = self.history.subscriptions[granted_under].terms.counters.iter();
            form.limit.mode == Mode::Shadow
                && siblings.any(|other| other.name == grant.limit_name && other.id == form.id)
        };
        self.forms[granted_under]
            .is_some_and(|form| form.name == grant.limit_name || is_trial_of_it(form))
    }

    fn is_legacy(&self, index: usize) -> bool {
        self.legacy_until.is_some_and(|old| index <= old)
    }

    /// Whether this subscription resets the quota, or changes its size or what it covers.
    fn changes_at(&self, index: usize) -> bool {
        let shape = |index: usize| self.forms[index].map(|form| (form.id, max_of(form)));
        self.history.resets_at(index, self.period)
            || !self.is_legacy(index) && shape(index) != shape(index - 1)
    }

    /// Whether the counter must restart with this subscription. A reset always restarts it. Prepaid
    /// credit keeps its counter, and so its open reservations, through a change of what it covers.
    /// Any other quota keeps it through a change of size.
    fn restarts_at(&self, index: usize) -> bool {
        let continues = self.forms[index - 1].zip(self.forms[index]).is_some_and(|(old, new)| {
            match self.is_prepaid {
                true => (max_of(old), &old.limit.per) == (max_of(new), &new.limit.per),
                false => old.id == new.id,
            }
        });
        self.history.resets_at(index, self.period) || !continues
    }

    /// The usage that the quota counts from the subscriptions `start..end`.
    fn covered(&self, start: usize, end: usize) -> Covered {
        let form = match self.legacy_until {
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

/// The sum of the grants made under subscriptions before `end`. Each is a position and a count.
fn sum_before(grants: &[(usize, i64)], end: usize) -> i64 {
    let counts =
        grants.iter().filter(|(granted_under, _)| *granted_under < end).map(|(_, count)| *count);
    counts.fold(0, i64::saturating_add).clamp(-MAX_COUNT, MAX_COUNT)
}
