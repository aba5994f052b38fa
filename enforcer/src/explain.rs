//! Answers for people, which charge nothing.

use std::sync::Arc;

use kontingent_catalog::TenantScope;
use kontingent_counters::{Claim, ClaimResult, Claims, Enforcement};
use kontingent_domain::{Counter, Name, Route, Rule, TenantId};
use kontingent_http::{Code, Problem, RequestId};
use kontingent_identity::{Actor, Permission};

use crate::{CheckRequest, Decision, Enforcer, decide::Prepared};

/// How much of a quota is used, by the ledger.
#[derive(Debug)]
pub struct Level {
    pub tenant: Name,
    pub counter: Arc<Counter>,
    pub used: i64,
    pub max: i64,
}

impl Enforcer {
    /// The operations that a tenant can ask for now, with their routes and their costs.
    pub async fn sold_to(
        &self,
        tenant: &TenantScope,
    ) -> Result<Vec<(Name, Vec<Route>, i64)>, Problem> {
        self.catch_up().await;
        let snapshot = self.snapshot.read();
        let terms = &snapshot
            .tenants
            .get(&tenant.id)
            .ok_or(Code::Unavailable)?
            .view(self.store.clock.now())
            .terms;
        let sold = snapshot
            .globals
            .operations
            .iter()
            .filter(|operation| !operation.public && terms.allows(operation));
        Ok(sold
            .map(|operation| {
                (operation.name.clone(), operation.routes.clone(), terms.cost(operation))
            })
            .collect())
    }

    /// The decision as a dry run, with what each limit found, shadow limits too.
    pub async fn explain(
        &self,
        actor: &Actor,
        ask: CheckRequest<'_>,
    ) -> Result<(Decision, Vec<(Claim, ClaimResult)>), Problem> {
        actor.require(Permission::Read)?;
        self.catch_up().await;
        let (ask, now) = (CheckRequest { dry_run: true, ..ask }, self.store.clock.now());
        let Prepared { mut decision, check } =
            self.prepare(&self.snapshot.read(), ask, now, RequestId::random())?;
        let Some(check) = check else { return Ok((decision, Vec::new())) };
        let outcome = self.counters.decide(&check).await;
        let claim_results = check.claims.iter().cloned().zip(outcome.claim_results.clone());
        decision.conclude(&check, outcome);
        Ok((
            decision,
            claim_results
                .filter(|(claim, _)| claim.enforcement != Enforcement::CountOnly)
                .collect(),
        ))
    }

    /// Of each of these tenants' visible quotas that count the tenant as a whole.
    pub async fn levels(&self, actor: &Actor, tenants: &[TenantId]) -> Result<Vec<Level>, Problem> {
        actor.require(Permission::Read)?;
        let (now, mut levels) = (self.store.clock.now(), Vec::new());
        for some in tenants.chunks(500) {
            let (first, mut quotas) = (levels.len(), Vec::new());
            for tenant in some.iter().filter_map(|id| self.snapshot.read().tenants.get(id).cloned())
            {
                let view = tenant.view(now);
                for counter in view
                    .counters
                    .iter()
                    .filter(|counter| counter.is_visible() && counter.limit.per.is_empty())
                {
                    let Rule::Quota(quota) = counter.limit.rule else { continue };
                    let (operation, period) = (Claims::NO_OPERATION, view.period(counter));
                    let claim = Claim {
                        counter: counter.clone(),
                        scope: 0,
                        operation,
                        period,
                        n: 0,
                        enforcement: Enforcement::Advisory,
                        leased: false,
                    };
                    quotas.extend(claim.quota(&view.account()));
                    levels.push(Level {
                        tenant: tenant.name.clone(),
                        counter: claim.counter,
                        used: 0,
                        max: quota.max,
                    });
                }
            }
            for (level, total) in
                levels[first..].iter_mut().zip(self.counters.ledger_totals(&quotas).await?.totals)
            {
                level.used = total.used();
            }
        }
        Ok(levels)
    }
}
