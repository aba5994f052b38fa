//! Free text of bounded length, such as a user id, a key's name or a note.

use std::{fmt, ops::Deref, str::FromStr};

/// One line without control characters, of 1 to `MAX` bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text<const MAX: usize = 256>(Box<str>);

impl<const MAX: usize> FromStr for Text<MAX> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.len() > MAX {
            Err(format!("must have 1 to {MAX} bytes, and has {}", text.len()))
        } else if text.chars().any(char::is_control) {
            Err("must not contain line breaks or other control characters".into())
        } else {
            Ok(Self(text.into()))
        }
    }
}

impl<const MAX: usize> Deref for Text<MAX> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<const MAX: usize> fmt::Display for Text<MAX> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

pub type LongText = Text<2000>;

crate::serde_as_text!(Text, "one line of at most 256 bytes", "Production");
crate::serde_as_text!(LongText, "one line of at most 2,000 bytes", "Agreed with their buyer");
