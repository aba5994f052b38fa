//! A tree of routes, with one level for each segment of a path. If the most specific path has no
//! route for the request's method, the next most specific one is tried. Ready-made routers do not
//! fall back like that, which is why we have our own.

use std::collections::BTreeMap;

use super::route::{Route, Segment};

#[derive(Clone, Copy, Debug)]
pub(super) struct Match {
    pub operation: usize,
    /// The route is `/{*rest}`, which matches every path.
    pub catch_all: bool,
}

#[derive(Debug, Default)]
pub(super) struct Tree {
    literals: BTreeMap<String, Tree>,
    parameter: Option<Box<Tree>>,
    /// The routes that end at this node.
    here: Methods,
    /// The routes that go on from this node with `{*rest}`.
    rest: Methods,
}

#[derive(Debug, Default)]
struct Methods(Vec<(String, Match)>);

impl Methods {
    fn exactly(&self, method: &str) -> Option<Match> {
        self.0.iter().find(|(own, _)| own.eq_ignore_ascii_case(method)).map(|(_, found)| *found)
    }

    fn find(&self, method: &str) -> Option<Match> {
        self.exactly(method)
            .or_else(|| self.exactly("GET").filter(|_| method.eq_ignore_ascii_case("HEAD")))
            .or_else(|| self.exactly("*"))
    }
}

impl Tree {
    /// Returns the other operation that has this route already, if one does.
    pub fn insert(
        &mut self,
        route: &Route,
        segments: &[Segment],
        operation: usize,
    ) -> Option<usize> {
        let mut node = self;
        for segment in segments {
            node = match segment {
                Segment::Literal(text) => node.literals.entry(text.clone()).or_default(),
                Segment::Parameter => node.parameter.get_or_insert_default(),
                Segment::Rest => node,
            };
        }
        let open_ended = segments.last() == Some(&Segment::Rest);
        let methods = if open_ended { &mut node.rest } else { &mut node.here };
        let taken = methods.exactly(&route.method).map(|found| found.operation);
        let catch_all = segments == [Segment::Rest];
        methods.0.push((route.method.clone(), Match { operation, catch_all }));
        taken.filter(|other| *other != operation)
    }

    pub fn find(&self, method: &str, path: &str) -> Option<Match> {
        let specific = if path.is_empty() {
            self.here.find(method)
        } else {
            let (first, rest) = path.split_once('/').unwrap_or((path, ""));
            let parameter = self.parameter.as_deref().filter(|_| !first.is_empty());
            self.literals
                .get(first)
                .into_iter()
                .chain(parameter)
                .find_map(|next| next.find(method, rest))
        };
        specific.or_else(|| self.rest.find(method))
    }
}
