//! Why a JWT is not accepted. The caller is never told, but the debug log and the console are.

use std::fmt;

use kontingent_domain::{Time, quote};

#[derive(Debug, PartialEq, Eq)]
pub enum Unverified {
    Malformed,
    /// With the JWT's `iss`.
    UnknownIssuer(Option<String>),
    WrongAlgorithm(jsonwebtoken::Algorithm),
    /// The issuer's keys have never been fetched, so the JWT may well be valid.
    NoKeys,
    /// With the JWT's `kid`.
    UnknownKey(Option<String>),
    WrongSignature,
    Missing {
        claim: String,
    },
    NoAudience,
    WrongAudience {
        claim: String,
        found: String,
        wanted: String,
    },
    /// It is no name, nor a list or a map of one.
    NotOneName {
        claim: String,
    },
    NoTime {
        claim: &'static str,
    },
    UnusableUser {
        claim: String,
        reason: String,
    },
    NotValidBefore(Time),
    Expired(Time),
}

/// Completes a sentence that starts with "the JWT".
impl fmt::Display for Unverified {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Malformed => f.write_str("cannot be read, is not signed, or is over 16 KiB"),
            Self::UnknownIssuer(None) => f.write_str("has no claim `iss`"),
            Self::UnknownIssuer(Some(iss)) => {
                write!(f, "is from {}, and no issuer in the catalog is spelled just so", quote(iss))
            }
            Self::WrongAlgorithm(algorithm) => {
                write!(f, "is signed with {algorithm:?}, which is not among its issuer's `algorithms`")
            }
            Self::NoKeys => f.write_str("cannot be checked, as its issuer's keys could not be fetched"),
            Self::UnknownKey(id) => {
                write!(f, "is signed with a key that its issuer does not publish")?;
                id.iter().try_for_each(|id| write!(f, ": {}", quote(id)))
            }
            Self::WrongSignature => f.write_str("has a signature that is not its issuer's"),
            Self::Missing { claim } => write!(f, "has no claim {}", quote(claim)),
            Self::NoAudience => f.write_str(
                "has no claim `aud`; name another in the issuer's `audience_claim`, such as `client_id` or `azp`",
            ),
            Self::WrongAudience { claim, found, wanted } => {
                write!(f, "has {} in {}, and the issuer's `audience` is {}", quote(found), quote(claim), quote(wanted))
            }
            Self::NotOneName { claim } => {
                write!(f, "must have one name in {}, or a list or a map of just one", quote(claim))
            }
            Self::NoTime { claim } => write!(f, "has no number of seconds in `{claim}`"),
            Self::UnusableUser { claim, reason } => write!(f, "has a user in {} that {reason}", quote(claim)),
            Self::NotValidBefore(time) => write!(f, "is not valid before {time}"),
            Self::Expired(time) => write!(f, "expired at {time}"),
        }
    }
}
