//! What a gateway tells the enforcer: a request's headers (see "Gateway" in
//! docs/reference/catalog.md) and its outcome (see "Outcomes" in docs/reference/enforcer.md).
//!
//! Each line is a header. The whole input is also read as a datagram.

#![no_main]

use std::{net::IpAddr, sync::LazyLock};

use http::{HeaderMap, HeaderName, HeaderValue};
use kontingent_domain::{Gateway, KeySource, MAX_COUNT};
use kontingent_enforcer::{
    Caller, CheckRequest, Requested,
    fuzzing::{parse_datagram, parse_items, parse_quantity, read_forwarded},
};
use kontingent_http::{after_scheme, client_address};
use libfuzzer_sys::fuzz_target;

const FORWARDED_FOR: &str = "x-forwarded-for";

static GATEWAY: LazyLock<Gateway> = LazyLock::new(|| {
    let places =
        ["header:X-Api-Key", "authorization:Bearer", "query:key", "basic:password", "basic:user"];
    Gateway {
        key_from: places.iter().map(|place| place.parse::<KeySource>().unwrap()).collect(),
        user_from: "header:X-User".parse().ok(),
        quantity_from: "header:X-Quantity".parse().ok(),
        idempotency_from: "header:Idempotency-Key".parse().ok(),
        ..Gateway::default()
    }
});

fuzz_target!(|data: &[u8]| {
    let headers: HeaderMap =
        data.split(|byte| *byte == b'\n').take(32).filter_map(header).collect();
    read_forwarded(&headers, &GATEWAY, |request| check_request(&headers, &request));
    check_address(&headers);
    for value in headers.get_all("authorization") {
        check_scheme(value.as_bytes());
    }

    let [quantity, items] =
        ["kontingent-quantity", "kontingent-items"].map(|name| text(&headers, name));
    check_served(&quantity, &items);
    check_datagram(&quantity, &items);
    let _ = parse_datagram(&String::from_utf8_lossy(data));
});

fn header(line: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let colon = line.iter().position(|byte| *byte == b':')?;
    let name = HeaderName::from_bytes(&line[..colon]).ok()?;
    Some((name, HeaderValue::from_bytes(line[colon + 1..].trim_ascii()).ok()?))
}

/// Empty if the header is missing.
fn text(headers: &HeaderMap, name: &str) -> String {
    let value = headers.get(name).map(HeaderValue::as_bytes).unwrap_or_default();
    String::from_utf8_lossy(value).into_owned()
}

fn check_request(headers: &HeaderMap, request: &CheckRequest<'_>) {
    let Requested::Route { method, target, quantity, .. } = request.requested else {
        panic!("a forwarded request has a route");
    };
    assert_eq!(method, text(headers, "x-forwarded-method"));
    assert_eq!(target, text(headers, "x-forwarded-uri"));
    assert_eq!(quantity, text(headers, "x-quantity").parse::<i64>().unwrap_or(1));
    assert!((1..=MAX_COUNT).contains(&quantity));

    // The first place that has a value decides, and two values count as a wrong one.
    let keys: Vec<&[u8]> = headers.get_all("x-api-key").iter().map(HeaderValue::as_bytes).collect();
    match keys[..] {
        [] | [[]] => {}
        [sent] => assert!(matches!(request.caller, Caller::Key(key) if key == sent)),
        _ => assert!(matches!(request.caller, Caller::Key([]))),
    }
}

/// Neither what a client writes on the left nor one more trusted proxy changes the address.
fn check_address(headers: &HeaderMap) {
    let mut longer = HeaderMap::new();
    longer.append(FORWARDED_FOR, HeaderValue::from_static("192.0.2.66"));
    for line in headers.get_all(FORWARDED_FOR) {
        longer.append(FORWARDED_FOR, line.clone());
    }
    longer.append(FORWARDED_FOR, HeaderValue::from_static("192.0.2.1:443"));
    assert_eq!(client_address(&longer, 0), Some(IpAddr::from([192_u8, 0, 2, 1])));
    for proxies in 0..3 {
        if let Some(address) = client_address(headers, proxies) {
            assert_eq!(client_address(&longer, proxies + 1), Some(address));
        }
    }
}

/// A scheme is a whole word, in any letter case.
fn check_scheme(value: &[u8]) {
    let is_bearer = value.to_ascii_lowercase().starts_with(b"bearer ");
    assert_eq!(after_scheme(value, "Bearer"), is_bearer.then(|| value[7..].trim_ascii()));
}

fn check_served(quantity: &str, items: &str) {
    if let Some(number) = parse_quantity(quantity) {
        assert!((0..=MAX_COUNT).contains(&number));
        assert_eq!(quantity.trim().parse::<f64>(), Ok(number as f64));
    }
    if let Some(parsed) = parse_items(items) {
        assert_eq!(parsed.len(), items.split(',').count(), "no item is dropped");
        assert!(parsed.iter().all(|(_, number)| (0..=MAX_COUNT).contains(number)));
        let printed: Vec<_> =
            parsed.iter().map(|(name, number)| format!("{name}={number}")).collect();
        let printed = printed.join(", ");
        assert_eq!(parse_items(&printed), Some(parsed));
    }
}

/// A datagram carries the two headers as they are. If one has a `|`, or the datagram is cut short,
/// the quantity is unreadable, so that the estimate is billed.
fn check_datagram(quantity: &str, items: &str) {
    let line = format!("<190>nginx: kontingent-outcome|token|receipt|200|{quantity}|{items}|");
    let is_unreadable = |[quantity, _]: [Option<String>; 2]| {
        quantity.is_some_and(|text| !text.is_empty() && parse_quantity(&text).is_none())
    };
    let sent = [quantity, items];
    if sent.iter().any(|text| text.contains('|')) {
        assert!(parse_datagram(&line).is_some_and(is_unreadable));
        return;
    }
    // Gateways write a dash for a missing value, and escape with a backslash.
    if sent.iter().all(|text| *text != "-" && !text.contains('\\')) {
        assert_eq!(parse_datagram(&line), Some(sent.map(|text| Some(text.to_owned()))));
    }
    for (cut, _) in line.char_indices().rev().take(32) {
        assert!(parse_datagram(&line[..cut]).is_none_or(is_unreadable), "cut at {cut}");
    }
}
