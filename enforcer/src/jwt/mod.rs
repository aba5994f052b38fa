//! Callers who present a JWT from one of the catalog's issuers.

mod identity;
mod keys;
mod verifier;

pub(crate) use verifier::{Unverified, Verifier, looks_like_jwt};
