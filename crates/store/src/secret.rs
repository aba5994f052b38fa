//! The secrets of keys, tokens, sessions and links, and their hashes.

use std::fmt;

use rand::distr::{Alphanumeric, SampleString};
use sha2::{Digest, Sha256};

/// It is shown once, and only its hash is stored.
pub struct Secret(String);

impl Secret {
    /// 32 letters and digits after the prefix: 190 bits.
    pub fn generate(prefix: &str) -> Self {
        Self(format!("{prefix}{}", Alphanumeric.sample_string(&mut rand::rng(), 32)))
    }

    /// A secret that another system made. It must be in ASCII.
    pub fn imported(secret: &str) -> Self {
        Self(secret.into())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub fn hash(&self) -> SecretHash {
        SecretHash::of(self.0.as_bytes())
    }

    /// The last four characters, which are stored so that people can recognise the secret.
    pub fn hint(&self) -> &str {
        &self.0[self.0.len() - 4..]
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}

/// Plain SHA-256: a random secret is too long to guess, so a slow hash would buy nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, sqlx::Type)]
#[sqlx(transparent, no_pg_array)]
pub struct SecretHash(pub [u8; 32]);

impl SecretHash {
    pub fn of(secret: &[u8]) -> Self {
        Self(Sha256::digest(secret).into())
    }
}
