//! Protection against cross-site requests, and the security headers of every response.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use kontingent_domain::digest;
use kontingent_http::{Code, Problem};

use crate::{Site, cookies::CookieKind, failure::Failure};

const CONTENT_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// The token that every form of this session carries. Another site can neither read nor derive it.
pub fn csrf_token(session: &str) -> String {
    format!("{:032x}", digest([b"forms", session.as_bytes()]))
}

/// Goes by the headers in which browsers say where a request comes from. Unlike the CSRF token,
/// this also covers forms that are sent before there is a session.
fn is_cross_site(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin.split_once("://").map(|(_, host)| host)
                != text("x-forwarded-host").or(text("host"))
        }
        (None, None) => false,
    }
}

/// The scheme and host at which the browser reached us, for links that a person passes on.
pub fn origin(headers: &HeaderMap) -> String {
    let host = headers
        .get("x-forwarded-host")
        .or(headers.get(header::HOST))
        .and_then(|host| host.to_str().ok());
    format!("{}://{}", if is_tls(headers) { "https" } else { "http" }, host.unwrap_or_default())
}

/// These headers can be trusted, as a client that fakes them only loses its own cookie.
fn is_tls(headers: &HeaderMap) -> bool {
    let starts = |name, with: &[u8]| {
        headers.get(name).is_some_and(|value| value.as_bytes().starts_with(with))
    };
    starts("x-forwarded-proto", b"https") || starts("origin", b"https:")
}

/// Middleware that refuses cross-site forms, adds the security headers, and marks cookies `Secure`.
pub async fn protect(site: State<Site>, request: Request, next: Next) -> Response {
    let is_portal = CookieKind::session_for_path(request.uri().path()) == CookieKind::Portal;
    let is_tls = is_tls(request.headers()) || is_portal && site.public_url.starts_with("https:");
    let mut response = if !request.method().is_safe() && is_cross_site(request.headers()) {
        Failure::from(Problem::new(Code::Forbidden, "this form was sent from another site"))
            .into_response()
    } else {
        next.run(request).await
    };
    let headers = response.headers_mut();
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    for (_, cookie) in headers.iter_mut().filter(|(name, _)| is_tls && *name == header::SET_COOKIE)
    {
        if let Ok(secure) = HeaderValue::from_bytes(&[cookie.as_bytes(), b"; Secure"].concat()) {
            *cookie = secure;
        }
    }
    response
}
