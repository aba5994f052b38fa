//! What a tenant has left. Reading it charges nothing.

use std::sync::Arc;

use kontingent_catalog::TenantScope;
use kontingent_counters::{Check, Claim, ClaimResult, Enforcement, Verdict};
use kontingent_domain::{Counts, Duration, KeyId, Mode, Name, Per, Period, Rule, Text, Time};
use kontingent_http::{Code, Problem};
use kontingent_ledger::{Account, Entry, Usage};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{Enforcer, claims, snapshot::Tenant};

#[derive(Serialize, ToSchema)]
pub struct Quota {
    pub tenant: Name,
    pub plan: Option<Name>,
    pub limits: Vec<QuotaLimit>,
}

#[derive(Serialize, ToSchema)]
pub struct QuotaLimit {
    pub name: Name,
    pub counts: Counts,
    pub mode: Mode,
    /// With grants.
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
    pub fn hide_shadow_limits(&mut self) {
        self.limits.retain(|limit| limit.mode != Mode::Shadow);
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
        let (name, max) = (claim.counter.name.clone(), limit.rule.allowance().0);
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
    /// Includes shadow limits. Includes limits per key or per user only if a key or a user is
    /// given.
    pub async fn quota(
        &self,
        scope: &TenantScope,
        key: Option<KeyId>,
        user: Option<Text>,
    ) -> Result<Quota, Problem> {
        self.catch_up().await;
        let tenant =
            self.snapshot.read().tenants.get(&scope.id).cloned().ok_or(Code::Unavailable)?;
        if key.is_some_and(|key| self.snapshot.read().key_owner(key) != Some(tenant.id)) {
            return Err(Problem::invalid("key_id", "the tenant has no key of this id"));
        }
        let is_named = |per: &Per| key.is_some() || *per == Per::User && user.is_some();
        let mut quota = self.read_quota(&tenant, key, user.clone()).await?;
        quota.limits.retain(|limit| limit.claim.counter.limit.per.iter().all(is_named));
        Ok(quota)
    }

    /// Leaves out limits per operation, address or resource, which have no single state.
    pub(crate) async fn read_quota(
        &self,
        tenant: &Tenant,
        key: Option<KeyId>,
        user: Option<Text>,
    ) -> Result<Quota, Problem> {
        let now = self.store.clock.now();
        let active = tenant.limits_at(now);
        let items = claims::zero_items_for(
            active.counters.iter().chain(self.snapshot.read().key_limits(key)),
        );
        let has_one_state = |claim: &Claim| {
            claim.counter.limit.per.iter().all(|per| matches!(per, Per::Key | Per::User))
        };
        let check = self.read_only_check(
            Usage { account: Account { key, user, ..active.account() }, at: now, items },
            has_one_state,
        );
        let outcome = self.counters.decide(&check).await;
        if outcome.verdict != Verdict::Admitted {
            return Err(Code::Unavailable.into());
        }
        Ok(Quota {
            tenant: tenant.name.clone(),
            plan: active.terms.version.as_ref().map(|version| version.plan.clone()),
            limits: check
                .claims
                .iter()
                .zip(&outcome.claim_results)
                .map(|(claim, claim_result)| QuotaLimit::new(claim, claim_result, now))
                .collect(),
        })
    }

    /// A dry run for an amount of zero, which reads the counters that this usage touches and that
    /// `is_wanted` picks.
    pub(crate) fn read_only_check(
        &self,
        usage: Usage,
        is_wanted: impl Fn(&Claim) -> bool,
    ) -> Arc<Check> {
        let claims =
            claims::of_usage(&self.snapshot.read(), &usage, self.store.clock.now()).into_iter();
        let claims = claims
            .filter(|claim| claim.enforcement != Enforcement::CountOnly && is_wanted(claim))
            .map(|claim| Claim { n: 0, ..claim });
        Arc::new(Check {
            claims: claims.collect(),
            entry: Some(Entry::Checked(usage)),
            dry_run: true,
            ..Check::default()
        })
    }
}
