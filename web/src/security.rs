//! Cookies, and what keeps other sites from using them.

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderValue, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use cookie::{Cookie, SameSite};
use kontingent_domain::{Duration, digest};
use kontingent_http::{Code, Problem};

use crate::failure::Failure;

#[derive(Clone, Copy)]
pub enum CookieKind {
    Session,
    Portal,
    /// That a member has signed in with this browser before.
    Device,
    /// A line for the page after a redirect.
    Notice,
}

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

impl CookieKind {
    /// The session that a request to this path can have.
    pub fn for_path(path: &str) -> Self {
        if path == "/portal" || path.starts_with("/portal/") { Self::Portal } else { Self::Session }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Session => "kontingent_session",
            Self::Portal => "kontingent_portal",
            Self::Device => "kontingent_device",
            Self::Notice => "kontingent_notice",
        }
    }

    pub fn read(self, headers: &HeaderMap) -> Option<String> {
        let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let mut cookies = lines.flat_map(Cookie::split_parse_encoded).flatten();
        cookies.find(|cookie| cookie.name() == self.name()).map(|cookie| cookie.value().into())
    }

    /// `protect` adds `Secure`.
    pub fn set(self, mut response: Response, value: &str, life: Duration) -> Response {
        let path = if matches!(self, Self::Portal) { "/portal" } else { "/" };
        let cookie =
            Cookie::build((self.name(), value)).path(path).http_only(true).same_site(SameSite::Lax);
        let cookie = cookie.max_age(cookie::time::Duration::milliseconds(life.0)).build();
        if let Ok(line) = cookie.encoded().to_string().try_into() {
            response.headers_mut().append(header::SET_COOKIE, line);
        }
        response
    }

    pub fn clear(self, response: Response) -> Response {
        self.set(response, "", Duration(0))
    }
}

/// What each of a session's forms carries. Another site can neither read nor derive it.
pub fn form_token(session: &str) -> String {
    format!("{:032x}", digest([b"forms", session.as_bytes()]))
}

/// Browsers say where a form comes from, which also covers those before there is a session.
fn is_foreign(headers: &HeaderMap) -> bool {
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

/// Where the browser has reached this address, for links that a person passes on.
pub fn origin(headers: &HeaderMap) -> String {
    let host = headers
        .get("x-forwarded-host")
        .or(headers.get(header::HOST))
        .and_then(|host| host.to_str().ok());
    format!("{}://{}", if is_tls(headers) { "https" } else { "http" }, host.unwrap_or_default())
}

/// A client that claims so falsely only loses its own cookie.
fn is_tls(headers: &HeaderMap) -> bool {
    let starts = |name, with: &[u8]| {
        headers.get(name).is_some_and(|value| value.as_bytes().starts_with(with))
    };
    starts("x-forwarded-proto", b"https") || starts("origin", b"https:")
}

pub async fn protect(
    site: axum::extract::State<crate::Site>,
    request: Request,
    next: Next,
) -> Response {
    let is_portal = matches!(CookieKind::for_path(request.uri().path()), CookieKind::Portal);
    let is_tls = is_tls(request.headers()) || is_portal && site.public_url.starts_with("https:");
    let mut response = if !request.method().is_safe() && is_foreign(request.headers()) {
        Failure::from(Problem::new(Code::Forbidden, "this form was sent from another site"))
            .into_response()
    } else {
        next.run(request).await
    };
    let headers = response.headers_mut();
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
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
