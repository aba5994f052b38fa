//! A check, whichever route it came by, and the steps that decide it.

use std::{net::IpAddr, time::Instant};

use kontingent_counters::{Check, Claim, Outcome, Say, Verdict};
use kontingent_domain::{Duration, KeyId, Mode, Text, Time};
use kontingent_ledger::refusals::Refusal;

use crate::{
    Decision, Enforcer, Problem, RequestId, code::Code, jwt::Unverified, prepare::Prepared,
};

pub struct Ask<'a> {
    pub who: Who<'a>,
    pub what: What<'a>,
    pub user: Option<Text>,
    pub ip: Option<IpAddr>,
    pub resource: Option<Text>,
    pub idempotency_key: Option<Text>,
    pub reserve: Option<Duration>,
    pub dry_run: bool,
    pub challenge_passed: bool,
}

#[derive(Clone, Copy)]
pub enum Who<'a> {
    Nobody,
    Key(&'a [u8]),
    Jwt(&'a [u8]),
    /// From a backend that has authenticated the caller itself.
    Tenant(&'a str),
    /// From an operator, who knows a key by its id alone.
    KeyOf(&'a str, KeyId),
}

#[derive(Clone, Copy)]
pub enum What<'a> {
    Route {
        method: &'a str,
        target: &'a str,
        quantity: i64,
    },
    /// Operations by name, with their quantities.
    Items(&'a [(&'a str, i64)]),
}

impl Enforcer {
    /// A refusal is a decision. A problem is the caller's own mistake.
    pub async fn decide(&self, ask: Ask<'_>, request_id: RequestId) -> Result<Decision, Problem> {
        let began = Instant::now();
        let decision = match ask.who {
            Who::Jwt(jwt) => Box::pin(self.decide_by_jwt(jwt, ask, request_id)).await?,
            _ => self.decide_known(ask, request_id).await?,
        };
        self.metrics.count(&decision, began.elapsed());
        tracing::debug!(%request_id, code = decision.code.name(), tenant = decision.tenant.as_deref(), "decided");
        Ok(decision)
    }

    async fn decide_by_jwt(
        &self,
        jwt: &[u8],
        ask: Ask<'_>,
        request_id: RequestId,
    ) -> Result<Decision, Problem> {
        match self.verifier.verify(jwt, self.counters.deadline()).await {
            Ok(caller) => {
                let user = ask.user.or_else(|| caller.user.clone());
                self.decide_known(Ask { who: Who::Tenant(&caller.tenant), user, ..ask }, request_id)
                    .await
            }
            Err(unverified) => {
                let decision =
                    self.decide_known(Ask { who: Who::Nobody, ..ask }, request_id).await?;
                let cannot_tell =
                    unverified == Unverified::NoKeys && decision.code == Code::InvalidKey;
                Ok(if cannot_tell {
                    Decision::new(Code::Unavailable, request_id)
                } else {
                    decision
                })
            }
        }
    }

    async fn decide_known(&self, ask: Ask<'_>, request_id: RequestId) -> Result<Decision, Problem> {
        let now = self.catalog.clock.now();
        let (Prepared { mut decision, check }, is_watched) = {
            let snapshot = self.snapshot.read();
            (self.prepare(&snapshot, ask, now, request_id)?, snapshot.shared.has_quota_webhooks)
        };
        let Some(check) = check else {
            decision.degraded = self.counters.ledger_is_away();
            return Ok(decision);
        };
        let outcome = self.counters.decide(&check).await;
        if outcome.verdict == Verdict::Conflict {
            return Err(Problem::new(
                Code::IdempotencyConflict,
                "this idempotency key was admitted for a different check",
            ));
        }
        self.count_refusals(&check, &outcome, now);
        if is_watched && !check.dry_run {
            self.alerts.watch(&check, &outcome);
        }
        decision.conclude(&check, outcome);
        Ok(decision)
    }

    /// Each limit that refused the check; or, if none did, each shadow limit that would have.
    fn count_refusals(&self, check: &Check, outcome: &Outcome, now: Time) {
        let counts = |claim: &Claim| match outcome.verdict {
            _ if check.dry_run => false,
            Verdict::Refused => claim.say == Say::MayRefuse,
            Verdict::Admitted => {
                claim.say == Say::Advises && claim.counter.limit.mode == Mode::Shadow
            }
            _ => false,
        };
        let mut last = None;
        for (claim, finding) in check.claims.iter().zip(&outcome.findings) {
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
