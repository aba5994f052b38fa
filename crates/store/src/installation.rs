//! The settings that are fixed when a database is first migrated, and whether it has been used.

use sqlx::PgPool;

#[derive(Clone, Debug)]
pub struct Installation {
    /// Part of every Redis key, so that several installations can share one Redis.
    pub id: String,
    pub partitions: i16,
    /// Whether a process has served without a region.
    pub has_served: bool,
}

impl Installation {
    pub const DEFAULT_PARTITIONS: i16 = 64;

    /// Does nothing if the database has an installation already.
    pub async fn create(pool: &PgPool, partitions: i16) -> sqlx::Result<()> {
        sqlx::query!(
            "insert into installation (partitions) values ($1) on conflict do nothing",
            partitions
        )
        .execute(pool)
        .await
        .map(drop)
    }

    pub async fn load(pool: &PgPool) -> sqlx::Result<Self> {
        sqlx::query_as!(Self, "select id, partitions, has_served from installation")
            .fetch_one(pool)
            .await
    }

    pub async fn set_served(pool: &PgPool) -> sqlx::Result<()> {
        sqlx::query!("update installation set has_served = true").execute(pool).await.map(drop)
    }
}
