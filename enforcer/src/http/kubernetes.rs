//! The routes for gateways that cannot set our headers, as is usual in Kubernetes. Each turns the
//! gateway's own way of asking into those headers.

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderName, HeaderValue, header::HOST, request::Parts},
    response::Response,
};
use kontingent_http::Problem;

use super::{
    extract::State,
    forward_auth::{answer, forward, headers_for_upstream, refuse_for_nginx},
};
use crate::Enforcer;

/// The token follows, and then the client's own path.
pub(super) const ENVOY_PREFIX: &str = "/v1/ext-authz/";

/// Whatever the client sent under these names is replaced.
fn set(headers: &mut HeaderMap, all: [(&'static str, &[u8]); 3]) {
    for (name, value) in all {
        headers
            .insert(name, HeaderValue::from_bytes(value).unwrap_or(HeaderValue::from_static("")));
    }
}

fn last(headers: &HeaderMap, name: &str) -> Vec<u8> {
    headers
        .get_all(name)
        .iter()
        .next_back()
        .map(|value| value.as_bytes().into())
        .unwrap_or_default()
}

/// Envoy's `ext_authz` over HTTP keeps the client's method and host, and adds its path to a prefix.
pub(super) async fn for_envoy(enforcer: &Enforcer, request: Parts) -> Response {
    let Parts { method, uri, mut headers, .. } = request;
    let rest = uri.path_and_query().and_then(|own| own.as_str().strip_prefix(ENVOY_PREFIX));
    let rest = rest.unwrap_or_default();
    let (token, target) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let forged = headers.keys().filter(|name| name.as_str().starts_with("kontingent"));
    let mut unwanted = Vec::from_iter(forged.chain(headers_for_upstream()).cloned());

    let host = last(&headers, HOST.as_str());
    set(
        &mut headers,
        [
            ("x-forwarded-method", method.as_str().as_bytes()),
            ("x-forwarded-host", &host),
            ("x-forwarded-uri", target.as_bytes()),
        ],
    );
    headers.insert("kontingent-token", token.parse().unwrap_or(HeaderValue::from_static("")));
    let mut response = forward(enforcer, headers).await;
    if response.status().is_success() {
        // These gateways report no outcomes.
        let answer = response.headers_mut();
        answer.remove("kontingent-receipt");
        answer.remove("kontingent-report-unless");
        // Envoy removes headers after it has set ours, so do not list one that we overwrite.
        unwanted.retain(|name| !answer.contains_key(name));
        let list = unwanted
            .iter()
            .fold("x-forwarded-host".to_owned(), |list, name| list + "," + name.as_str());
        answer.extend(list.parse().map(|list| {
            (const { HeaderName::from_static("x-envoy-auth-headers-to-remove") }, list)
        }));
    }
    response
}

/// Decide a request for ingress-nginx
///
/// It answers as `/v1/forward-auth/nginx` does.
#[utoipa::path(get, path = "/v1/forward-auth/ingress-nginx", operation_id = "forward_auth_for_ingress_nginx", tag = "Deciding",
    security(("gateway_token" = [])),
    params(("X-Original-Method" = String, Header), ("X-Original-URL" = String, Header), ("X-Forwarded-For" = Option<String>, Header)),
    responses(
        (status = 200, description = "Admitted, with the same headers as `/v1/forward-auth`"),
        (status = "4XX", description = "Refused", headers(("Kontingent-Status" = i64), ("Kontingent-Problem" = String)))))]
pub(super) async fn for_ingress_nginx(enforcer: State, request: Request) -> Response {
    let mut headers = request.into_parts().0.headers;
    let (method, url) = (last(&headers, "x-original-method"), last(&headers, "x-original-url"));
    // It is not parsed as a URL, which would tidy the path that the API gets untidied.
    let rest = url.splitn(3, |byte| *byte == b'/').nth(2).unwrap_or_default();
    let (host, target) =
        rest.split_at(rest.iter().position(|byte| *byte == b'/').unwrap_or(rest.len()));
    set(
        &mut headers,
        [("x-forwarded-method", &method), ("x-forwarded-host", host), ("x-forwarded-uri", target)],
    );
    answer(&enforcer, headers, |problem| refuse_for_nginx(with_original_header(problem))).await
}

/// Names the header that ingress-nginx has left out, and not the one that we made of it.
fn with_original_header(problem: Problem) -> Problem {
    match problem.field.as_deref() {
        Some("X-Forwarded-Method") => {
            Problem::invalid("X-Original-Method", "the gateway must set this header")
        }
        Some("X-Forwarded-Uri") => Problem::invalid(
            "X-Original-URL",
            "the gateway must set this header to a URL with a path",
        ),
        _ => problem,
    }
}
