//! Questions that the console and the portal ask the enforcer. None of them charges anything.

use std::{sync::Arc, time::Duration};

use kontingent_catalog::TenantScope;
use kontingent_counters::{Claim, ClaimResult, Enforcement};
use kontingent_domain::{Name, Route};
use kontingent_http::{Code, Problem, RequestId};
use kontingent_identity::{Actor, Permission};

use crate::{CheckRequest, Decision, Enforcer, Identity, Unverified, prepare::Prepared};

pub struct SoldOperation {
    pub name: Name,
    pub routes: Vec<Route>,
    /// On the tenant's plan version.
    pub cost: i64,
}

impl Enforcer {
    /// The operations that a tenant can ask for now.
    pub async fn operations_sold_to(
        &self,
        tenant: &TenantScope,
    ) -> Result<Vec<SoldOperation>, Problem> {
        self.catch_up().await;
        let snapshot = self.snapshot.read();
        let terms = &snapshot
            .tenants
            .get(&tenant.id)
            .ok_or(Code::Unavailable)?
            .limits_at(self.store.clock.now())
            .terms;
        let sold = snapshot
            .globals
            .operations
            .iter()
            .filter(|operation| !operation.public && terms.allows(operation));
        Ok(sold
            .map(|operation| SoldOperation {
                name: operation.name.clone(),
                routes: operation.routes.clone(),
                cost: terms.cost(operation),
            })
            .collect())
    }

    /// Whom a JWT stands for, or why it is not accepted.
    pub async fn explain_jwt(&self, jwt: &str) -> Result<Arc<Identity>, Unverified> {
        self.catch_up().await;
        self.jwt_verifier.verify(jwt.as_bytes(), Duration::from_secs(5)).await
    }

    /// Decides a check as a dry run, and returns each limit's result too, including shadow limits.
    pub async fn explain(
        &self,
        actor: &Actor,
        request: CheckRequest<'_>,
    ) -> Result<(Decision, Vec<(Claim, ClaimResult)>), Problem> {
        actor.require(Permission::Read)?;
        self.catch_up().await;
        let (request, now) = (CheckRequest { dry_run: true, ..request }, self.store.clock.now());
        let Prepared { mut decision, check, .. } =
            self.prepare(&self.snapshot.read(), request, now, RequestId::random())?;
        let Some(check) = check else { return Ok((decision, Vec::new())) };
        let outcome = self.counters.decide(&check).await;
        let claim_results = check.claims.iter().cloned().zip(outcome.claim_results.clone());
        decision.conclude(&check, &outcome);
        Ok((
            decision,
            claim_results
                .filter(|(claim, _)| claim.enforcement != Enforcement::CountOnly && claim.decides())
                .collect(),
        ))
    }
}
