//! A busy tenant's checks in one call go to the script as one, which asks for their sum. If that
//! fits, each would have fitted in turn, and the rules' twins say what each would have read.

use kontingent_domain::{Rule, Time, rule::State};

use crate::{Check, Claim, Enforcement, reply::Ruling};

/// So that a whole call's sum stays exact in Lua.
const MAX_POOLED: i64 = 1 << 40;

/// Whether both ask the same counts, and charging them one after the other equals charging their sum.
pub(crate) fn can_pool(a: &Check, b: &Check) -> bool {
    let are_alike = |(a, b): (&Claim, &Claim)| {
        let adds_up = match a.counter.limit.rule {
            Rule::Quota(_) => true,
            // One that may not refuse is charged only with what fits.
            Rule::TokenBucket(_) | Rule::FixedWindow(_) | Rule::SlidingWindow(_) => {
                a.enforcement == Enforcement::Enforced
            }
            _ => false,
        };
        let is_same = std::sync::Arc::ptr_eq(&a.counter, &b.counter)
            && (a.scope, a.period, a.enforcement) == (b.scope, b.period, b.enforcement);
        is_same && adds_up && !a.leased && a.n.max(b.n) <= MAX_POOLED
    };
    a.tenant() == b.tenant()
        && a.is_ordinary()
        && b.is_ordinary()
        && a.claims.len() == b.claims.len()
        && a.claims.iter().zip(&b.claims).all(are_alike)
}

/// The script's answer to a pool, shared out among its checks in order.
pub(crate) struct Shares {
    pub ruling: Ruling,
    /// The states before the next check.
    pub readings: Vec<State>,
    pub checks: usize,
    pub now: Time,
}

impl Shares {
    /// `None` for a check that fits although the sum did not. It has to ask again, alone.
    pub fn next(&mut self, check: &Check) -> Option<(Ruling, Vec<State>)> {
        if self.checks == 1 {
            return Some((self.ruling.clone(), std::mem::take(&mut self.readings)));
        }
        let (own, now) = (self.readings.clone(), self.now);
        let mut claims = check.claims.iter().zip(&mut self.readings);
        if self.ruling == Ruling::Admitted {
            claims.for_each(|(claim, state)| {
                *state = claim.counter.limit.rule.charge(*state, now, claim.n)
            });
        } else if self.ruling == Ruling::Refused {
            claims.find(|(claim, state)| {
                claim.enforcement == Enforcement::Enforced
                    && !claim.counter.limit.rule.fit(**state, now, claim.n).is_yes()
            })?;
        }
        Some((self.ruling.clone(), own))
    }
}
