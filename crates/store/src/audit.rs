//! Writing the audit log. `kontingent_identity::audit` reads it.

use kontingent_domain::{TenantId, Time};
use sqlx::PgConnection;

use crate::{Change, ROWS_PER_STATEMENT, json};

pub(crate) async fn write(
    connection: &mut PgConnection,
    actor: &str,
    changes: &[Change],
    now: Time,
) -> sqlx::Result<()> {
    for changes in changes.chunks(ROWS_PER_STATEMENT) {
        sqlx::query!(
            "insert into audit (at, actor, kind, name, tenant_id, before, after)
             select $1, $2, kind, name, tenant, before, after
             from rows from (jsonb_populate_recordset(null::audit, $3)) with ordinality
             join unnest($4::bigint[]) with ordinality as tenants (tenant, ordinality) using (ordinality)
             order by ordinality",
            now,
            actor,
            json(&changes),
            changes.iter().map(|change| change.tenant_id.map(|id| id.0)).collect::<Vec<_>>() as _,
        )
        .execute(&mut *connection)
        .await?;
    }
    Ok(())
}

/// Erases the content of a deleted tenant's entries. They still say who did what kind of thing, and
/// when.
pub async fn erase_tenant(
    connection: &mut PgConnection,
    tenant: TenantId,
    public_id: &str,
) -> sqlx::Result<()> {
    sqlx::query!(
        "update audit set name = $2, before = null, after = null where tenant_id = $1",
        tenant.0,
        public_id,
    )
    .execute(connection)
    .await
    .map(drop)
}
