//! What a tenant has left. Reading it charges nothing.

use std::collections::BTreeMap;

use kontingent_billing::credits;
use kontingent_catalog::TenantScope;
use kontingent_counters::{Claim, ClaimResult, Part};
use kontingent_domain::{
    AllowanceOf, Counts, Duration, Feature, Mode, Money, Name, Per, Period, Rule, Time,
};
use kontingent_http::{Code, Problem};
use kontingent_ledger::{Account, Usage, totals::Scope};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    BudgetState, CreditState, Enforcer, claims,
    snapshot::{ActiveLimits, Tenant},
};

#[derive(Serialize, ToSchema)]
pub struct Quota {
    pub tenant: Name,
    pub plan: Option<Name>,
    /// Those of the plan, its add-ons and the tenant.
    pub features: BTreeMap<Name, Feature>,
    /// That of the key or the JWT.
    pub project: Option<Name>,
    pub limits: Vec<QuotaLimit>,
    pub budgets: Vec<BudgetState>,
    /// Null unless the plan is prepaid, or the tenant has had credit.
    pub credit: Option<CreditState>,
}

#[derive(Serialize, ToSchema)]
pub struct QuotaLimit {
    pub name: Name,
    pub counts: Counts,
    pub mode: Mode,
    /// With grants, and with what has rolled over.
    pub max: i64,
    /// With what open reservations hold.
    pub used: i64,
    pub remaining: i64,
    /// When all of it is back; null where time does not bring it back.
    pub resets_at: Option<Time>,
    #[serde(skip)]
    pub claim: Claim,
}

impl Quota {
    pub(crate) fn hide_shadow_limits(&mut self) {
        self.limits.retain(|limit| limit.mode != Mode::Shadow);
        self.budgets.retain(|budget| budget.mode != Mode::Shadow);
    }
}

impl QuotaLimit {
    pub(crate) fn new(claim: &Claim, claim_result: &ClaimResult, now: Time) -> Self {
        let (limit, remaining) = (&claim.counter.limit, claim_result.left.remaining);
        let (used, resets_at) = match limit.rule {
            Rule::Quota(quota) => {
                (claim_result.used, (quota.period != Period::Lifetime).then_some(claim.period.end))
            }
            rule => (
                rule.left([0; 3], now).remaining - remaining,
                claim_result.left.reset_ms.map(|ms| now + Duration(ms)),
            ),
        };
        let (name, max) = (claim.counter.name.clone(), claim_result.max);
        Self {
            name,
            counts: limit.counts,
            mode: limit.mode,
            max,
            used,
            remaining,
            resets_at,
            claim: claim.clone(),
        }
    }
}

impl Enforcer {
    /// Includes shadow limits. Includes limits per project, key or user only if a key, or that one, is
    /// given. A key's project is its own.
    pub async fn quota(&self, tenant: &TenantScope, scope: Scope) -> Result<Quota, Problem> {
        self.catch_up().await;
        let tenant =
            self.snapshot.read().tenants.get(&tenant.id).cloned().ok_or(Code::Unavailable)?;
        if scope.key.is_some_and(|key| self.snapshot.read().key_owner(key) != Some(tenant.id)) {
            return Err(Problem::invalid("key_id", "the tenant has no key of this id"));
        }
        let tenant = self.snapshot.read().counted_as(&tenant, scope.key).clone();
        let (has_project, has_key, has_user) =
            (scope.project.is_some(), scope.key.is_some(), scope.user.is_some());
        let is_named = |per: Per| match per {
            Per::Project => has_key || has_project,
            Per::Key => has_key,
            Per::User => has_key || has_user,
            _ => false,
        };
        self.read_scopes(&tenant, scope, is_named).await
    }

    /// Leaves out limits per operation, address or resource, which have no single state.
    pub(crate) async fn read_quota(&self, tenant: &Tenant, scope: Scope) -> Result<Quota, Problem> {
        self.read_scopes(tenant, scope, |per| matches!(per, Per::Project | Per::Key | Per::User))
            .await
    }

    async fn read_scopes(
        &self,
        tenant: &Tenant,
        Scope { project, key, user, .. }: Scope,
        is_wanted: impl Fn(Per) -> bool,
    ) -> Result<Quota, Problem> {
        let now = self.store.clock.now();
        let active = tenant.limits_at(now);
        let (project, project_name, items) = {
            let snapshot = self.snapshot.read();
            let project = if key.is_some() { snapshot.key_project(key) } else { project };
            let own = snapshot.projects.limits(project).iter().chain(snapshot.key_limits(key));
            (
                project,
                snapshot.projects.name(project).cloned(),
                claims::zero_items_for(active.counters.iter().chain(own)),
            )
        };
        let usage =
            Usage { account: Account { project, key, user, ..active.account() }, at: now, items };
        let check = self
            .read_only_check(usage, |counter| counter.limit.per.iter().copied().all(&is_wanted));
        let outcome = self.read_counters(&check).await.ok_or(Code::Unavailable)?;
        let results = || check.claims.iter().zip(&outcome.claim_results);
        let credit = results().find_map(|(claim, result)| CreditState::of(claim, result));
        let lost = self.credit_lost_today(tenant, &active, now).await;
        let counted = results().filter(|(claim, _)| matches!(claim.part, Part::Count));
        Ok(Quota {
            tenant: tenant.name.clone(),
            project: project_name,
            features: active
                .terms
                .offer
                .as_ref()
                .map(|offer| offer.features.clone())
                .unwrap_or_default(),
            plan: active.terms.version.as_ref().map(|version| version.plan.clone()),
            limits: counted.map(|(claim, result)| QuotaLimit::new(claim, result, now)).collect(),
            budgets: results()
                .filter_map(|(claim, result)| BudgetState::of(claim, result))
                .collect(),
            credit: credit.map(|credit| credit.plus(Money::ZERO - lost.unwrap_or_default())),
        })
    }

    /// A refund can go back to a credit that has ended. Until midnight that still pays for new usage,
    /// so checks count it, but it is not part of the balance. `None` if there can be none, or if the
    /// ledger cannot tell.
    async fn credit_lost_today(
        &self,
        tenant: &Tenant,
        active: &ActiveLimits,
        now: Time,
    ) -> Option<Money> {
        let allowance = &active.spending.credit.as_ref()?.allowance;
        let AllowanceOf::Credit { currency, today, .. } = allowance.of else { return None };
        let this_month = active.interval(Period::Month).start..active.interval(Period::Day).end;
        tenant.sources.credit.as_ref()?.ends.iter().find(|end| this_month.contains(end))?;
        let reading = async {
            self.counters.flush().await?;
            credits::standings(
                &mut *self.store.postgres.snapshot().await?,
                &[(tenant.id, currency, today)],
                now,
            )
            .await
        };
        Some(self.ledger.run(reading).await.ok()?.pop()??.lost_today)
    }
}
