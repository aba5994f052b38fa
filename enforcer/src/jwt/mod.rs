mod keys;
mod verifier;

use verifier::Identity;
pub(crate) use verifier::{Unverified, Verifier, looks_like_one};
