use std::fmt;

use rand::distr::{Alphanumeric, SampleString};
use sha2::{Digest, Sha256};

/// A key's or a token's secret. It is shown once, and only its hash is stored.
pub struct Secret(String);

impl Secret {
    /// 32 letters and digits after the prefix: 190 bits.
    pub fn generate(prefix: &str) -> Self {
        Self(format!("{prefix}{}", Alphanumeric.sample_string(&mut rand::rng(), 32)))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub(crate) fn hash(&self) -> SecretHash {
        SecretHash::of(self.0.as_bytes())
    }

    pub(crate) fn hint(&self) -> &str {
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
