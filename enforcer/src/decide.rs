//! Deciding a check: verify any JWT, prepare the check from the snapshot, and ask the counters.

use kontingent_domain::quote;
use std::time::Instant;

use kontingent_counters::Verdict;
use kontingent_http::{Code, Problem, RequestId};

use crate::{Caller, CheckRequest, Decision, Enforcer, jwt::Unverified, prepare::Prepared};

impl Enforcer {
    /// A refusal is an `Ok` decision. An error means that the request itself was wrong.
    pub async fn decide(
        &self,
        request: CheckRequest<'_>,
        request_id: RequestId,
    ) -> Result<Decision, Problem> {
        let began = Instant::now();
        let decision = match request.caller {
            Caller::Jwt(jwt) => Box::pin(self.decide_by_jwt(jwt, request, request_id)).await?,
            _ => self.decide_from_snapshot(request, request_id).await?,
        };
        self.metrics.count_decision(&decision, began.elapsed());
        tracing::debug!(%request_id, code = decision.code.name(), tenant = decision.tenant.as_deref(), "decided");
        Ok(decision)
    }

    /// A caller whose JWT does not verify has no tenant, so guards count the attempt.
    async fn decide_by_jwt(
        &self,
        jwt: &[u8],
        request: CheckRequest<'_>,
        request_id: RequestId,
    ) -> Result<Decision, Problem> {
        match self.jwt_verifier.verify(jwt, self.counters.deadline()).await {
            Ok(identity) => {
                if tracing::enabled!(tracing::Level::DEBUG)
                    && self.snapshot.read().tenant_named(&identity.tenant).is_none()
                {
                    tracing::debug!(%request_id, "the JWT names the unknown tenant {}", quote(&identity.tenant));
                }
                let user = request.user.or_else(|| identity.user.clone());
                self.decide_from_snapshot(
                    CheckRequest {
                        caller: Caller::Tenant(&identity.tenant),
                        project: identity.project.as_deref(),
                        user,
                        ..request
                    },
                    request_id,
                )
                .await
            }
            Err(unverified) => {
                tracing::debug!(%request_id, "the JWT {unverified}");
                let decision = self.decide_from_snapshot(request, request_id).await?;
                let may_be_valid =
                    unverified == Unverified::NoKeys && decision.code == Code::InvalidKey;
                Ok(if may_be_valid {
                    Decision::new(Code::Unavailable, request_id)
                } else {
                    decision
                })
            }
        }
    }

    /// Decides for a caller whom the snapshot alone can identify.
    async fn decide_from_snapshot(
        &self,
        request: CheckRequest<'_>,
        request_id: RequestId,
    ) -> Result<Decision, Problem> {
        let (now, requested, proof) = (self.store.clock.now(), request.requested, request.proof);
        let (Prepared { mut decision, check, outcome_rules }, wants_alerts) = {
            let snapshot = self.snapshot.read();
            (
                self.prepare(&snapshot, request, now, request_id)?,
                snapshot.globals.has_alert_webhooks,
            )
        };
        let Some(check) = check else {
            decision.degraded = self.counters.ledger_is_down();
            return Ok(decision);
        };
        self.count_arrival(&check);
        let deadline = Instant::now() + self.counters.deadline();
        let (check, outcome) = match proof {
            Some(proof) => {
                Box::pin(self.decide_with_proof(check, requested, proof, deadline)).await
            }
            None => {
                let outcome = self.decide_by(&check, deadline).await;
                (check, outcome)
            }
        };
        if outcome.verdict == Verdict::Conflict {
            return Err(Problem::new(
                Code::IdempotencyConflict,
                "this idempotency key was admitted for a different check",
            ));
        }
        if !decision.is_test {
            self.count_refusals(&check, &outcome, now);
        }
        if wants_alerts && !check.dry_run && !decision.is_test {
            self.alerts.watch(&check, &outcome);
        }
        decision.conclude(&check, &outcome);
        if decision.code == Code::ChallengeRequired {
            decision.challenge = self.challenge(&check, requested, &outcome, now);
        }
        self.receipt_signer.add_receipt(&mut decision, &check, &outcome.verdict, outcome_rules);
        Ok(decision)
    }
}
