//! Counting what each limit refuses, outside the bill.

use kontingent_counters::{Check, CheckResult, Claim, Enforcement, Verdict};
use kontingent_domain::{Duration, Mode, Time};
use kontingent_ledger::refusals::Refusal;

use crate::Enforcer;

impl Enforcer {
    /// Each limit that refused the check; or, if none did, each shadow limit that would have.
    pub(crate) fn count_refusals(&self, check: &Check, outcome: &CheckResult, now: Time) {
        let counts = |claim: &Claim| match outcome.verdict {
            _ if check.dry_run => false,
            Verdict::Refused => claim.enforcement == Enforcement::Enforced,
            Verdict::Admitted => {
                claim.enforcement == Enforcement::Advisory
                    && claim.counter.limit.mode == Mode::Shadow
            }
            _ => false,
        };
        let mut last = None;
        for (claim, finding) in check.claims.iter().zip(&outcome.claim_results) {
            // A limit per operation has several claims, one after another.
            if !finding.fit.is_yes()
                && counts(claim)
                && last.replace(&claim.counter.name) != Some(&claim.counter.name)
            {
                self.counters.count_refusal(Refusal {
                    tenant: check.entry.as_ref().map(|entry| entry.usage().account.tenant),
                    hour: now.floor(Duration::HOUR),
                    limit: claim.counter.name.clone(),
                    shadow: outcome.verdict == Verdict::Admitted,
                });
            }
        }
    }
}
