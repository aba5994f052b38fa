//! HTTP statuses of the operator's API, as an operation's `bill_on` lists them.

use std::{fmt, str::FromStr};

use crate::quote;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Statuses {
    /// All that begin with this digit.
    Class(u16),
    One(u16),
}

impl Statuses {
    pub const ALL: [Self; 5] =
        [Self::Class(1), Self::Class(2), Self::Class(3), Self::Class(4), Self::Class(5)];

    pub fn contains(self, status: u16) -> bool {
        self == Self::One(status) || self == Self::Class(status / 100)
    }
}

impl FromStr for Statuses {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().as_bytes() {
            [class @ b'1'..=b'5', b'x' | b'X', b'x' | b'X'] => {
                Ok(Self::Class((class - b'0').into()))
            }
            _ if let Ok(status @ 100..=599) = text.trim().parse() => Ok(Self::One(status)),
            _ => Err(format!(
                "{} is neither a status, such as 404, nor a class, such as 2xx",
                quote(text)
            )),
        }
    }
}

impl fmt::Display for Statuses {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Class(class) => write!(f, "{class}xx"),
            Self::One(status) => status.fmt(f),
        }
    }
}

crate::serde_as_text!(Statuses, "an HTTP status, or a class of them", "2xx");
