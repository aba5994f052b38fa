//! Reading a credential and the client's address from a request's headers.

use std::net::{IpAddr, SocketAddr};

use axum::http::{HeaderMap, HeaderName, header::AUTHORIZATION};

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// What follows a scheme in an `Authorization` value.
pub fn after_scheme<'a>(value: &'a [u8], scheme: &str) -> Option<&'a [u8]> {
    let (given, rest) = value.split_at_checked(scheme.len())?;
    (given.eq_ignore_ascii_case(scheme.as_bytes()) && rest.starts_with(b" "))
        .then(|| rest.trim_ascii())
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    after_scheme(headers.get(AUTHORIZATION)?.as_bytes(), "Bearer")
}

/// The client's address in `X-Forwarded-For`. It is counted from the right, where the operator's
/// own proxies append, because the client can write anything on the left.
pub fn client_address(headers: &HeaderMap, trusted_proxies: u8) -> Option<IpAddr> {
    let lines = headers.get_all(FORWARDED_FOR).into_iter().rev();
    let hop = lines
        .flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','))
        .nth(trusted_proxies.into())?;
    let hop = str::from_utf8(hop.trim_ascii()).ok()?;
    hop.parse().ok().or_else(|| hop.parse().ok().map(|socket: SocketAddr| socket.ip()))
}
