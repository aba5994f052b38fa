use std::fmt;

use rand::distr::{Alphanumeric, SampleString};
use sha2::{Digest, Sha256};

use crate::{Error, Result};

/// A key's or a token's secret. It is shown once, and only its hash is stored.
pub struct Secret(String);

impl Secret {
    /// 32 letters and digits after the prefix: 190 bits.
    pub fn generate(prefix: &str) -> Self {
        Self(format!("{prefix}{}", Alphanumeric.sample_string(&mut rand::rng(), 32)))
    }

    /// One that another system made. It is in ASCII.
    pub fn existing(secret: &str) -> Self {
        Self(secret.into())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub fn hash(&self) -> SecretHash {
        SecretHash::of(self.0.as_bytes())
    }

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

/// Such as `ten_5f0c2a9e7b314d68`.
pub fn new_id(prefix: &str) -> String {
    format!("{prefix}_{:016x}", rand::random::<u64>())
}

/// Of the keys or tokens that go by one name, the only one that is not revoked, or else the last.
pub fn the_one<T, I: fmt::Display>(
    kind: &str,
    mut named: Vec<T>,
    id_if_working: impl Fn(&T) -> Option<I>,
) -> Result<T> {
    named.sort_by_key(|one| id_if_working(one).is_some());
    let working: Vec<_> = named.iter().filter_map(id_if_working).collect();
    if working.len() > 1 {
        let ids = kontingent_domain::listing(working);
        return Err(Error::Conflict(format!(
            "several {kind}s have that name; give one of the ids {ids}"
        )));
    }
    // The name is not quoted: somebody may have given the secret.
    named.pop().ok_or_else(|| Error::NotFound(format!("there is no {kind} of that id or name")))
}
