//! Works out each claim's result from its counter's state before the decision.

use std::sync::Arc;

use kontingent_domain::{
    Rule, Time,
    rule::{Fit, Left, State},
    spend::{MAX_TICKS, Tariff},
};

use crate::{Claim, ClaimResult, Enforcement, Part};

/// For a claim that only supplies a number to a later one.
const SUPPLIED: ClaimResult = ClaimResult {
    fit: Fit::Yes { delay_ms: 0 },
    left: Left { remaining: 0, reset_ms: None },
    used: 0,
    asked: 0,
    max: 0,
    held: 0,
};

pub(crate) fn results(
    claims: &[Claim],
    states: &[State],
    now: Time,
    charged: bool,
) -> Vec<ClaimResult> {
    let mut earlier = EarlierClaims::default();
    claims
        .iter()
        .zip(states)
        .map(|(claim, state)| earlier.result(claim, *state, now, charged))
        .collect()
}

/// Whether every claim fits that could refuse the check.
pub(crate) fn all_fit(claims: &[Claim], states: &[State], now: Time) -> bool {
    let mut earlier = EarlierClaims::default();
    claims.iter().zip(states).all(|(claim, state)| {
        earlier.result(claim, *state, now, false).fit.is_yes()
            || claim.enforcement != Enforcement::Enforced
    })
}

/// What the claims so far supply to the next.
#[derive(Default)]
struct EarlierClaims<'a> {
    /// The meters' counts, without the check and with it.
    counts: [Vec<i64>; 2],
    allowance: Option<i64>,
    /// What the month before holds of it.
    held_over: i64,
    /// The last spend that was worked out from them, without the check and with it.
    spend: Option<(&'a Arc<Tariff>, [i64; 2])>,
}

impl<'a> EarlierClaims<'a> {
    fn result(&mut self, claim: &'a Claim, state: State, now: Time, charged: bool) -> ClaimResult {
        match &claim.part {
            Part::Count => {
                let mut rule = claim.counter.limit.rule;
                if let (Rule::Quota(quota), Some(allowance)) = (&mut rule, self.allowance.take()) {
                    quota.max = allowance;
                }
                let mut result = by_rule(&rule, state, now, claim.n, charged);
                if result.fit == Fit::Never && claim.counter.holds_only_grants {
                    result.fit = Fit::Spent;
                }
                result
            }
            Part::Meter(_) => {
                self.counts[0].push(state[0].clamp(0, MAX_TICKS));
                self.counts[1].push((state[0].max(0) + claim.n).min(MAX_TICKS));
                self.spend = None;
                SUPPLIED
            }
            Part::Allowance(_) => {
                self.allowance = Some(state[0]);
                SUPPLIED
            }
            Part::HeldOver(held) => {
                let ticks = state[0].saturating_mul(held.factor).min(MAX_TICKS);
                self.allowance = self.allowance.map(|allowance| allowance - ticks);
                self.held_over = ticks;
                SUPPLIED
            }
            Part::Spend(tariff, held) => {
                let held = held.map_or(0, |held| {
                    state[2].saturating_mul(held.factor).min(MAX_TICKS) + self.held_over
                });
                ClaimResult { held, ..self.of_spend(claim, tariff, now, charged) }
            }
        }
    }

    fn of_spend(
        &mut self,
        claim: &Claim,
        tariff: &'a Arc<Tariff>,
        now: Time,
        charged: bool,
    ) -> ClaimResult {
        let spend = |counts: &Vec<i64>| tariff.spend(&counts[counts.len() - tariff.meters.len()..]);
        let known = self.spend.filter(|(known, _)| Arc::ptr_eq(known, tariff));
        let [before, after] =
            known.map_or_else(|| self.counts.each_ref().map(spend), |(_, spend)| spend);
        self.spend = Some((tariff, [before, after]));
        let allowance = self.allowance.take();
        let max = allowance.unwrap_or_else(|| claim.amount_in_ticks(tariff));
        let result =
            by_rule(&claim.counter.limit.rule, [before, after, max], now, claim.n, charged);
        // The next period brings no new credit.
        let waiting_helps =
            allowance.is_none() && claim.period.end != Time::END && after - before <= max;
        let fit = match result.fit {
            Fit::Spent if waiting_helps => {
                Fit::NotYet { wait_ms: (claim.period.end.0 - now.0).max(1) }
            }
            fit => fit,
        };
        ClaimResult { fit, max, asked: after - before, ..result }
    }
}

fn by_rule(rule: &Rule, before: State, now: Time, n: i64, charged: bool) -> ClaimResult {
    let after = if charged { rule.charge(before, now, n) } else { before };
    ClaimResult {
        fit: rule.fit(before, now, n),
        left: rule.left(after, now),
        used: after[0].max(0),
        asked: n,
        max: rule.allowance().0,
        held: 0,
    }
}
