//! Tracks which of a tenant's closed periods have gained usage, so that the next statement does not
//! have to price all of them again.
//!
//! The last `RECENT` of closed time is always priced again. When usage older than a threshold is
//! written, a trigger on `usage` leaves a note in the table `late_usage`.

use kontingent_domain::{Duration, TenantId, Time};
use sqlx::{PgConnection, PgPool};

/// Shorter than any month, so that it reaches into the last closed period and no further.
pub(super) const RECENT: Duration = Duration::days(27);

/// A tenant's rows in `late_usage`.
#[derive(Default)]
pub(super) struct LateUsageNotes {
    /// The time of the oldest usage that was noted.
    pub earliest: Option<Time>,
    ids: Vec<i64>,
}

impl LateUsageNotes {
    /// Call this before reading the usage, so that the usage includes everything that was noted.
    pub async fn read(connection: &mut PgConnection, tenants: &[i64]) -> sqlx::Result<Vec<Self>> {
        sqlx::query_as!(
            Self,
            r#"select earliest, ids as "ids!" from unnest($1::bigint[]) with ordinality as t (id, position) cross join lateral (
                   select min(since) as earliest, coalesce(array_agg(id), '{}') as ids from late_usage where tenant_id = t.id
               ) notes order by position"#,
            tenants
        )
        .fetch_all(connection)
        .await
    }

    /// Call this once the noted usage is on a final statement. Notes added since `read` stay.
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

/// Moves the threshold, so that the trigger notes all usage that is no longer `RECENT` once periods
/// are closed up to `now`. The threshold moves once a day.
///
/// The update waits for the postings that have read the old threshold. Otherwise one of them could
/// be neither seen by closing nor noted.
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
