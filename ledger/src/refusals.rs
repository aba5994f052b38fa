//! Refusals, and what shadow limits would have refused, by tenant, limit and hour. They are not
//! billed, so an enforcer keeps one copy of them, in memory.

use foldhash::HashMap;
use kontingent_catalog::{Actor, Catalog, Permission, TenantScope};
use kontingent_domain::{Interval, Name, TenantId, Time};
use serde::Serialize;
use sqlx::PgConnection;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Refusal {
    /// `None` for a caller without a valid credential.
    pub tenant: Option<TenantId>,
    pub hour: Time,
    pub limit: Name,
    pub shadow: bool,
}

pub(crate) type Refusals = HashMap<Refusal, i64>;

#[derive(Debug, Serialize)]
pub struct Line {
    pub hour: Time,
    pub tenant: Option<String>,
    pub limit: String,
    pub shadow: bool,
    pub checks: i64,
}

pub(crate) async fn write(connection: &mut PgConnection, refusals: &Refusals) -> sqlx::Result<()> {
    if refusals.is_empty() {
        return Ok(());
    }
    sqlx::query!(
        "insert into refusals as old (tenant_id, hour, limit_name, shadow, checks)
         select * from unnest($1::bigint[], $2::timestamptz[], $3::text[], $4::bool[], $5::bigint[]) order by 1, 2, 3, 4
         on conflict on constraint refusals_pkey do update set checks = old.checks + excluded.checks",
        &refusals.keys().map(|refusal| refusal.tenant.map_or(0, |tenant| tenant.0)).collect::<Vec<_>>(),
        refusals.keys().map(|refusal| refusal.hour).collect::<Vec<_>>() as _,
        refusals.keys().map(|refusal| &*refusal.limit).collect::<Vec<_>>() as _,
        &refusals.keys().map(|refusal| refusal.shadow).collect::<Vec<_>>(),
        &refusals.values().copied().collect::<Vec<_>>(),
    )
    .execute(connection)
    .await
    .map(drop)
}

/// One tenant's refusals or everybody's, in the hours that begin within `during`.
pub async fn list(
    catalog: &Catalog,
    actor: &Actor,
    tenant: Option<&TenantScope>,
    during: Interval,
) -> kontingent_catalog::Result<Vec<Line>> {
    actor.require(Permission::Read)?;
    let lines = sqlx::query_as!(
        Line,
        r#"select hour, name as "tenant?", limit_name as limit, shadow, checks
           from refusals left join tenants on tenants.id = tenant_id
           where ($1::bigint is null or tenant_id = $1) and hour >= $2 and hour < $3
           order by hour, name, limit_name, shadow"#,
        tenant.map(|tenant| tenant.id().0),
        during.start,
        during.end,
    );
    Ok(lines.fetch_all(&catalog.postgres.pool).await?)
}
