use std::fmt::{self, Display};

/// Why a value cannot be saved, and where in its document it stands.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Invalid {
    pub path: Vec<String>,
    pub reason: String,
}

impl Invalid {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { path: Vec::new(), reason: reason.into() }
    }

    pub fn at(field: impl Display, reason: impl Into<String>) -> Self {
        Self::new(reason).within(field)
    }

    pub fn within(mut self, field: impl Display) -> Self {
        self.path.insert(0, field.to_string());
        self
    }

    /// A reference to something that is not there, with what could have been meant.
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

/// "`a`, `b`, `c`", cut short where it would drown a message.
pub fn listing(names: impl IntoIterator<Item: Display>) -> String {
    let mut names = names.into_iter();
    let mut shown: Vec<_> = names.by_ref().take(20).map(|name| format!("`{name}`")).collect();
    shown.extend(names.next().map(|_| "…".into()));
    shown.join(", ")
}

/// A caller's text for a message: escaped, and short.
pub fn quote(text: &str) -> String {
    let shown: String = text.chars().take(80).collect();
    let more = if shown.len() < text.len() { "…" } else { "" };
    format!("`{}{more}`", shown.escape_debug())
}
