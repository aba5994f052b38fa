//! What every function on stored data takes first: the database, and the clock.

use crate::{Clock, Postgres};

#[derive(Clone)]
pub struct Store {
    pub postgres: Postgres,
    pub clock: Clock,
}

impl Store {
    /// For work that must not keep postings and checks waiting for a connection.
    pub fn with_own_pool(&self) -> Self {
        Self { postgres: self.postgres.with_own_pool(), clock: self.clock.clone() }
    }

    /// The catalog's current revision.
    pub async fn revision(&self) -> sqlx::Result<i64> {
        sqlx::query_scalar!("select revision from installation")
            .fetch_one(&self.postgres.pool)
            .await
    }
}
