//! The validation error, which keeps its field as data, and helpers for wording its message.

use std::fmt::{self, Display};

/// Why a value cannot be saved, and where it is in its document.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Invalid {
    /// From the top of the document, such as `["plans", "pro", "limits", "daily"]`.
    pub path: Vec<String>,
    pub reason: String,
    pub flaw: Flaw,
    /// If `path` leads to a whole object or list, the field in it that `reason` is about. Forms
    /// mark that field, but the message leaves it out.
    pub culprit: Option<Culprit>,
    /// What a form says instead, if `reason` uses the names of the API's fields.
    pub form_reason: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Missing,
    Wrong,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Culprit {
    /// In a list, the position of the item that has the field, from 0.
    pub item: Option<usize>,
    pub field: &'static str,
}

impl Invalid {
    pub fn new(reason: impl Into<String>) -> Self {
        Self {
            path: Vec::new(),
            reason: reason.into(),
            flaw: Flaw::Wrong,
            culprit: None,
            form_reason: None,
        }
    }

    pub fn in_a_form(self, reason: impl Into<Box<str>>) -> Self {
        Self { form_reason: Some(reason.into()), ..self }
    }

    pub fn missing(field: impl Display) -> Self {
        Self { flaw: Flaw::Missing, ..Self::at(field, "is missing") }
    }

    /// Like [`Self::at`], for a reason that already names the field. The field is recorded as the
    /// culprit instead of in the path, so that the message does not name it twice.
    pub fn about(field: &'static str, reason: impl Into<String>) -> Self {
        Self { culprit: Some(Culprit { item: None, field }), ..Self::new(reason) }
    }

    pub fn at(field: impl Display, reason: impl Into<String>) -> Self {
        Self::new(reason).within(field)
    }

    /// Puts the enclosing field at the front of the path.
    pub fn within(mut self, field: impl Display) -> Self {
        self.path.insert(0, field.to_string());
        self
    }

    /// For a name that does not exist. The message lists those that do.
    pub fn unknown(kind: &str, name: &str, known: impl IntoIterator<Item: Display>) -> Self {
        let name = quote(name);
        Self::new(match listing(known) {
            known if known.is_empty() => format!("there is no {kind} {name}, nor any other yet"),
            known => format!("there is no {kind} {name}; the known ones are {known}"),
        })
    }
}

impl Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path.join("."))?;
        }
        f.write_str(&self.reason)
    }
}

impl serde::de::Error for Invalid {
    fn custom<T: Display>(reason: T) -> Self {
        Self::new(reason.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self { flaw: Flaw::Missing, ..Self::about(field, format!("missing field `{field}`")) }
    }
}

/// "`a`, `b`, `c`", cut short after 20 names.
pub fn listing(names: impl IntoIterator<Item: Display>) -> String {
    let mut names = names.into_iter();
    let mut shown: Vec<_> = names.by_ref().take(20).map(|name| format!("`{name}`")).collect();
    shown.extend(names.next().map(|_| "…".into()));
    shown.join(", ")
}

/// Quotes a caller's text for a message: escaped, and cut short after 80 characters.
pub fn quote(text: &str) -> String {
    let shown: String = text.chars().take(80).collect();
    let more = if shown.len() < text.len() { "…" } else { "" };
    format!("`{}{more}`", shown.escape_debug())
}
