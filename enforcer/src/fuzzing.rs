//! The private parsers, for the targets in `fuzz/`.

use axum::http::HeaderMap;
use kontingent_domain::Gateway;

use crate::{CheckRequest, datagrams, http::Forwarded, outcomes, quantity};

/// Calls `inspect` unless the headers are refused.
pub fn read_forwarded(
    headers: &HeaderMap,
    gateway: &Gateway,
    inspect: impl FnOnce(CheckRequest<'_>),
) {
    if let Ok(mut forwarded) = Forwarded::read(headers, gateway, false) {
        inspect(forwarded.take_request(false));
    }
}

pub fn parse_quantity(text: &str) -> Option<i64> {
    quantity::parse(text)
}

pub fn parse_items(text: &str) -> Option<Vec<(&str, i64)>> {
    outcomes::parse_items(text)
}

/// The outcome's quantity and items, as text.
pub fn parse_datagram(line: &str) -> Option<[Option<String>; 2]> {
    datagrams::parse(line).map(|(_, outcome)| [outcome.quantity, outcome.items])
}
