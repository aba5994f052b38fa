//! Decides one check within its deadline. It asks the script, fetches whatever the script lacked,
//! and asks again. If Redis cannot decide, `outage.rs` does.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use kontingent_domain::{OnOutage, rule::State};
use tokio::time::timeout_at;

use crate::{
    Check, CheckResult, Enforcement, RegionCounters, Verdict,
    batching::Undecided,
    load_queue::LoadError,
    reply::{ScriptResult, had_tokens, load_stamp},
    results::results,
};

impl RegionCounters {
    pub(crate) async fn decide_by(&self, check: &Arc<Check>, deadline: Instant) -> CheckResult {
        // Usage that could not be kept until it is posted must not be admitted.
        let has_room = if check.idempotency_key.is_some() || check.hold.is_some() {
            &self.has_room_for_ids
        } else {
            &self.has_room
        };
        if !has_room.load(Ordering::Relaxed) && check.entry.is_some() && !check.dry_run {
            return CheckResult {
                verdict: Verdict::Unavailable,
                claim_results: Vec::new(),
                degraded: true,
            };
        }
        // A check that may be decided without Redis keeps a fifth of its time for that.
        let redis_deadline = if check.on_outage == OnOutage::Allow {
            deadline - self.deadline / 5
        } else {
            deadline
        };
        match self.decide_in_redis(check, redis_deadline).await {
            Ok(result) => result,
            Err(Undecided::Outage) => Box::pin(self.decide_without_redis(check, deadline)).await,
            Err(Undecided::Overload) => CheckResult {
                verdict: Verdict::Overloaded,
                claim_results: Vec::new(),
                degraded: false,
            },
        }
    }

    async fn decide_in_redis(
        &self,
        check: &Arc<Check>,
        deadline: Instant,
    ) -> Result<CheckResult, Undecided> {
        // Not `ledger_is_down`: a ledger that accepts no usage can still load a missing counter.
        let mut degraded = self.postgres.is_down();
        if self.is_remote {
            Box::pin(self.lease_ahead(check, deadline)).await.ok_or(Undecided::Outage)?;
        }
        loop {
            let (result, states, now) = self.ask_script(check, deadline, degraded).await?;
            let verdict = match result.into_verdict() {
                Ok(verdict) => verdict,
                Err(ScriptResult::Failed(error)) => {
                    tracing::error!(
                        error,
                        tenant_id = check.tenant().0,
                        "the script could not decide a check"
                    );
                    return Err(Undecided::Outage);
                }
                Err(need) => {
                    let fetching = Box::pin(self.fetch_needed(check, &need, &states, deadline));
                    match timeout_at(deadline.into(), fetching).await {
                        Ok(Ok(())) => {}
                        Ok(Err(LoadError::LedgerDown)) => degraded = true,
                        Ok(Err(LoadError::Failed)) | Err(_) => return Err(Undecided::Outage),
                    }
                    continue;
                }
            };
            let charged = verdict == Verdict::Admitted && !check.dry_run;
            let mut claim_results = results(&check.claims, &states, now, charged);
            for ((claim, state), result) in check.claims.iter().zip(&states).zip(&mut claim_results)
            {
                if claim.leased {
                    *result = self.leased_tokens.claim_result(claim, had_tokens(state), now);
                }
            }
            return Ok(CheckResult {
                verdict,
                claim_results,
                degraded: degraded || self.ledger_is_down(),
            });
        }
    }

    /// Loads the missing quota counters from the ledger, or leases a `service` guard's tokens.
    async fn fetch_needed(
        &self,
        check: &Check,
        result: &ScriptResult,
        states: &[State],
        deadline: Instant,
    ) -> Result<(), LoadError> {
        let claims = check.claims.iter().zip(states);
        if let (ScriptResult::NeedsLoad, Some(account)) = (result, check.account()) {
            let missing = claims.filter(|(claim, state)| {
                claim.enforcement != Enforcement::CountOnly && load_stamp(state) != 0
            });
            let quotas = missing
                .filter_map(|(claim, state)| Some((claim.quota(account)?, load_stamp(state))));
            return self.load(quotas.collect()).await.map(drop);
        }
        for (claim, _) in claims.filter(|(claim, state)| claim.leased && !had_tokens(state)) {
            self.lease(claim, deadline).await.ok_or(LoadError::Failed)?;
        }
        Ok(())
    }
}
