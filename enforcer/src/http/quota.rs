use std::sync::Arc;

use axum::{
    Json,
    extract::Request,
    http::header::{CACHE_CONTROL, RETRY_AFTER},
    response::{IntoResponse, Response},
};
use kontingent_counters::{Check, Claim, Finding, Say, Verdict};
use kontingent_domain::{
    Counts, Duration, Gateway, Mode, Name, Per, Period, Rule, Status, Time,
    rule::{Rate, TokenBucket},
};
use kontingent_ledger::{Account, Entry, Usage};
use serde::Serialize;
use utoipa::ToSchema;

use super::{State, forwarded::credential};
use crate::{Enforcer, Problem, claims, code::Code, jwt, snapshot::Tenant};

/// For each tenant at each enforcer, in real time.
const READS_A_SECOND: i64 = 10;
const READS_AT_ONCE: i64 = 300;

#[derive(Serialize, ToSchema)]
struct Quota {
    #[schema(value_type = String)]
    tenant: Name,
    #[schema(value_type = Option<String>)]
    plan: Option<Name>,
    limits: Vec<QuotaLimit>,
}

#[derive(Serialize, ToSchema)]
struct QuotaLimit {
    #[schema(value_type = String)]
    name: Name,
    counts: Counts,
    mode: Mode,
    max: i64,
    /// With what open reservations hold.
    used: i64,
    remaining: i64,
    /// When all of it is back; null where time does not bring it back.
    #[schema(value_type = Option<String>, format = DateTime)]
    resets_at: Option<Time>,
}

impl QuotaLimit {
    fn new(claim: &Claim, finding: &Finding, now: Time) -> Self {
        let (limit, remaining) = (&claim.counter.limit, finding.left.remaining);
        let max = limit.rule.allowance().0;
        let (used, resets_at) = match limit.rule {
            Rule::Quota(quota) => {
                (finding.used, (quota.period != Period::Lifetime).then_some(claim.period.end))
            }
            rule => (
                rule.left([0; 3], now).remaining - remaining,
                finding.left.reset_ms.map(|ms| now + Duration(ms)),
            ),
        };
        Self {
            name: claim.counter.name.clone(),
            counts: limit.counts,
            mode: limit.mode,
            max,
            used,
            remaining,
            resets_at,
        }
    }
}

/// What is left
///
/// For a tenant, with its own API key and no token. Charges nothing. Limits per operation, address
/// or resource are left out, since they have no single state.
#[utoipa::path(get, path = "/v1/quota", tag = "Tenants", security(("api_key" = [])),
    responses((status = 200, body = Quota), (status = "default", body = Problem, content_type = "application/problem+json")))]
pub(super) async fn quota(enforcer: State, request: Request) -> Result<Response, Problem> {
    let (tenant, account) = caller(&enforcer, request).await.ok_or(Code::InvalidKey)?;
    if tenant.status == Status::Suspended {
        return Err(Code::TenantSuspended.into());
    }
    if !may_read(&tenant, enforcer.catalog.clock.real()) {
        return Ok(([(RETRY_AFTER, "1")], Problem::from(Code::RateLimited)).into_response());
    }
    let check = Arc::new(reading(&enforcer, &tenant, account));
    let outcome = enforcer.counters.decide(&check).await;
    if outcome.verdict != Verdict::Admitted {
        return Err(Code::Unavailable.into());
    }
    let now = enforcer.catalog.clock.now();
    let quota = Quota {
        tenant: tenant.name.clone(),
        plan: tenant.current.terms.version.as_ref().map(|version| version.plan.clone()),
        limits: check
            .claims
            .iter()
            .zip(&outcome.findings)
            .map(|(claim, finding)| QuotaLimit::new(claim, finding, now))
            .collect(),
    };
    Ok(([(CACHE_CONTROL, "no-store")], Json(quota)).into_response())
}

async fn caller(enforcer: &Enforcer, request: Request) -> Option<(Arc<Tenant>, Account)> {
    let (parts, _) = request.into_parts();
    let sources =
        [enforcer.snapshot.read().shared.gateway.key_from.clone(), Gateway::default().key_from]
            .concat();
    let secret = credential(&sources, &parts.headers, &parts.uri.to_string())?;
    let key = enforcer.snapshot.read().key(&secret);
    if key.is_none() && jwt::looks_like_one(&secret) {
        let caller = enforcer.verifier.verify(&secret, enforcer.counters.deadline()).await.ok()?;
        let tenant = enforcer.snapshot.read().tenant_named(&caller.tenant)?.clone();
        return Some((tenant.clone(), Account { user: caller.user.clone(), ..tenant.account() }));
    }
    let tenant = enforcer.snapshot.read().tenants.get(&key?.tenant)?.clone();
    Some((tenant.clone(), Account { key: Some(key?.id), ..tenant.account() }))
}

fn may_read(tenant: &Tenant, now: Time) -> bool {
    let bucket = Rule::TokenBucket(TokenBucket {
        rate: Rate::new(READS_A_SECOND, Duration::SECOND),
        burst: READS_AT_ONCE,
    });
    let mut state = tenant.quota_reads.lock();
    let fits = bucket.fit(*state, now, 1).is_yes();
    *state = bucket.charge(*state, now, 1);
    fits
}

/// A check that touches each limit which the caller may see, and asks for nothing.
fn reading(enforcer: &Enforcer, tenant: &Tenant, account: Account) -> Check {
    let snapshot = enforcer.snapshot.read();
    let items = claims::touching(
        tenant.current.terms.counters.iter().chain(snapshot.key_limits(account.key)),
    );
    let usage = Usage { account, at: enforcer.catalog.clock.now(), items };
    let has_one_state = |claim: &Claim| {
        claim.counter.limit.per.iter().all(|per| matches!(per, Per::Key | Per::User))
    };
    let claims = claims::of_usage(&snapshot, &usage).into_iter();
    let shown = claims.filter(|claim| {
        claim.say != Say::None && claim.counter.is_visible() && has_one_state(claim)
    });
    let claims = shown.map(|claim| Claim { n: 0, ..claim }).collect();
    Check { entry: Some(Entry::Checked(usage)), claims, dry_run: true, ..Check::default() }
}
