//! What is sold, to whom, and who may change it: all in Postgres, each change with its audit entry.

mod access;
mod apply;
pub mod audit;
mod change;
mod clock;
mod edit;
pub mod entries;
mod export;
pub mod feed;
mod file;
pub mod imports;
mod installation;
pub mod issuer;
mod keyring;
pub mod keys;
pub mod members;
pub mod outbox;
mod page;
pub mod plans;
pub mod portal;
mod postgres;
mod secret;
mod shared;
pub mod tenants;
pub mod tokens;
pub mod webhooks;

pub use access::{Actor, Permission, Role, TenantScope};
pub use apply::{Applied, ApplyOptions, apply};
pub use change::{Change, differences};
pub use clock::Clock;
pub use edit::Edit;
pub use export::{export, to_yaml};
pub use file::{MAX_FILE_BYTES, locate, parse};
pub use installation::Installation;
pub use keyring::Keyring;
use kontingent_domain::{Duration, Invalid, Time};
pub use page::{Page, Paging};
pub use postgres::{Postgres, is_timeout};
pub use secret::{Secret, SecretHash, new_id};
pub use shared::Shared;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    NotFound(String),
    /// With how things stand.
    #[error("{0}")]
    Conflict(String),
    #[error("somebody has changed it since it was read; read it again")]
    Stale,
    #[error("it exists; say which state this replaces, with its ETag in `If-Match`")]
    Unconditional,
    #[error("the token is unknown, revoked or expired")]
    UnknownToken,
    #[error("{0}")]
    WrongCredentials(&'static str),
    #[error("the password is right; now give `code`, from the authenticator or a recovery code")]
    SecondFactorRequired,
    #[error("the role `{0}` may not do this")]
    Forbidden(Role),
    #[error("the link that you came by does not allow this")]
    NotByThisLink,
    #[error("a stored secret was encrypted under another SECRET; give that one as PREVIOUS_SECRET")]
    Undecryptable,
    /// Nothing was done.
    #[error("{0}; try again")]
    Busy(&'static str),
    #[error("Postgres failed")]
    Postgres(#[from] sqlx::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The catalog as one process sees it: where it is stored, and what time it is.
#[derive(Clone)]
pub struct Catalog {
    pub postgres: Postgres,
    pub clock: Clock,
}

impl Catalog {
    pub fn apart(&self) -> Self {
        Self { postgres: self.postgres.apart(), clock: self.clock.clone() }
    }

    pub async fn revision(&self) -> sqlx::Result<i64> {
        sqlx::query_scalar!("select revision from installation")
            .fetch_one(&self.postgres.pool)
            .await
    }
}

/// What a creation gives. A repeat finds the first one.
pub struct Created<T> {
    pub value: T,
    pub is_new: bool,
}

impl<T> Created<T> {
    pub fn new(value: T) -> Self {
        Self { value, is_new: true }
    }

    /// For a person, to whom a repeat is a mistake in this field.
    pub fn only_new(self, field: &str, reason: &str) -> Result<T, Invalid> {
        self.is_new.then_some(self.value).ok_or_else(|| Invalid::at(field, reason))
    }

    /// Something of that name or id is there already, and must be what was asked for.
    pub fn before(value: T, is_same: bool, what: &str) -> Result<Self> {
        let other = || Error::Conflict(format!("there is already {what}, with other content"));
        is_same.then_some(Self { value, is_new: false }).ok_or_else(other)
    }
}

/// How far from now anything can be dated.
const HORIZON: Duration = Duration::days(3660);

fn check_future(field: &str, time: Option<Time>, now: Time) -> Result<(), Invalid> {
    if time.is_some_and(|time| time <= now || time > now + HORIZON) {
        return Err(Invalid::at(
            field,
            format!("must be after now, which is {now}, and within ten years"),
        ));
    }
    Ok(())
}

fn json(value: &impl serde::Serialize) -> serde_json::Value {
    serde_json::to_value(value).expect("the catalog's maps have text keys")
}
