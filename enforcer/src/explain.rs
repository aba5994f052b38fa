//! Answers for people, which charge nothing.

use std::sync::Arc;

use kontingent_catalog::{Actor, Permission, TenantScope};
use kontingent_counters::{Claim, Finding, Say};
use kontingent_domain::{Counter, Name, Route, Rule, TenantId};

use crate::{Ask, Code, Decision, Enforcer, Problem, RequestId, claims::Claims, decide::Prepared};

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
            .view(self.catalog.clock.now())
            .terms;
        let sold = snapshot
            .shared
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
        ask: Ask<'_>,
    ) -> Result<(Decision, Vec<(Claim, Finding)>), Problem> {
        actor.require(Permission::Read)?;
        self.catch_up().await;
        let (ask, now) = (Ask { dry_run: true, ..ask }, self.catalog.clock.now());
        let Prepared { mut decision, check } =
            self.prepare(&self.snapshot.read(), ask, now, RequestId::random())?;
        let Some(check) = check else { return Ok((decision, Vec::new())) };
        let outcome = self.counters.decide(&check).await;
        let findings = check.claims.iter().cloned().zip(outcome.findings.clone());
        decision.conclude(&check, outcome);
        Ok((decision, findings.filter(|(claim, _)| claim.say != Say::None).collect()))
    }

    /// Of each of these tenants' visible quotas that count the tenant as a whole.
    pub async fn levels(&self, actor: &Actor, tenants: &[TenantId]) -> Result<Vec<Level>, Problem> {
        actor.require(Permission::Read)?;
        let (now, mut levels) = (self.catalog.clock.now(), Vec::new());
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
                        say: Say::Advises,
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
            for (level, figure) in
                levels[first..].iter_mut().zip(self.counters.figures(&quotas).await?.figures)
            {
                level.used = figure.used();
            }
        }
        Ok(levels)
    }
}
