//! Finds out who has recent usage, and therefore has counters to compare with the ledger.

use kontingent_domain::{KeyId, OperationId, TenantId, Text, Time};
use sqlx::PgPool;

/// Which of these tenants have usage from `since` on.
pub async fn active_tenants(
    pool: &PgPool,
    tenants: &[i64],
    since: Time,
) -> sqlx::Result<Vec<TenantId>> {
    sqlx::query_scalar!(
        r#"select id as "id!: TenantId" from unnest($1::bigint[]) as id
           cross join lateral (select from usage where tenant_id = id and quarter_hour >= $2 order by quarter_hour limit 1) used"#,
        tenants,
        since,
    )
    .fetch_all(pool)
    .await
}

/// Each combination of key, user and operation for which a tenant has usage from `since` on.
pub async fn active_scopes(
    pool: &PgPool,
    tenant: TenantId,
    since: Time,
) -> sqlx::Result<Vec<(Option<KeyId>, Option<Text>, OperationId)>> {
    let rows = sqlx::query!(
        "select distinct key_id, user_id, operation_id from usage where tenant_id = $1 and quarter_hour >= $2",
        tenant.0,
        since,
    );
    let rows = rows.fetch_all(pool).await?.into_iter();
    Ok(rows
        .map(|row| {
            (
                (row.key_id != 0).then_some(KeyId(row.key_id)),
                row.user_id.parse().ok(),
                OperationId(row.operation_id),
            )
        })
        .collect())
}
