//! Which of a tenant's closed periods have gained usage, so that a statement prices only those again.
//!
//! The last `RECENT` before the end of what is closed is always read. For anything older, a trigger
//! on `usage` leaves a note in `late_usage`.

use kontingent_domain::{Duration, TenantId, Time};
use sqlx::{PgConnection, PgPool};

/// Shorter than a month, so that it adds one period and no more.
pub(super) const RECENT: Duration = Duration::days(27);

/// The notes that a tenant has now.
#[derive(Default)]
pub(super) struct Notes {
    pub earliest: Option<Time>,
    ids: Vec<i64>,
}

impl Notes {
    /// To be read before the usage, which then has all that they tell of.
    pub async fn read(connection: &mut PgConnection, tenant: TenantId) -> sqlx::Result<Self> {
        sqlx::query_as!(
            Self,
            r#"select min(since) as earliest, coalesce(array_agg(id), '{}') as "ids!" from late_usage where tenant_id = $1"#,
            tenant.0
        )
        .fetch_one(connection)
        .await
    }

    /// Once their usage is on a final statement.
    pub async fn delete(
        &self,
        connection: &mut PgConnection,
        tenant: TenantId,
    ) -> sqlx::Result<()> {
        if !self.ids.is_empty() {
            sqlx::query!("delete from late_usage where tenant_id = $1 and id in (select unnest($2::bigint[]))", tenant.0, &self.ids)
                .execute(connection)
                .await?;
        }
        Ok(())
    }
}

/// Has all usage noted that closing up to `now` leaves behind. It waits for the postings that went
/// by the threshold before, so none of them can be both unseen and unnoted. That is once a day.
pub(super) async fn raise_threshold(pool: &PgPool, now: Time) -> sqlx::Result<()> {
    let threshold = (now - RECENT).floor(Duration::days(1)) + Duration::days(1);
    sqlx::query!(
        "with turn as materialized (select pg_advisory_xact_lock(7401, 0) from late_usage_threshold where at < $1)
         update late_usage_threshold set at = $1 from turn where at < $1",
        threshold
    )
    .execute(pool)
    .await
    .map(drop)
}
