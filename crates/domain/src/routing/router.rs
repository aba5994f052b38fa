//! Finds a request's operation among all routes of the catalog.

use super::{
    path::{self, AmbiguousPath},
    tree::{Match, Tree},
};
use crate::{Invalid, Name, Operation};

/// Why a request has no operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unrouted {
    Unknown,
    /// Servers could disagree on what the path means.
    Ambiguous,
}

#[derive(Debug, Default)]
pub struct Router {
    /// The routes as they were written, to match the path as it was sent.
    as_sent: Tree,
    /// The normalised routes, to match the normalised path.
    normalised: Tree,
}

impl Router {
    /// If two operations have the same route, the error names the later one.
    pub fn new<'a>(
        operations: impl IntoIterator<Item = (&'a Name, &'a Operation)>,
    ) -> Result<Self, Invalid> {
        let (mut router, operations) = (Self::default(), Vec::from_iter(operations));
        for (index, (name, operation)) in operations.iter().enumerate() {
            for route in &operation.routes {
                router.as_sent.insert(route, &route.segments(), index);
                let taken = router.normalised.insert(route, &route.normalised_segments(), index);
                if let Some(other) = taken.map(|other| operations[other].0) {
                    let reason = format!(
                        "`{route}` is also a route of `{other}`, apart from letter case, slashes and the names of parameters; a route belongs to one operation"
                    );
                    return Err(Invalid::at("routes", reason).within(name));
                }
            }
        }
        Ok(router)
    }

    /// Returns the operation's position among those given to [`Self::new`].
    ///
    /// The upstream server may take a path as it was sent, or normalise it first. So we match both,
    /// and refuse a path that leads to two operations: the caller might otherwise pay for the
    /// cheaper one. A match on the catch-all route `/{*rest}` gives way to any other.
    pub fn find(&self, method: &str, target: &str) -> Result<usize, Unrouted> {
        let sent = target.split(['?', '#']).next().unwrap_or_default();
        let sent = sent.strip_prefix('/').ok_or(Unrouted::Ambiguous)?;
        let mut found = self.as_sent.find(method, sent);
        for normalised in path::normalised_forms(sent) {
            let normalised = normalised.map_err(|AmbiguousPath| Unrouted::Ambiguous)?;
            found = match (found, self.normalised.find(method, &normalised)) {
                (None | Some(Match { catch_all: true, .. }), other @ Some(_)) => other,
                (Some(one), Some(other))
                    if !other.catch_all && one.operation != other.operation =>
                {
                    return Err(Unrouted::Ambiguous);
                }
                (one, _) => one,
            };
        }
        found.map(|found| found.operation).ok_or(Unrouted::Unknown)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Operations;

    fn find(request: &str) -> String {
        let operations: Operations = serde_json::from_value(json!({
            "export": {"routes": ["POST /v1/export"]},
            "files": {"routes": ["* /files/{*rest}"]},
            "item": {"routes": ["GET /v1/items/{id}"]},
            "mine": {"routes": ["* /v1/items/mine", "GET /v1/Reports/"]},
            "other": {"routes": ["* /{*rest}"]},
            "peek": {"routes": ["HEAD /files/secret"]},
            "root": {"routes": ["GET /"]},
            "secret": {"routes": ["GET /files/secret", "GET /größe"]},
        }))
        .unwrap();
        let (method, target) = request.split_once(' ').unwrap();
        match Router::new(&operations).unwrap().find(method, target) {
            Ok(index) => operations.keys().nth(index).unwrap().to_string(),
            Err(unrouted) => format!("{unrouted:?}"),
        }
    }

    #[test]
    fn the_most_specific_path_wins_and_then_the_method() {
        for (request, operation) in [
            ("GET /v1/items/7", "item"),
            ("GET /v1/items/mine", "mine"),
            ("HEAD /v1/items/7", "item"),
            ("PUT /v1/items/7", "other"),
            ("GET /v1/items/", "other"),
            ("HEAD /files/secret", "peek"),
            ("PUT /files/secret", "files"),
            ("GET /files", "files"),
            ("GET /files/a/b", "files"),
            ("GET /", "root"),
            ("GET //", "root"),
            ("PUT /", "other"),
        ] {
            assert_eq!(find(request), operation, "{request}");
        }
    }

    #[test]
    fn no_spelling_of_a_route_is_cheaper() {
        for target in [
            "//v1//export/",
            "/V1/Export",
            "/v1/%65xport",
            "/v1/%2565xport",
            "/v1%2Fexport",
            "/v1\\export",
            "/v1%5cexport",
            "/v1/export?x=/..",
            "/v1/export#x",
            "/v1;a=b/export;c",
            "/v1/export;x%2Fy",
            "/v1;x%2Fexport",
            "/v1/export%3Bx",
        ] {
            assert_eq!(find(&format!("POST {target}")), "export", "{target}");
        }
        assert_eq!(find("post /v1/export"), "export");
        assert_eq!(find("GET /v1/items/a%2Fb"), "item");
        assert_eq!(find("GET /v1/reports"), "mine");
        assert_eq!(find("GET /GR%C3%96%C3%9Fe"), "secret");
    }

    #[test]
    fn a_path_with_two_meanings_is_refused() {
        for target in [
            "/v1/./export",
            "/x/../v1/export",
            "/x/%2e%2E/v1/export",
            "/x/%252e%252e/v1/export",
            "/x/..;/v1/export",
            "/x;%2F..%2Fv1/export",
            "/x\\..\\v1/export",
            "/v1/export%00",
            "/v1/export;%00",
            "/v1/%25252525252565xport",
            "/files/Secret",
            "/v1/items/MINE",
            "http://example.com/v1/export",
            "",
        ] {
            assert_eq!(find(&format!("GET {target}")), "Ambiguous", "{target}");
        }
    }
}
