use sqlx::PgPool;

/// What is fixed when a database is first migrated.
#[derive(Clone, Debug)]
pub struct Installation {
    pub id: String,
    pub partitions: i16,
}

impl Installation {
    pub const DEFAULT_PARTITIONS: i16 = 64;

    /// Does nothing to a database that has one.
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
        sqlx::query_as!(Self, "select id, partitions from installation").fetch_one(pool).await
    }
}
