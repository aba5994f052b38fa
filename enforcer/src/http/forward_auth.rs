//! The routes that a gateway asks before it passes a request on.

use std::{fmt::Write, sync::Once, time::Duration};

use axum::{
    body::Bytes,
    extract::Request,
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use kontingent_http::{Problem, RequestId};
use kontingent_identity::Permission;

use super::{
    cors::AllowedOrigin,
    extract::{State, authorize},
    forwarded::Forwarded,
};
use crate::{Decision, Enforcer, headers, jwt};

const fn name(name: &'static str) -> HeaderName {
    HeaderName::from_static(name)
}

/// Decide a request for Caddy, Traefik or a gateway like them
///
/// Reads the credential as the catalog's `key_from` says, and answers with the decision's own status.
#[utoipa::path(get, path = "/v1/forward-auth", tag = "Deciding", security(("gateway_token" = [])),
    params(("X-Forwarded-Method" = String, Header), ("X-Forwarded-Uri" = String, Header), ("X-Forwarded-For" = Option<String>, Header),
        ("X-Forwarded-Host" = Option<String>, Header)),
    responses(
        (status = 200, description = "Admitted, after any shaping delay", headers(
            ("Kontingent-Tenant" = String), ("Kontingent-Plan" = String), ("Kontingent-Project" = String),
            ("Kontingent-Key-Id" = String), ("Kontingent-Operation" = String), ("Kontingent-Test" = String),
            ("Kontingent-Request-Id" = String), ("Kontingent-Reservation" = String),
            ("Kontingent-Receipt" = String), ("Kontingent-Report-Unless" = String),
            ("RateLimit" = String), ("RateLimit-Policy" = String))),
        (status = "default", description = "Refused", body = Problem, content_type = "application/problem+json",
            headers(("Retry-After" = i64), ("RateLimit" = String), ("RateLimit-Policy" = String)))))]
pub(super) async fn forward_auth(enforcer: State, request: Request) -> Response {
    forward(&enforcer, request.into_parts().0.headers).await
}

/// The answer to a gateway that has asked with these headers.
pub async fn forward(enforcer: &Enforcer, headers: HeaderMap) -> Response {
    answer(enforcer, headers, Problem::into_response).await
}

/// Decide a request for nginx
///
/// nginx turns any status but 2xx, 401 and 403 into a 500, and closes a connection on which it is
/// sent a body. So a refusal is a 401 or 403 without one, and carries the real answer in headers.
#[utoipa::path(get, path = "/v1/forward-auth/nginx", operation_id = "forward_auth_for_nginx", tag = "Deciding", security(("gateway_token" = [])),
    params(("X-Forwarded-Method" = String, Header), ("X-Forwarded-Uri" = String, Header), ("X-Forwarded-For" = Option<String>, Header),
        ("X-Forwarded-Host" = Option<String>, Header)),
    responses(
        (status = 200, description = "Admitted, with the same headers as `/v1/forward-auth`"),
        (status = "4XX", description = "Refused", headers(("Kontingent-Status" = i64), ("Kontingent-Problem" = String)))))]
pub(super) async fn for_nginx(enforcer: State, request: Request) -> Response {
    answer(&enforcer, request.into_parts().0.headers, refuse_for_nginx).await
}

pub(super) fn refuse_for_nginx(problem: Problem) -> Response {
    let status = problem.code.status();
    let mut response = if status == 401 { StatusCode::UNAUTHORIZED } else { StatusCode::FORBIDDEN }
        .into_response();
    let headers = response.headers_mut();
    headers.insert(const { name("kontingent-status") }, status.into());
    set_if_valid(headers, const { name("kontingent-problem") }, Some(problem.to_json()));
    set_if_valid(headers, header::WWW_AUTHENTICATE, (status == 401).then(|| "Bearer".into()));
    response
}

pub(super) async fn answer(
    enforcer: &Enforcer,
    mut headers: HeaderMap,
    refuse: fn(Problem) -> Response,
) -> Response {
    let (origin, read) = read(enforcer, &headers);
    let refuse = |problem| {
        let mut response = refuse(problem);
        origin.iter().for_each(|origin| origin.allow_reading(response.headers_mut()));
        response
    };
    let decided = match read {
        Ok((mut forwarded, is_jwt)) => {
            enforcer.decide(forwarded.take_request(is_jwt), RequestId::random()).await
        }
        Err(problem) => Err(problem),
    };
    let decision = match decided {
        Ok(decision) => decision,
        Err(problem) => return refuse(problem),
    };
    let mut response = if decision.is_allowed() {
        if decision.delay_ms > 0 {
            tokio::time::sleep(Duration::from_millis(decision.delay_ms.unsigned_abs())).await;
        }
        // Reusing the request's header map saves an allocation.
        headers.clear();
        origin.iter().for_each(|origin| origin.expose_fields(&mut headers));
        let mut response = Response::default();
        *response.headers_mut() = headers;
        response
    } else {
        refuse(Problem::from(&decision))
    };
    add_decision_headers(&decision, response.headers_mut());
    response
}

