//! Finds out who has recent usage, and therefore has counters to compare with the ledger.

use kontingent_domain::{KeyId, OperationId, ProjectId, TenantId, Time};
use sqlx::PgPool;

use super::Scope;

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

/// Each combination of project, key, user and operation for which a tenant has usage from `since` on.
pub async fn active_scopes(
    pool: &PgPool,
    tenant: TenantId,
    since: Time,
) -> sqlx::Result<Vec<Scope>> {
    let rows = sqlx::query!(
        "select distinct project_id, key_id, user_id, operation_id from usage where tenant_id = $1 and quarter_hour >= $2",
        tenant.0,
        since,
    );
    let scopes = rows.fetch_all(pool).await?.into_iter().map(|row| Scope {
        project: (row.project_id != 0).then_some(ProjectId(row.project_id)),
        key: (row.key_id != 0).then_some(KeyId(row.key_id)),
        user: row.user_id.parse().ok(),
        operation: Some(OperationId(row.operation_id)),
    });
    Ok(scopes.collect())
}
