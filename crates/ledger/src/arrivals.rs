//! In which regions each tenant's checks arrive, so that an operator can choose its home.

use foldhash::HashMap;
use kontingent_catalog::TenantScope;
use kontingent_domain::{Duration, Name, TenantId, Time};
use kontingent_identity::Permission;
use kontingent_store::Store;
use serde::Serialize;
use sqlx::PgPool;
use utoipa::ToSchema;

/// How many UTC days before today are kept. With today, that makes a week.
pub(crate) const DAYS_KEPT: Duration = Duration::days(6);

#[derive(Debug, Serialize, ToSchema)]
pub struct Arrivals {
    pub region: String,
    /// In the last seven days, admitted or not.
    pub checks: i64,
}

pub async fn add(
    pool: &PgPool,
    region: &Name,
    checks: &HashMap<TenantId, i64>,
    now: Time,
) -> sqlx::Result<()> {
    sqlx::query!(
        "insert into arrivals as old (day, region, tenant_id, checks)
         select $1, $2, * from unnest($3::bigint[], $4::bigint[]) order by 3
         on conflict (tenant_id, day, region) do update set checks = old.checks + excluded.checks",
        now.floor(Duration::days(1)),
        &**region,
        &Vec::from_iter(checks.keys().map(|tenant| tenant.0)),
        &Vec::from_iter(checks.values().copied()),
    )
    .execute(pool)
    .await
    .map(drop)
}

/// The busiest region first.
pub async fn of_tenant(
    store: &Store,
    tenant: &TenantScope,
) -> kontingent_store::Result<Vec<Arrivals>> {
    tenant.actor().require(Permission::Read)?;
    let all = sqlx::query_as!(
        Arrivals,
        r#"select region, sum(checks)::bigint as "checks!" from arrivals
           where tenant_id = $1 and day >= $2 group by 1 order by 2 desc, 1"#,
        tenant.id.0,
        store.clock.now().floor(Duration::days(1)) - DAYS_KEPT,
    );
    Ok(all.fetch_all(&store.postgres.pool).await?)
}
