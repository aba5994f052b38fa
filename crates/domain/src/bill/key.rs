//! Identifies what a line bills, so that the lines for one thing can be matched across statements.
//!
//! Final statements store each key as text, which must never change. The text is parsed once, when
//! a statement is loaded, and all logic works on the enum.

use std::{fmt, str::FromStr};

use crate::{Currency, Name, SubscriptionId, Term, Time};

/// A term or month is identified by its start, and a stretch by its first subscription.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LineKey {
    Fee {
        every: Term,
        term: Time,
        stretch: SubscriptionId,
    },
    /// With `prorate: false`, a month pays only the highest of its plans' fees.
    HighestFee {
        month: Time,
        currency: Currency,
    },
    Usage {
        month: Time,
        stretch: SubscriptionId,
        charge: Name,
        /// For a listed price.
        operation: Option<Name>,
    },
    Minimum {
        month: Time,
        stretch: SubscriptionId,
    },
    Adjustment,
    Purchase,
    Credit,
}

impl LineKey {
    /// The length and the start of the period that the line bills.
    pub(super) fn period(&self) -> Option<(Term, Time)> {
        match *self {
            Self::Fee { every, term, .. } => Some((every, term)),
            Self::HighestFee { month, .. }
            | Self::Usage { month, .. }
            | Self::Minimum { month, .. } => Some((Term::Month, month)),
            Self::Adjustment | Self::Purchase | Self::Credit => None,
        }
    }
}

impl fmt::Display for LineKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fee { every, term, stretch } => {
                write!(f, "fee/{}/{}/{}", every.as_str(), term.0, stretch.0)
            }
            Self::HighestFee { month, currency } => {
                write!(f, "fee/month/{}/highest-{currency}", month.0)
            }
            Self::Usage { month, stretch, charge, operation } => {
                write!(f, "usage/{}/{}/{charge}", month.0, stretch.0)?;
                operation.iter().try_for_each(|operation| write!(f, "/{operation}"))
            }
            Self::Minimum { month, stretch } => write!(f, "minimum/{}/{}", month.0, stretch.0),
            Self::Adjustment => f.write_str("adjustment"),
            Self::Purchase => f.write_str("purchase"),
            Self::Credit => f.write_str("credit"),
        }
    }
}

impl FromStr for LineKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = || format!("`{text}` is not the key of a line");
        let number = |digits: &str| digits.parse().map_err(|_| unknown());
        let fee = |every, term, stretch| {
            Ok(Self::Fee {
                every,
                term: Time(number(term)?),
                stretch: SubscriptionId(number(stretch)?),
            })
        };
        match text.split('/').collect::<Vec<_>>()[..] {
            ["fee", "year", term, stretch] => fee(Term::Year, term, stretch),
            ["fee", "month", month, which] => match which.strip_prefix("highest-") {
                Some(code) => {
                    Ok(Self::HighestFee { month: Time(number(month)?), currency: code.parse()? })
                }
                None => fee(Term::Month, month, which),
            },
            ["usage", month, stretch, charge, ref operation @ ..] => Ok(Self::Usage {
                month: Time(number(month)?),
                stretch: SubscriptionId(number(stretch)?),
                charge: charge.parse()?,
                operation: operation.first().map(|name| name.parse()).transpose()?,
            }),
            ["minimum", month, stretch] => Ok(Self::Minimum {
                month: Time(number(month)?),
                stretch: SubscriptionId(number(stretch)?),
            }),
            ["adjustment"] => Ok(Self::Adjustment),
            ["purchase"] => Ok(Self::Purchase),
            ["credit"] => Ok(Self::Credit),
            _ => Err(unknown()),
        }
    }
}

crate::serde_as_text!(LineKey, "the key of a line", "adjustment");
