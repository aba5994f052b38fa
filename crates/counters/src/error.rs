//! The error of work that needs both Redis and Postgres.

use crate::RedisError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Redis(#[from] RedisError),
    #[error("Postgres failed: {0}")]
    Postgres(#[from] sqlx::Error),
}
