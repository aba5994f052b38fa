//! What a tenant's past means for a quota: its grants, and where its count last started again.

use std::sync::Arc;

use kontingent_catalog::feed::Granted;
use kontingent_domain::{
    Carried, Counter, Interval, MAX_COUNT, Mode, Period, Reset, Restart, Rule,
};

use super::tenant::Subscription;

/// The subscriptions that have begun, with the last one in force.
#[derive(Clone, Copy)]
pub(super) struct History<'a> {
    pub subscriptions: &'a [Subscription],
    pub grants: &'a [Granted],
}

/// One quota of the terms in force, followed back through the earlier ones.
struct Lineage<'a> {
    history: History<'a>,
    quota: &'a Counter,
    period: Interval,
    /// What it was under each subscription that had it.
    forms: Vec<Option<&'a Counter>>,
}

impl<'a> History<'a> {
    /// The positions of the plan changes with `reset_usage` in the period.
    pub fn resets(self, period: Interval) -> impl DoubleEndedIterator<Item = usize> {
        (1..self.subscriptions.len()).filter(move |index| self.resets_at(*index, period))
    }

    fn resets_at(self, index: usize, period: Interval) -> bool {
        self.subscriptions[index].reset_usage && self.subscriptions[index].starts_at >= period.start
    }

    /// For a quota that has no grants.
    pub fn last_reset(self, period: Interval) -> Option<Arc<Restart>> {
        self.resets(period).next_back().map(|index| self.restart_at(index, Vec::new()))
    }

    fn restart_at(self, index: usize, carried: Vec<Carried>) -> Arc<Restart> {
        let earlier = self.subscriptions[..index].iter().map(|earlier| earlier.id).collect();
        Arc::new(Restart { by: self.subscriptions[index].id, earlier, carried })
    }

    /// A quota of the terms in force, raised by its grants, and counting from where it should.
    pub fn apply(self, quota: &'a Counter, period: Interval) -> Counter {
        let lineage = Lineage { history: self, quota, period, forms: self.follow_back(quota) };
        let mut counter = Counter { restart: lineage.restart(), ..quota.clone() };
        if let Rule::Quota(rule) = &mut counter.limit.rule {
            rule.max =
                (rule.max + total(lineage.grants().map(|(_, count)| count))).clamp(0, MAX_COUNT);
            counter.holds_only_grants |= rule.max == 0;
        }
        counter
    }

    /// It is the earlier quota of the same name and period. Failing that, it is one that counted the
    /// same and whose name is gone; or, for a shadow quota, any that counted the same.
    fn follow_back(self, quota: &'a Counter) -> Vec<Option<&'a Counter>> {
        let mut forms = vec![None; self.subscriptions.len()];
        let (mut later, mut beside) = (quota, &self.subscriptions[forms.len() - 1].terms.counters);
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
                (later, beside) = (form, &subscription.terms.counters);
            }
        }
        forms
    }
}

impl Lineage<'_> {
    /// Each with the position of the subscription that it was made under.
    fn grants(&self) -> impl Iterator<Item = (usize, i64)> {
        let of_period =
            self.history.grants.iter().filter(|grant| grant.period_start == self.period.start);
        of_period.filter_map(|grant| {
            let mut subscriptions = self.history.subscriptions.iter();
            // One made by a clock that is ahead of ours counts as made under the terms in force.
            let made = subscriptions.position(|known| known.id == grant.subscription_id);
            let made = made.unwrap_or(self.forms.len() - 1);
            let form = self.forms[made];
            // A shadow quota tries out the limit beside it, so it has that one's grants.
            let tries_it_out = |form: &Counter| {
                let mut beside = self.history.subscriptions[made].terms.counters.iter();
                form.limit.mode == Mode::Shadow
                    && beside.any(|other| other.name == grant.limit_name && other.id == form.id)
            };
            let is_own =
                form.is_some_and(|form| form.name == grant.limit_name || tries_it_out(form));
            (is_own || grant.alike_counter_id == Some(self.quota.id)).then_some((made, grant.count))
        })
    }

    /// Prepaid credit is a lifetime quota of `max: 0`, also after a plan has given it more. It counts
    /// only the usage that it covered at the time; any other quota counts all that it covers now.
    fn is_prepaid(&self) -> bool {
        self.quota.period() == Some(Period::Lifetime)
            && self.forms.iter().flatten().any(|form| form.holds_only_grants)
    }

    fn restart(&self) -> Option<Arc<Restart>> {
        let (history, is_prepaid) = (self.history, self.is_prepaid());
        let covered = |index: usize| if is_prepaid { self.forms[index] } else { Some(self.quota) };
        let counter_at = |index| covered(index).map(|form| form.id);
        let starts_anew = |index: &usize| {
            history.resets_at(*index, self.period) || counter_at(*index) != counter_at(index - 1)
        };
        let starts: Vec<_> = (1..self.forms.len()).filter(starts_anew).collect();
        let (last, grants) = (*starts.last()?, self.grants().collect::<Vec<_>>());
        if !is_prepaid && grants.iter().all(|(made, _)| *made >= last) {
            return Some(history.restart_at(last, Vec::new()));
        }
        let carried = |(start, &end): (usize, &usize)| {
            let mut sizes = self.forms[..end]
                .iter()
                .rev()
                .map(|form| form.map(|form| form.limit.rule.allowance().0));
            let reset = history.resets_at(end, self.period).then(|| Reset {
                max: if is_prepaid { sizes.flatten().next() } else { sizes.next().flatten() }
                    .unwrap_or(MAX_COUNT),
                granted: total(
                    grants.iter().filter(|(made, _)| *made < end).map(|(_, count)| *count),
                ),
            });
            let (form, subscriptions) = match covered(start) {
                Some(form) => (form, &history.subscriptions[start..end]),
                None => (self.quota, &[][..]),
            };
            Carried {
                subscriptions: subscriptions.iter().map(|subscription| subscription.id).collect(),
                operations: form.operations.clone(),
                counts: form.limit.counts,
                reset,
            }
        };
        let stretches = [0].into_iter().chain(starts.iter().copied()).zip(&starts);
        Some(history.restart_at(last, stretches.map(carried).collect()))
    }
}

fn total(counts: impl Iterator<Item = i64>) -> i64 {
    counts.fold(0, i64::saturating_add).clamp(-MAX_COUNT, MAX_COUNT)
}
