//! Which counts some items touch, and by how much.

use std::sync::Arc;

use kontingent_counters::{Claim, Quota, Say};
use kontingent_domain::{Attributes, Counter, Interval, Mode, OperationId, Per, Rule, Time};
use kontingent_ledger::{Item, Usage};

use crate::snapshot::{Snapshot, View};

pub(crate) struct Claims<'a> {
    items: &'a [Item],
    of: Attributes<'a>,
    challenge_passed: bool,
    list: Vec<Claim>,
}

impl<'a> Claims<'a> {
    /// Covered only by limits that cover every operation.
    pub const NO_OPERATION: OperationId = OperationId(0);

    pub fn new(items: &'a [Item], of: Attributes<'a>, challenge_passed: bool) -> Self {
        Self { items, of, challenge_passed, list: Vec::new() }
    }

    pub fn into_vec(self) -> Vec<Claim> {
        self.list
    }

    /// The tenant's limits, the key's own, and then the counters of earlier plans.
    pub fn of_tenant(&mut self, snapshot: &Snapshot, view: &View) {
        for counter in &view.counters {
            self.add(counter, view.period(counter), self.say(counter));
        }
        for counter in snapshot.key_limits(self.of.key) {
            self.add(&view.of_key(counter), view.period(counter), self.say(counter));
        }
        for counter in &view.retired {
            self.add(counter, view.period(counter), Say::None);
        }
    }

    pub fn of_guards(&mut self, guards: &[Arc<Counter>]) {
        guards.iter().for_each(|guard| self.add(guard, Interval::ALWAYS, self.say(guard)));
    }

    fn say(&self, counter: &Counter) -> Say {
        match counter.limit.mode {
            Mode::Enforce => Say::MayRefuse,
            Mode::Challenge if !self.challenge_passed => Say::MayRefuse,
            Mode::Challenge | Mode::Soft | Mode::Shadow => Say::Advises,
        }
    }

    /// One claim if the limit covers any item; or one for each operation, if it is per operation.
    fn add(&mut self, counter: &Arc<Counter>, period: Interval, say: Say) {
        let (limit, first) = (&counter.limit, self.list.len());
        let per_operation = limit.per.contains(&Per::Operation);
        for item in self.items.iter().filter(|item| counter.covers(item.operation)) {
            let n = item.amount.get(limit.counts);
            let operation = if per_operation { item.operation } else { Self::NO_OPERATION };
            match self.list[first..].iter_mut().find(|claim| claim.operation == operation) {
                Some(claim) => claim.n += n,
                None => {
                    let (scope, leased) =
                        (counter.scope(&self.of, operation), limit.per.contains(&Per::Service));
                    self.list.push(Claim {
                        counter: counter.clone(),
                        scope,
                        operation,
                        period,
                        n,
                        say,
                        leased,
                    });
                }
            }
        }
        for claim in &mut self.list[first..] {
            match limit.rule {
                Rule::Concurrency(_) => claim.n = 1,
                Rule::Backoff(_) => claim.n = claim.n.min(1),
                _ => {}
            }
        }
    }
}

/// The tenant's claims as they stand at `now`, for usage that is not being checked.
pub(crate) fn of_usage(snapshot: &Snapshot, usage: &Usage, now: Time) -> Vec<Claim> {
    let account = &usage.account;
    let of =
        Attributes { key: account.key, user: account.user.as_deref(), ..Attributes::default() };
    let mut claims = Claims::new(&usage.items, of, false);
    if let Some(tenant) = snapshot.tenants.get(&account.tenant) {
        claims.of_tenant(snapshot, &tenant.view(now));
    }
    claims.into_vec()
}

/// The distinct quota counters that count any of this usage, in the periods of `now` or later.
pub(crate) fn quotas<'a>(
    snapshot: &Snapshot,
    usages: impl IntoIterator<Item = &'a Usage>,
    now: Time,
) -> Vec<Quota> {
    let mut quotas = foldhash::HashSet::default();
    for usage in usages {
        let at = now.max(usage.at);
        // Prepaid credit may have covered it under its own subscription, and no longer does.
        let view = snapshot.tenants.get(&usage.account.tenant).map(|tenant| tenant.view(at));
        let earlier =
            view.filter(|view| view.subscription != usage.account.subscription).map(|view| {
                let items =
                    touching(view.counters.iter().filter(|counter| counter.restart.is_some()));
                Usage { items, ..usage.clone() }
            });
        let claims = [usage]
            .into_iter()
            .chain(&earlier)
            .flat_map(|usage| of_usage(snapshot, usage, at))
            .filter(|claim| claim.period.start <= usage.at);
        quotas.extend(claims.filter_map(|claim| claim.quota(&usage.account)));
    }
    quotas.into_iter().collect()
}

/// Items of no amount, such that each of the counters covers some.
pub(crate) fn touching<'a>(counters: impl IntoIterator<Item = &'a Arc<Counter>>) -> Vec<Item> {
    let listed =
        counters.into_iter().filter_map(|counter| counter.operations.as_ref()?.first().copied());
    let operations = listed.chain([Claims::NO_OPERATION]);
    operations.map(|operation| Item { operation, amount: Default::default() }).collect()
}
