//! The name of an operation, plan, limit or tenant.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

/// It is safe without escaping in a header, a path and a quoted string.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<str>);

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
        if starts_well && text.len() <= 64 && text.bytes().all(allowed) {
            return Ok(Self(text.into()));
        }
        Err(format!(
            "{} is not a name: use 1 to 64 letters, digits, `.`, `_` or `-`, starting with a letter or digit",
            crate::invalid::quote(text)
        ))
    }
}

impl Name {
    /// The nearest valid name to any text, such as an imported name: `Büro Köln` becomes
    /// `Buro-Koln`.
    pub fn convert(text: &str) -> Self {
        let plain = deunicode::deunicode(text);
        let is_foreign = |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c);
        let words: Vec<_> = plain.split(is_foreign).filter(|word| !word.is_empty()).collect();
        let joined = words.join("-");
        let name = joined.trim_start_matches(['.', '_', '-']);
        Self(if name.is_empty() { "unnamed" } else { &name[..name.len().min(64)] }.into())
    }

    /// How a key's or a project's own limit is shown when another limit has the same name.
    pub fn of_part(&self, part: &str) -> Self {
        Self(format!("{part}.{self}").into())
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

crate::serde_as_text!(Name, "a name", "starter");
