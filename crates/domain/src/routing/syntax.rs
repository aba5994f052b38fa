//! What a route's path may contain.

use super::{EncodedSlashes, path::readings, pattern::PARAMETER};

const OUR_SYNTAX: &str = "write `{name}` for one segment, and `{*rest}` for the rest of a path";

/// A path, taken apart.
pub(super) struct Template<'a> {
    /// Without its first slash and any `{*rest}`, and with `PARAMETER` for each parameter.
    pub text: String,
    pub has_rest: bool,
    names: Vec<&'a str>,
}

impl<'a> Template<'a> {
    pub fn parse(path: &'a str) -> Result<Self, &'static str> {
        const BRACES: &str = "a parameter is a name in braces, as in `/items/{id}`";
        let mut template = Self { text: String::new(), has_rest: false, names: Vec::new() };
        let mut pieces = path[1..].split('{');
        template.text.extend(pieces.next());
        for piece in pieces {
            let (name, after) = piece.split_once('}').ok_or(BRACES)?;
            let starts_segment = template.text.is_empty() || template.text.ends_with('/');
            if name.is_empty() {
                return Err(BRACES);
            } else if name.contains('/') {
                return Err(OUR_SYNTAX);
            } else if template.text.ends_with(PARAMETER) {
                return Err("two parameters need some text between them");
            } else if template.has_rest
                || name.starts_with('*') && !(starts_segment && after.is_empty())
            {
                return Err("`{*rest}` must be the whole of the last segment");
            }
            template.has_rest = name.starts_with('*');
            template.text.extend((!template.has_rest).then_some(PARAMETER));
            template.text.push_str(after);
            template.names.push(name);
        }
        if template.text.contains('}') { Err(BRACES) } else { Ok(template) }
    }

    /// Another framework's syntax, which would be matched otherwise than it was meant.
    pub fn check_own_syntax(&self) -> Result<(), &'static str> {
        let is_name = |name: &&str| {
            let is_usual = |c: char| c.is_alphanumeric() || "_-.".contains(c);
            !name.contains("..") && name.trim_start_matches('*').chars().all(is_usual)
        };
        let is_escape = |after: &str| {
            after.get(..2).is_some_and(|code| code.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        if self
            .text
            .contains(['\u{ad}', '\u{200b}', '\u{200e}', '\u{200f}', '\u{2060}', '\u{feff}'])
        {
            Err("it has an invisible character, as text from a web page can")
        } else if !self.names.iter().all(is_name) {
            Err(
                "a parameter has only a name, with no type or pattern; for the rest of a path, write `{*rest}`",
            )
        } else if self.text.contains(['<', '>', '[', ']', '*', '\\', '|', '^'])
            || ["-:", ".:", "(:", "$\0", ".+"].iter().any(|mark| self.text.contains(mark))
            || !self.text.split('%').skip(1).all(is_escape)
        {
            Err(
                "it has another framework's syntax; write `{name}` for a parameter, and `{*rest}` for the rest of a path",
            )
        } else {
            Ok(())
        }
    }
}

/// Stored routes are parsed through this, so a new rule belongs in `check_own_syntax` instead.
pub(super) fn check_path(path: &str) -> Result<(), &'static str> {
    if path.contains(['?', '#', ';']) || path.chars().any(char::is_control) {
        return Err("a route is matched on the path alone, without `?`, `#` or `;`");
    }
    if readings(path, EncodedSlashes::Either).is_err() {
        return Err("a path with `.` or `..` as a segment never matches");
    }
    if path.split('/').any(|part| matches!(part, "*" | "**") || part.starts_with(':')) {
        return Err(OUR_SYNTAX);
    }
    Template::parse(path).map(drop)
}
