//! Works out a check's claims: which counters its items touch, and by how much.

use std::sync::Arc;

use kontingent_domain::{Attributes, Counter, Interval, KeyId, Mode, OperationId, Per, Rule};
use kontingent_ledger::Item;

use crate::{Claim, Enforcement};

pub struct Claims<'a> {
    items: &'a [Item],
    attributes: Attributes<'a>,
    challenge_passed: bool,
    claims: Vec<Claim>,
}

impl<'a> Claims<'a> {
    /// Stands for no operation in particular. Only limits that cover every operation cover it.
    pub const NO_OPERATION: OperationId = OperationId(0);

    pub fn new(items: &'a [Item], attributes: Attributes<'a>, challenge_passed: bool) -> Self {
        Self { items, attributes, challenge_passed, claims: Vec::new() }
    }

    pub fn into_vec(self) -> Vec<Claim> {
        self.claims
    }

    pub fn key(&self) -> Option<KeyId> {
        self.attributes.key
    }

    /// A limit in force. Its mode says whether it may refuse.
    pub fn add_limit(&mut self, counter: &Arc<Counter>, period: Interval) {
        self.add(counter, period, self.enforcement(counter));
    }

    /// A quota of an earlier plan, which is still counted in case the tenant goes back.
    pub fn add_retired(&mut self, counter: &Arc<Counter>, period: Interval) {
        self.add(counter, period, Enforcement::CountOnly);
    }

    pub fn add_guards(&mut self, guards: &[Arc<Counter>]) {
        guards.iter().for_each(|guard| self.add_limit(guard, Interval::ALWAYS));
    }

    fn enforcement(&self, counter: &Counter) -> Enforcement {
        match counter.limit.mode {
            Mode::Enforce => Enforcement::Enforced,
            Mode::Challenge if !self.challenge_passed => Enforcement::Enforced,
            Mode::Challenge | Mode::Soft | Mode::Shadow => Enforcement::Advisory,
        }
    }

    /// Adds one claim if the limit covers any item, or one for each operation if the limit is per
    /// operation.
    fn add(&mut self, counter: &Arc<Counter>, period: Interval, enforcement: Enforcement) {
        let (limit, first) = (&counter.limit, self.claims.len());
        let per_operation = limit.per.contains(&Per::Operation);
        for item in self.items.iter().filter(|item| counter.covers(item.operation)) {
            let n = item.amount.get(limit.counts);
            let operation = if per_operation { item.operation } else { Self::NO_OPERATION };
            match self.claims[first..].iter_mut().find(|claim| claim.operation == operation) {
                Some(claim) => claim.n += n,
                None => {
                    let (scope, leased) = (
                        counter.scope(&self.attributes, operation),
                        limit.per.contains(&Per::Service),
                    );
                    self.claims.push(Claim {
                        counter: counter.clone(),
                        scope,
                        operation,
                        period,
                        n,
                        enforcement,
                        leased,
                    });
                }
            }
        }
        for claim in &mut self.claims[first..] {
            match limit.rule {
                Rule::Concurrency(_) => claim.n = 1,
                Rule::Backoff(_) => claim.n = claim.n.min(1),
                _ => {}
            }
        }
    }
}
