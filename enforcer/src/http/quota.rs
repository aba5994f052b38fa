//! `GET /v1/quota`: a tenant reads what it has left, with its own credential.

use std::sync::Arc;

use axum::{
    Json,
    extract::Request,
    http::{
        HeaderMap, StatusCode,
        header::{
            ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
            CACHE_CONTROL, RETRY_AFTER,
        },
    },
    response::{IntoResponse, Response},
};
use kontingent_domain::{
    Duration, Gateway, Rule, Status, Time,
    rule::{Rate, TokenBucket},
};
use kontingent_http::{Code, Problem};
use kontingent_ledger::totals::Scope;

use super::{cors::AllowedOrigin, extract::State, forwarded::credential};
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
pub(super) async fn quota(enforcer: State, request: Request) -> Response {
    let origin = AllowedOrigin::of(request.headers(), &enforcer.snapshot.read().globals.gateway);
    let mut response = read(&enforcer, request).await.into_response();
    origin.iter().for_each(|origin| origin.allow_reading(response.headers_mut()));
    response
}

/// Lets a page of one of the catalog's origins send its credential in any header.
pub(super) async fn preflight(enforcer: State, asked: HeaderMap) -> (StatusCode, HeaderMap) {
    let mut answer = HeaderMap::new();
    if let Some(origin) = AllowedOrigin::of(&asked, &enforcer.snapshot.read().globals.gateway) {
        origin.allow_reading(&mut answer);
        let wanted = asked.get(ACCESS_CONTROL_REQUEST_HEADERS).cloned();
        answer.extend(wanted.map(|names| (ACCESS_CONTROL_ALLOW_HEADERS, names)));
        answer.insert(ACCESS_CONTROL_MAX_AGE, 600.into());
    }
    (StatusCode::NO_CONTENT, answer)
}

async fn read(enforcer: &Enforcer, request: Request) -> Result<Response, Problem> {
    let (tenant, scope) = authenticate(enforcer, request).await?;
    if tenant.status == Status::Suspended {
        return Err(Code::TenantSuspended.into());
    }
    if !may_read(&tenant, enforcer.store.clock.real()) {
        return Ok(([(RETRY_AFTER, "1")], Problem::from(Code::RateLimited)).into_response());
    }
    let mut quota = enforcer.read_quota(&tenant, scope).await?;
    quota.hide_shadow_limits();
    Ok(([(CACHE_CONTROL, "no-store")], Json(quota)).into_response())
}

/// Looks for a key or a JWT where the catalog's `key_from` says, and then in the default places.
async fn authenticate(enforcer: &Enforcer, request: Request) -> Result<(Arc<Tenant>, Scope), Code> {
    let (parts, _) = request.into_parts();
    let sources =
        [enforcer.snapshot.read().globals.gateway.key_from.clone(), Gateway::default().key_from]
            .concat();
    let secret =
        credential(&sources, &parts.headers, &parts.uri.to_string()).ok_or(Code::InvalidKey)?;
    if let Some((tenant, key)) =
        enforcer.snapshot.read().find_key(&secret, enforcer.store.clock.now())
    {
        return Ok((tenant.clone(), Scope { key: Some(key), ..Scope::default() }));
    } else if !jwt::looks_like_jwt(&secret) {
        return Err(Code::InvalidKey);
    }
    let identity =
        enforcer.jwt_verifier.verify(&secret, enforcer.counters.deadline()).await.map_err(
            |unverified| match unverified {
                jwt::Unverified::NoKeys => Code::Unavailable,
                _ => Code::InvalidKey,
            },
        )?;
    let snapshot = enforcer.snapshot.read();
    let tenant = snapshot.tenant_named(&identity.tenant).ok_or(Code::InvalidKey)?;
    let project = snapshot.projects.named(tenant.id, identity.project.as_deref())?;
    Ok((tenant.clone(), Scope { project, user: identity.user.clone(), ..Scope::default() }))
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
