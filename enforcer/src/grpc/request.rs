//! What Envoy says about a request, as the headers that another gateway would send.

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use envoy_types::pb::envoy::{
    config::core::v3::address::Address,
    service::auth::v3::{CheckRequest, attribute_context::Peer},
};
use tonic::Request;

use crate::http::PROOF;

/// Also returns the names of any `Kontingent…` headers that the client sent. Envoy must remove
/// those, or the upstream would take them for ours.
pub fn to_headers(request: Request<CheckRequest>) -> (HeaderMap, Vec<String>) {
    let (metadata, _, check) = request.into_parts();
    let attributes = check.attributes.unwrap_or_default();
    let http = attributes.request.and_then(|request| request.http).unwrap_or_default();
    // Envoy fills either `header_map` or `headers`, depending on its `encode_raw_headers`.
    let raw = http
        .header_map
        .into_iter()
        .flat_map(|map| map.headers)
        .map(|header| (header.key, header.raw_value));
    let all = http.headers.into_iter().map(|(name, value)| (name, value.into_bytes())).chain(raw);

    let (mut headers, mut forged) = (HeaderMap::with_capacity(16), Vec::new());
    for (name, value) in all.take(MAX_HEADERS) {
        let Ok(name) = HeaderName::try_from(name) else { continue };
        if name.as_str().starts_with("kontingent") {
            forged.push(name.to_string());
        }
        if name == PROOF || !name.as_str().starts_with("kontingent") {
            // An unreadable value is kept as a placeholder, so that a repeated API key is noticed.
            headers.append(name, value.try_into().unwrap_or(HeaderValue::from_static("?")));
        }
    }
    for (name, value) in [
        ("x-forwarded-method", http.method),
        ("x-forwarded-host", http.host),
        ("x-forwarded-uri", http.path),
    ] {
        headers.insert(name, value.try_into().unwrap_or(HeaderValue::from_static("")));
    }
    if let Some(token) = metadata.as_ref().get("kontingent-token") {
        headers.insert("kontingent-token", token.clone());
    }
    add_peer(&mut headers, attributes.source);
    (headers, forged)
}

/// Far above Envoy's own limit of 100, and within what a header map holds.
const MAX_HEADERS: usize = 10_000;

/// Envoy adds its peer to `X-Forwarded-For` only with `use_remote_address`.
fn add_peer(headers: &mut HeaderMap, peer: Option<Peer>) {
    let Some(Address::SocketAddress(socket)) = peer.and_then(|peer| peer.address?.address) else {
        return;
    };
    let hops = headers.get_all("x-forwarded-for").into_iter().next_back();
    let last = hops.and_then(|hops| hops.to_str().ok()?.rsplit(',').next());
    if last.map(str::trim) != Some(&socket.address)
        && let Ok(address) = socket.address.try_into()
    {
        headers.append("x-forwarded-for", address);
    }
}
