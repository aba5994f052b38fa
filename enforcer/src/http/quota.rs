//! `GET /v1/quota`: a tenant reads what it has left, with its own credential.

use std::sync::Arc;

use axum::{
    Json,
    extract::Request,
    http::header::{CACHE_CONTROL, RETRY_AFTER},
    response::{IntoResponse, Response},
};
use kontingent_domain::{
    Duration, Gateway, KeyId, Rule, Status, Text, Time,
    rule::{Rate, TokenBucket},
};
use kontingent_http::{Code, Problem};

use super::{extract::State, forwarded::credential};
use crate::{Enforcer, Quota, jwt, snapshot::Tenant};

/// The rate limit on this route, for each tenant at each enforcer. It ignores the test clock.
const READS_PER_SECOND: i64 = 10;
const READ_BURST: i64 = 300;

/// What is left
///
/// For a tenant, with its own API key and no token. Charges nothing. Limits per operation, address
/// or resource are left out, since they have no single state.
#[utoipa::path(get, path = "/v1/quota", operation_id = "get_own_quota", tag = "Quota", security(("api_key" = [])),
    responses((status = 200, body = Quota), (status = "default", body = Problem, content_type = "application/problem+json")))]
pub(super) async fn quota(enforcer: State, request: Request) -> Result<Response, Problem> {
    let (tenant, key, user) = authenticate(&enforcer, request).await.ok_or(Code::InvalidKey)?;
    if tenant.status == Status::Suspended {
        return Err(Code::TenantSuspended.into());
    }
    if !may_read(&tenant, enforcer.store.clock.real()) {
        return Ok(([(RETRY_AFTER, "1")], Problem::from(Code::RateLimited)).into_response());
    }
    let mut quota = enforcer.read_quota(&tenant, key, user).await?;
    quota.hide_shadow_limits();
    Ok(([(CACHE_CONTROL, "no-store")], Json(quota)).into_response())
}

/// Looks for a key or a JWT where the catalog's `key_from` says, and then in the default places.
async fn authenticate(
    enforcer: &Enforcer,
    request: Request,
) -> Option<(Arc<Tenant>, Option<KeyId>, Option<Text>)> {
    let (parts, _) = request.into_parts();
    let sources =
        [enforcer.snapshot.read().globals.gateway.key_from.clone(), Gateway::default().key_from]
            .concat();
    let secret = credential(&sources, &parts.headers, &parts.uri.to_string())?;
    if let Some((tenant, key)) =
        enforcer.snapshot.read().find_key(&secret, enforcer.store.clock.now())
    {
        return Some((tenant.clone(), Some(key), None));
    }
    jwt::looks_like_jwt(&secret).then_some(())?;
    let identity =
        enforcer.jwt_verifier.verify(&secret, enforcer.counters.deadline()).await.ok()?;
    Some((
        enforcer.snapshot.read().tenant_named(&identity.tenant)?.clone(),
        None,
        identity.user.clone(),
    ))
}

fn may_read(tenant: &Tenant, now: Time) -> bool {
    let bucket = Rule::TokenBucket(TokenBucket {
        rate: Rate::new(READS_PER_SECOND, Duration::SECOND),
        burst: READ_BURST,
    });
    let mut state = tenant.quota_reads.lock();
    let fits = bucket.fit(*state, now, 1).is_yes();
    *state = bucket.charge(*state, now, 1);
    fits
}
