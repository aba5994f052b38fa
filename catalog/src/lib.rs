//! What is sold, to whom, and who may change it: all in Postgres, each change with its audit entry.

mod access;
mod apply;
mod audit;
mod clock;
mod edit;
pub mod feed;
mod file;
mod installation;
pub mod issuer;
pub mod keys;
mod postgres;
mod secret;
mod shared;
pub mod tokens;

pub use access::{Actor, Permission, Role, TenantScope};
pub use apply::{ApplyOptions, apply};
pub use audit::Change;
pub use clock::Clock;
pub use file::{MAX_FILE_BYTES, locate, parse};
pub use installation::Installation;
use kontingent_domain::Invalid;
pub use postgres::Postgres;
pub use secret::{Secret, SecretHash};
pub use shared::{PlanVersion, Shared};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    NotFound(String),
    #[error("the role `{0}` may not do this")]
    Forbidden(Role),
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

fn json(value: &impl serde::Serialize) -> serde_json::Value {
    serde_json::to_value(value).expect("the catalog's maps have text keys")
}
