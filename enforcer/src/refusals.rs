//! Counting what each limit refuses, for reports. Refusals are never billed.

use kontingent_counters::{Check, CheckResult, Claim, Enforcement, Verdict};
use kontingent_domain::{Duration, Mode, Time};
use kontingent_ledger::refusals::Refusal;

use crate::Enforcer;

impl Enforcer {
    /// Counts a refusal for each limit that refused the check. If the check was admitted, counts
    /// one for each shadow limit that would have refused it.
    pub(crate) fn count_refusals(&self, check: &Check, outcome: &CheckResult, now: Time) {
        let is_counted = |claim: &Claim| match outcome.verdict {
            _ if check.dry_run => false,
            Verdict::Refused => claim.enforcement == Enforcement::Enforced,
            Verdict::Admitted => {
                claim.enforcement == Enforcement::Advisory
                    && claim.counter.limit.mode == Mode::Shadow
            }
            _ => false,
        };
        let mut last_name = None;
        for (claim, claim_result) in check.claims.iter().zip(&outcome.claim_results) {
            // A limit per operation has several claims in a row, and is counted once.
            if !claim_result.fit.is_yes()
                && is_counted(claim)
                && last_name.replace(&claim.counter.name) != Some(&claim.counter.name)
            {
                let account = check.account();
                self.counters.count_refusal(Refusal {
                    tenant: account.map(|account| account.tenant),
                    subscription: account.map(|account| account.subscription.billed()),
                    fingerprint: claim.counter.fingerprint,
                    hour: now.floor(Duration::HOUR),
                    limit: claim.counter.name.clone(),
                    shadow: outcome.verdict == Verdict::Admitted,
                });
            }
        }
    }
}
