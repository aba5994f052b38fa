//! Limits with `proof_of_work`: a refusal gets a challenge, and a check with its solution passes them.
//!
//! A proof counts once because its check makes one more claim, on a counter of that challenge alone. So
//! the script spends it in the step that admits the check, and a refused check leaves it unspent.

use std::{
    sync::{Arc, LazyLock},
    time::Instant,
};

use kontingent_counters::{Check, CheckResult, Claim, Enforcement, Verdict};
use kontingent_domain::{
    Counter, Counts, Duration, Interval, Limit, Mode, Name, Rule, Time, digest,
    rule::{Rate, TokenBucket},
};
use kontingent_http::Challenge;

use crate::{
    Enforcer, Requested,
    challenge::{LIFETIME, Purpose},
    prepare::find_operations,
};

/// One token, which is not back before the challenge has expired by every enforcer's clock. Its mode
/// only keeps it out of the decision's `limits`.
static ONCE: LazyLock<Arc<Counter>> = LazyLock::new(|| {
    let bucket = TokenBucket { rate: Rate::new(1, Duration(LIFETIME.0 + 60_000)), burst: 1 };
    let limit = Limit::new(Rule::TokenBucket(bucket), Counts::Requests);
    let limit = Limit { mode: Mode::Shadow, ..limit };
    Arc::new(Counter::new(Name::convert("proof"), limit, |_| None))
});

impl Enforcer {
    /// Returns the check that was decided. That is `check` itself, if the proof is no good or is spent.
    pub(crate) async fn decide_with_proof(
        &self,
        check: Arc<Check>,
        requested: Requested<'_>,
        proof: &[u8],
        deadline: Instant,
    ) -> (Arc<Check>, CheckResult) {
        if let Some(proven) = self.with_proof(&check, requested, proof) {
            let outcome = self.decide_by(&proven, deadline).await;
            let is_spent = outcome.verdict == Verdict::Refused
                && outcome.claim_results.last().is_some_and(|once| !once.fit.is_yes());
            if !is_spent {
                return (proven, outcome);
            }
        }
        let outcome = self.decide_by(&check, deadline).await;
        (check, outcome)
    }

    fn with_proof(&self, check: &Check, requested: Requested, proof: &[u8]) -> Option<Arc<Check>> {
        let solved = self.challenge_signer.verify(proof, self.store.clock.now());
        let solved = solved.filter(|own| own.purpose.check == self.purpose_of(check, requested))?;
        let mut proven = check.undecided_copy();
        for claim in &mut proven.claims {
            if solved.purpose.limits.contains(&limit_hash(&claim.counter)) {
                claim.enforcement = Enforcement::Advisory;
            }
        }
        proven
            .claims
            .push(Claim { scope: solved.id, ..Claim::one(ONCE.clone(), Interval::ALWAYS) });
        Some(Arc::new(proven))
    }

    /// One challenge for all limits with `proof_of_work` that have no room, as hard as the hardest.
    /// There is none if a proof would not help.
    pub(crate) fn challenge(
        &self,
        check: &Check,
        requested: Requested,
        outcome: &CheckResult,
        now: Time,
    ) -> Option<Box<Challenge>> {
        let (mut limits, mut difficulty, mut helps) = (Vec::new(), 0, false);
        for (claim, result) in check.claims.iter().zip(&outcome.claim_results) {
            if let Some(work) = claim.counter.limit.proof_of_work.filter(|_| !result.fit.is_yes()) {
                limits.push(limit_hash(&claim.counter));
                difficulty = work.difficulty.max(difficulty);
                helps |= claim.enforcement == Enforcement::Enforced;
            }
        }
        limits.dedup();
        let purpose = Purpose { check: self.purpose_of(check, requested), limits };
        helps.then(|| Box::new(self.challenge_signer.issue(&purpose, difficulty, now)))
    }

    /// It includes where the proof would be spent, so that it cannot be spent in a second place.
    fn purpose_of(&self, check: &Check, requested: Requested) -> u128 {
        let globals = self.snapshot.read().globals.clone();
        let wanted = find_operations(&globals, requested).unwrap_or_default();
        let operations = wanted.iter().map(|(operation, _)| operation.name.as_bytes());
        let (tenant, place) = (check.tenant().0.to_le_bytes(), self.counters.place(check.tenant()));
        digest([&tenant[..], place.as_bytes()].into_iter().chain(operations))
    }
}

/// It changes when the limit is edited.
fn limit_hash(counter: &Counter) -> u32 {
    digest([counter.name.as_bytes(), &counter.fingerprint.to_le_bytes()]) as u32
}
