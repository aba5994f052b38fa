//! A member's email address, which is their name when they sign in.

use std::{fmt, ops::Deref, str::FromStr};

use kontingent_domain::Text;

/// In lower case.
#[derive(Clone, Debug)]
pub struct Email(Text);

impl FromStr for Email {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let has_both_parts =
            text.split_once('@').is_some_and(|(user, host)| !user.is_empty() && !host.is_empty());
        if !has_both_parts || text.contains(char::is_whitespace) {
            return Err("must be an email address, such as `finance@example.com`".into());
        }
        text.parse().map(Self)
    }
}

impl Deref for Email {
    type Target = Text;

    fn deref(&self) -> &Text {
        &self.0
    }
}

impl fmt::Display for Email {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

kontingent_domain::serde_as_text!(Email, "an email address", "finance@example.com");