/// The request comes with whether its credential is a JWT.
fn read<'a>(
    enforcer: &Enforcer,
    headers: &'a HeaderMap,
) -> (Option<AllowedOrigin>, Result<(Forwarded<'a>, bool), Problem>) {
    let (snapshot, now) = (enforcer.snapshot.read(), enforcer.store.clock.now());
    let origin = AllowedOrigin::of(headers, &snapshot.globals.gateway);
    let token = headers.get(const { name("kontingent-token") }).map(HeaderValue::as_bytes);
    let forwarded = authorize(&snapshot, token, Permission::Check, now)
        .inspect_err(|_| warn_once_of_bad_token())
        .and_then(|_| Forwarded::read(headers, &snapshot.globals.gateway, origin.is_some()));
    let with_kind = |forwarded: Forwarded<'a>| {
        let is_jwt = forwarded.credential.as_deref().is_some_and(|credential| {
            jwt::looks_like_jwt(credential) && snapshot.find_key(credential, now).is_none()
        });
        (forwarded, is_jwt)
    };
    (origin, forwarded.map(with_kind))
}

fn warn_once_of_bad_token() {
    static ONCE: Once = Once::new();
    let warning = "a gateway has asked without a working Kontingent-Token; its clients are refused";
    ONCE.call_once(|| tracing::warn!("{warning}"));
}

#[derive(PartialEq)]
enum Sent {
    /// For the upstream, which never sees a refused request.
    OnAdmission,
    Always,
}

/// A header's name, when it is sent, and what writes its value. An empty value is left out.
type DecisionHeader = (HeaderName, Sent, fn(&Decision, &mut String));

static DECISION_HEADERS: [DecisionHeader; 17] = [
    (name("kontingent-plan"), Sent::OnAdmission, |decision, value| value.extend(decision.plan())),
    (name("kontingent-project"), Sent::OnAdmission, |decision, value| {
        value.extend(decision.project.as_deref())
    }),
    (name("kontingent-tenant"), Sent::OnAdmission, |decision, value| {
        value.extend(decision.tenant.as_deref())
    }),
    (name("kontingent-key-id"), Sent::OnAdmission, |decision, value| {
        decision.key_id.iter().for_each(|id| _ = write!(value, "{id}"))
    }),
    (name("kontingent-test"), Sent::OnAdmission, |decision, value| {
        value.extend(decision.is_test.then_some("true"))
    }),
    (name("kontingent-operation"), Sent::OnAdmission, |decision, value| {
        value.extend(decision.operation.as_deref())
    }),
    (name("kontingent-reservation"), Sent::OnAdmission, |decision, value| {
        value.extend(decision.reservation.as_deref())
    }),
    (name("kontingent-receipt"), Sent::OnAdmission, |decision, value| {
        value.extend(decision.receipt.as_deref())
    }),
    (name("kontingent-report-unless"), Sent::OnAdmission, |decision, value| {
        for (index, statuses) in decision.report_unless.iter().enumerate() {
            _ = write!(value, "{}{statuses}", if index == 0 { "" } else { " " });
        }
    }),
    (name("kontingent-request-id"), Sent::Always, |decision, value| {
        _ = write!(value, "{}", decision.request_id)
    }),
    (name("kontingent-degraded"), Sent::Always, |decision, value| {
        value.extend(decision.degraded.then_some("true"))
    }),
    (name("ratelimit-policy"), Sent::Always, headers::rate_limit_policy),
    (name("ratelimit"), Sent::Always, headers::rate_limit),
    (name("x-ratelimit-limit"), Sent::Always, headers::x_limit),
    (name("x-ratelimit-remaining"), Sent::Always, headers::x_remaining),
    (name("x-ratelimit-reset"), Sent::Always, headers::x_reset),
    (header::RETRY_AFTER, Sent::Always, headers::retry_after),
];

/// The names under which an admission can tell the API something.
pub(super) fn headers_for_upstream<'a>() -> impl Iterator<Item = &'a HeaderName> {
    let names = DECISION_HEADERS.iter().map(|(name, ..)| name);
    names.filter(|name| name.as_str().starts_with("kontingent-"))
}

/// All values share one allocation.
fn add_decision_headers(decision: &Decision, headers: &mut HeaderMap) {
    let mut values = String::with_capacity(512);
    let ranges = DECISION_HEADERS.each_ref().map(|(_, sent, write)| {
        let start = values.len();
        if decision.is_allowed() || *sent == Sent::Always {
            write(decision, &mut values);
        }
        start..values.len()
    });
    let values = Bytes::from(values);
    for ((name, ..), range) in
        DECISION_HEADERS.iter().zip(ranges).filter(|(_, range)| !range.is_empty())
    {
        if let Ok(value) = HeaderValue::from_maybe_shared(values.slice(range)) {
            headers.insert(name, value);
        }
    }
}

fn set_if_valid(headers: &mut HeaderMap, name: HeaderName, value: Option<String>) {
    if let Some(value) = value.and_then(|value| HeaderValue::try_from(value).ok()) {
        headers.insert(name, value);
    }
}
