//! When a batch holds several similar checks from one tenant, we send the script their sum.
//!
//! If the sum fits, each check would have fitted in turn, and the rules in Rust work out the state
//! that each would have seen. If it does not, the checks that might fit alone are retried one by
//! one.

use std::sync::Arc;

use kontingent_domain::{Rule, Time, rule::State};

use crate::{Check, Claim, Enforcement, Part, reply::ScriptResult, results::all_fit};

/// So that a whole call's sum stays exact in Lua.
const MAX_MERGED_N: i64 = 1 << 40;

/// Whether both claim the same counters, and charging one after the other equals charging their
/// sum.
pub(crate) fn can_merge(a: &Check, b: &Check) -> bool {
    let are_alike = |(a, b): (&Claim, &Claim)| {
        let adds_up = match a.counter.limit.rule {
            Rule::Budget(_) => !matches!(&a.part, Part::Spend(tariff, _) if !tariff.only_rises()),
            Rule::Concurrency(_) | Rule::Backoff(_) => false,
            _ => true,
        };
        let is_same = Arc::ptr_eq(&a.counter, &b.counter)
            && (a.scope, a.period, a.enforcement) == (b.scope, b.period, b.enforcement)
            && is_same_part(&a.part, &b.part);
        is_same && adds_up && !a.leased && a.n.max(b.n) <= MAX_MERGED_N
    };
    a.tenant() == b.tenant()
        && a.is_ordinary()
        && b.is_ordinary()
        && a.claims.len() == b.claims.len()
        && a.claims.iter().zip(&b.claims).all(are_alike)
}

/// A rate limit in a mode that does not refuse is charged only with the checks that fit it. So it does
/// refuse a sum, whose checks are then retried one by one.
pub(crate) fn may_refuse_sum(claim: &Claim) -> bool {
    claim.enforcement == Enforcement::Enforced || claim.counter.period().is_none()
}

/// Whether its checks can need a retry in every batch, for as long as the tenant keeps asking.
pub(crate) fn often_needs_retry(check: &Check) -> bool {
    let only_refuses_sum =
        |own: &Claim| own.enforcement != Enforcement::Enforced && may_refuse_sum(own);
    check.claims.iter().any(|own| only_refuses_sum(own) || is_log(own))
}

/// A sliding log's state says when the sum would fit, and not when each check would.
fn is_log(claim: &Claim) -> bool {
    matches!(claim.counter.limit.rule, Rule::SlidingLog(_))
}

fn is_same_part(a: &Part, b: &Part) -> bool {
    match (a, b) {
        (Part::Count, Part::Count) | (Part::HeldOver(_), Part::HeldOver(_)) => true,
        (Part::Meter(a), Part::Meter(b)) => Arc::ptr_eq(a, b),
        (Part::Allowance(a), Part::Allowance(b)) => Arc::ptr_eq(a, b),
        (Part::Spend(a, _), Part::Spend(b, _)) => Arc::ptr_eq(a, b),
        _ => false,
    }
}

/// The script's result for a group of merged checks, from which each gets its own, in order.
pub(crate) struct MergedResult {
    pub result: ScriptResult,
    /// The states before the next check.
    pub states: Vec<State>,
    pub check_count: usize,
    pub now: Time,
}

impl MergedResult {
    /// `None` for a check that may fit although the sum did not. It must be retried unmerged.
    pub fn next(&mut self, check: &Check) -> Option<(ScriptResult, Vec<State>)> {
        if self.check_count == 1 {
            return Some((self.result.clone(), std::mem::take(&mut self.states)));
        }
        let (own_states, now) = (self.states.clone(), self.now);
        if self.result == ScriptResult::Admitted {
            for (claim, state) in check.claims.iter().zip(&mut self.states) {
                *state =
                    claim.counting_rule().map_or(*state, |rule| rule.charge(*state, now, claim.n));
            }
        } else if self.result == ScriptResult::Refused
            && (check.claims.iter().any(is_log) || all_fit(&check.claims, &self.states, now))
        {
            return None;
        }
        Some((self.result.clone(), own_states))
    }
}
