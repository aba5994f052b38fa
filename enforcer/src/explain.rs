//! Questions that the console and the portal ask the enforcer. None of them charges anything.

use std::sync::Arc;

use kontingent_catalog::TenantScope;
use kontingent_counters::{Claim, ClaimResult, Claims, Enforcement};
use kontingent_domain::{Counter, Name, Route, Rule, TenantId};
use kontingent_http::{Code, Problem, RequestId};
use kontingent_identity::{Actor, Permission};

use crate::{CheckRequest, Decision, Enforcer, prepare::Prepared};

/// How much of a quota is used, according to the ledger.
#[derive(Debug)]
pub struct QuotaLevel {
    pub tenant: Name,
    pub counter: Arc<Counter>,
    pub used: i64,
    pub max: i64,
}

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

    /// Decides a check as a dry run, and returns each limit's result too, including shadow limits.
    pub async fn explain(
        &self,
        actor: &Actor,
        request: CheckRequest<'_>,
    ) -> Result<(Decision, Vec<(Claim, ClaimResult)>), Problem> {
        actor.require(Permission::Read)?;
        self.catch_up().await;
        let (request, now) = (CheckRequest { dry_run: true, ..request }, self.store.clock.now());
        let Prepared { mut decision, check } =
            self.prepare(&self.snapshot.read(), request, now, RequestId::random())?;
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

    /// The levels of these tenants' quotas, except shadow quotas and those with a `per`.
    pub async fn quota_levels(
        &self,
        actor: &Actor,
        tenants: &[TenantId],
    ) -> Result<Vec<QuotaLevel>, Problem> {
        actor.require(Permission::Read)?;
        let (now, mut levels) = (self.store.clock.now(), Vec::new());
        for batch in tenants.chunks(500) {
            let (first, mut quotas) = (levels.len(), Vec::new());
            for tenant in
                batch.iter().filter_map(|id| self.snapshot.read().tenants.get(id).cloned())
            {
                let active = tenant.limits_at(now);
                for counter in active
                    .counters
                    .iter()
                    .filter(|counter| counter.is_visible() && counter.limit.per.is_empty())
                {
                    let Rule::Quota(quota) = counter.limit.rule else { continue };
                    let (operation, period) = (Claims::NO_OPERATION, active.period(counter));
                    let claim = Claim {
                        counter: counter.clone(),
                        scope: 0,
                        operation,
                        period,
                        n: 0,
                        enforcement: Enforcement::Advisory,
                        leased: false,
                    };
                    quotas.extend(claim.quota(&active.account()));
                    levels.push(QuotaLevel {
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
