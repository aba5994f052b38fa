//! One check, from its arrival to its outcome, within the deadline.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use kontingent_domain::{OnOutage, Time, rule::State};
use kontingent_ledger::refusals::Refusal;
use tokio::{sync::oneshot, time::timeout_at};

use crate::{
    Check, Claim, Counters, Outcome, Say, Verdict,
    call::Ruling,
    queue::{Answer, Ticket, Waiting},
    seeding::Unseeded,
};

/// Why the script gave no ruling.
pub(crate) enum Unruled {
    Outage,
    /// Too many checks are waiting. That is no reason to let one through unseen.
    Overload,
}

impl Counters {
    pub async fn decide(&self, check: &Arc<Check>) -> Outcome {
        let room = if check.once.is_some() || check.hold.is_some() {
            &self.room_for_named
        } else {
            &self.room_for_plain
        };
        if !room.load(Ordering::Relaxed) && check.entry.is_some() && !check.dry_run {
            return Outcome { verdict: Verdict::Unavailable, findings: Vec::new(), degraded: true };
        }
        let deadline = Instant::now() + self.deadline;
        // A check that is decided even without Redis keeps some time for that.
        let patience = if check.on_outage == OnOutage::Allow {
            deadline - self.deadline / 5
        } else {
            deadline
        };
        match self.decide_in_redis(check, patience).await {
            Ok(outcome) => outcome,
            Err(Unruled::Outage) => Box::pin(self.decide_without_redis(check, deadline)).await,
            Err(Unruled::Overload) => {
                Outcome { verdict: Verdict::Overloaded, findings: Vec::new(), degraded: false }
            }
        }
    }

    async fn decide_in_redis(
        &self,
        check: &Arc<Check>,
        deadline: Instant,
    ) -> Result<Outcome, Unruled> {
        let mut degraded = self.ledger_is_away();
        loop {
            let (ruling, readings, now) = self.ask(check, deadline, degraded).await?;
            let verdict = match ruling.into_verdict() {
                Ok(verdict) => verdict,
                Err(Ruling::Failed(error)) => {
                    tracing::error!(
                        error,
                        tenant_id = check.tenant().0,
                        "the script could not decide a check"
                    );
                    return Err(Unruled::Outage);
                }
                Err(lack) => {
                    let supplying = Box::pin(self.supply(check, &lack, &readings, deadline));
                    match timeout_at(deadline.into(), supplying).await {
                        Ok(Ok(())) => {}
                        Ok(Err(Unseeded::LedgerAway)) => degraded = true,
                        Ok(Err(Unseeded::Failed)) | Err(_) => return Err(Unruled::Outage),
                    }
                    continue;
                }
            };
            let charged = verdict == Verdict::Admitted && !check.dry_run;
            let finding = |(claim, state): (&Claim, State)| match claim.leased {
                true => self.leases.finding(claim, state[0] == 1, now),
                false => claim.finding(state, now, charged),
            };
            return Ok(Outcome {
                verdict,
                findings: check.claims.iter().zip(readings).map(finding).collect(),
                degraded,
            });
        }
    }

    /// Fetches what the script lacked: the ledger's figures, or a `service` guard's tokens.
    async fn supply(
        &self,
        check: &Check,
        ruling: &Ruling,
        readings: &[State],
        deadline: Instant,
    ) -> Result<(), Unseeded> {
        let claims = check.claims.iter().zip(readings);
        if let (Ruling::Missing, Some(account)) = (ruling, check.account()) {
            let missing =
                claims.filter(|(claim, [.., token])| claim.say != Say::None && *token != 0);
            let quotas =
                missing.filter_map(|(claim, [.., token])| Some((claim.quota(account)?, *token)));
            return self.seed(quotas.collect()).await.map(drop);
        }
        for (claim, _) in
            claims.filter(|(claim, [had_tokens, ..])| claim.leased && *had_tokens == 0)
        {
            self.lease(claim, deadline).await.ok_or(Unseeded::Failed)?;
        }
        Ok(())
    }

    /// Has the script rule on the check once.
    pub(crate) async fn ask(
        &self,
        check: &Arc<Check>,
        deadline: Instant,
        degraded: bool,
    ) -> Result<(Ruling, Vec<State>, Time), Unruled> {
        let ticket = Arc::new(Ticket { check: check.clone(), given_up: false.into() });
        let queue = &self.queues[self.names.partition(check.tenant()) % self.queues.len()];
        let mut alone = false;
        loop {
            let (answer, mut answered) = oneshot::channel();
            if !queue.push(Waiting { ticket: ticket.clone(), deadline, degraded, alone, answer }) {
                return Err(Unruled::Overload);
            }
            let answer = timeout_at(deadline.into(), &mut answered)
                .await
                .map(Result::ok)
                .unwrap_or_else(|_| {
                    // Either the combiner's answer is in by now, or it will see that we have given up.
                    ticket.given_up.store(true, Ordering::SeqCst);
                    answered.close();
                    answered.try_recv().ok()
                });
            match answer {
                Some(Answer::Ruled { ruling, readings, now }) => {
                    return Ok((ruling, readings, now));
                }
                Some(Answer::AgainAlone) => alone = true,
                Some(Answer::Again) if Instant::now() < deadline => {}
                _ => return Err(Unruled::Outage),
            }
        }
    }

    pub fn count_refusal(&self, refusal: Refusal) {
        if self.room_for_plain.load(Ordering::Relaxed) {
            self.journal.write(self.ledger_is_away(), |contents| contents.add_refusals(refusal, 1));
        }
    }
}
