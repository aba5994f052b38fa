//! One route of an operation, such as `GET /v1/items/{id}`, and how it is parsed.

use std::{fmt, str::FromStr};

use super::path::normalise;
use crate::invalid::quote;

const MAX_BYTES: usize = 1000;
const MAX_SEGMENTS: usize = 32;

/// A method or `*`, and a path whose segments are literal, `{parameter}`, or a last `{*rest}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub(super) method: String,
    path: String,
}

#[derive(Debug, PartialEq)]
pub(super) enum Segment {
    Literal(String),
    Parameter,
    Rest,
}

impl Route {
    /// In upper case, or `*`.
    pub fn method(&self) -> &str {
        &self.method
    }

    pub(super) fn segments(&self) -> Vec<Segment> {
        let segment = |text: &str| match text.strip_prefix('{') {
            Some(name) if name.starts_with('*') => Segment::Rest,
            Some(_) => Segment::Parameter,
            None => Segment::Literal(text.into()),
        };
        self.path[1..].split_terminator('/').map(segment).collect()
    }

    pub(super) fn normalised_segments(&self) -> Vec<Segment> {
        let normalised = |segment| match segment {
            Segment::Literal(text) => {
                let text = normalise(&text).unwrap_or_default();
                text.split_terminator('/').map(|part| Segment::Literal(part.into())).collect()
            }
            other => vec![other],
        };
        self.segments().into_iter().flat_map(normalised).collect()
    }
}

fn check_path(path: &str) -> Result<(), &'static str> {
    if path.contains(['?', '#', ';']) || path.chars().any(char::is_control) {
        return Err("a route is matched on the path alone, without `?`, `#` or `;`");
    }
    if normalise(path).is_err() {
        return Err("a path with `.` or `..` as a segment never matches");
    }
    let mut parts = path[1..].split('/').peekable();
    while let Some(part) = parts.next() {
        let parameter = part.strip_prefix('{').and_then(|part| part.strip_suffix('}'));
        if parameter.unwrap_or(part).contains(['{', '}']) || parameter == Some("") {
            return Err("a parameter is a whole segment with a name, as in `/items/{id}`");
        }
        if parameter.is_some_and(|name| name.starts_with('*')) && parts.peek().is_some() {
            return Err("`{*rest}` must be the last segment");
        }
        if matches!(part, "*" | "**") || part.starts_with(':') {
            return Err("write `{name}` for one segment, and `{*rest}` for the rest of a path");
        }
    }
    Ok(())
}

impl FromStr for Route {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = |reason: &str| format!("{} is not a route: {reason}", quote(text));
        if text.len() > MAX_BYTES || text.matches('/').count() > MAX_SEGMENTS {
            return Err(wrong(&format!("it is over {MAX_BYTES} bytes or {MAX_SEGMENTS} segments")));
        }
        let is_method =
            |word: &str| word == "*" || word.bytes().all(|b| b.is_ascii_alphabetic() || b == b'-');
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [method, path] if is_method(method) && path.starts_with('/') => {
                check_path(path).map_err(wrong)?;
                Ok(Self { method: method.to_ascii_uppercase(), path: path.into() })
            }
            _ => Err(wrong("write a method (or `*`) and a path, as in `GET /v1/items/{id}`")),
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

crate::serde_as_text!(Route, "a route", "GET /v1/items/{id}");
