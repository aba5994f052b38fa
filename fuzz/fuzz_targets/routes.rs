//! Routes, and the requests that they match (see "Routes" in docs/reference/catalog.md).
//!
//! The first line is a request's method, host and target. Each further line is a route.

#![no_main]

use kontingent_domain::{EncodedSlashes, Route, Router, Unrouted};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    let mut lines = text.lines();
    let request: Vec<&str> = lines.next().unwrap_or_default().splitn(3, ' ').collect();
    let routes: Vec<Route> = lines.take(16).filter_map(|line| line.parse().ok()).collect();
    for route in &routes {
        assert_eq!(route.to_string().parse::<Route>().as_ref(), Ok(route));
        let _ = route.check_own_syntax();
    }
    if let [method, host, target] = request[..] {
        for slashes in [EncodedSlashes::Either, EncodedSlashes::Keep] {
            check_request(&routes, slashes, method, host, target);
        }
    }
});

fn check_request(
    routes: &[Route],
    slashes: EncodedSlashes,
    method: &str,
    host: &str,
    target: &str,
) {
    let router = router_of(routes, slashes);
    let find = |target: &str| router.find(method, Some(host), target);
    let path = target.split(['?', '#']).next().unwrap_or_default();
    let found = find(target);
    assert_eq!(find(path), found, "only the path counts");

    if is_made_of(host, ".-") {
        let other = format!("{}:8443", host.to_ascii_uppercase());
        assert_eq!(router.find(method, Some(other.as_str()), target), found, "at {other}");
    }

    let decoded = path.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/");
    let has_dots = decoded.split(['/', '\\']).any(|segment| matches!(segment, "." | ".."));
    if !path.starts_with('/') || has_dots || path.contains('\0') || path.contains("%00") {
        assert_eq!(found, Err(Unrouted::Ambiguous));
        return;
    }

    // Another spelling of a plain path gets the same operation, or is refused. That does not hold
    // if the plain path matches nothing or only a catch-all, which give way to other readings.
    let is_catch_all = |index: usize| {
        let alone = router_of(&routes[index..=index], slashes);
        routes[index].to_string().contains("{*") && alone.find(method, Some(host), "/").is_ok()
    };
    let gives_way = found == Err(Unrouted::Unknown) || found.is_ok_and(is_catch_all);
    if gives_way || !is_made_of(path, "/.-_:") || path[1..].split('/').any(str::is_empty) {
        return;
    }
    for spelling in spellings(&path[1..], slashes) {
        let other = find(&format!("/{spelling}"));
        assert!(other == found || other == Err(Unrouted::Ambiguous), "/{spelling}: {other:?}");
    }
}

/// Each route is an operation of its own. Of two that are the same, the first holds.
fn router_of(routes: &[Route], slashes: EncodedSlashes) -> Router {
    let mut router = Router::empty(slashes);
    for (index, route) in routes.iter().enumerate() {
        let _ = router.add(route, index);
    }
    router
}

fn is_made_of(text: &str, marks: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

fn spellings(path: &str, slashes: EncodedSlashes) -> Vec<String> {
    let encode = |c: char| if c == '/' { c.to_string() } else { format!("%{:02X}", c as u8) };
    let encoded: String = path.chars().map(encode).collect();
    let mut separators = vec!["//", "\\", ";a=1/"];
    if slashes == EncodedSlashes::Either {
        separators.extend(["%2F", "%5c", "%252f"]);
    }
    let separated = separators.into_iter().map(|separator| path.replace('/', separator));
    separated.chain([encoded.replace('%', "%25"), encoded]).collect()
}
