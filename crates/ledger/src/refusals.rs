//! Counts of refusals, and of what shadow limits would have refused, by tenant, limit and hour.
//!
//! Refusals are not billed, so they have no copy in Redis: until they are posted, they are only in
//! the enforcer's memory.

use foldhash::HashMap;
use kontingent_catalog::TenantScope;
use kontingent_domain::{Interval, Name, TenantId, Time};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Page, Paging, Store};
use serde::Serialize;
use sqlx::PgConnection;
use utoipa::ToSchema;

/// What refusals are counted by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Refusal {
    /// `None` for a caller without a valid credential.
    pub tenant: Option<TenantId>,
    pub hour: Time,
    pub limit: Name,
    pub shadow: bool,
}

pub(crate) type Refusals = HashMap<Refusal, i64>;

#[derive(Debug, Serialize, ToSchema)]
pub struct RefusalCount {
    pub hour: Time,
    /// Null for callers without a credential, and once the tenant is deleted.
    pub tenant: Option<String>,
    pub limit: String,
    /// The checks were admitted, and a shadow limit would have refused them.
    pub shadow: bool,
    pub checks: i64,
    #[serde(skip)]
    tenant_id: i64,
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
    store: &Store,
    actor: &Actor,
    tenant: Option<&TenantScope>,
    during: Interval,
    limit: Option<&Name>,
    paging: &Paging,
) -> kontingent_store::Result<Page<RefusalCount>> {
    actor.require(Permission::Read)?;
    let after = paging.after_by(parse_cursor)?.unwrap_or((Time::EPOCH, -1, "", false));
    let counts = sqlx::query_as!(
        RefusalCount,
        r#"select hour, name as "tenant?", limit_name as limit, shadow, checks, tenant_id
           from refusals left join tenants on tenants.id = tenant_id
           where ($1::bigint is null or tenant_id = $1) and hour >= $2 and hour < $3
               and ($4::text is null or limit_name = $4) and (hour, tenant_id, limit_name, shadow) > ($5, $6, $7, $8)
           order by hour, tenant_id, limit_name, shadow limit $9"#,
        tenant.map(|tenant| tenant.id.0),
        during.start,
        during.end,
        limit.map(|limit| &**limit),
        after.0,
        after.1,
        after.2,
        after.3,
        paging.rows_to_fetch()?,
    );
    let counts = counts.fetch_all(&store.postgres.pool).await?;
    Ok(paging.page(counts, |count| {
        format!("{}~{}~{}~{}", count.hour, count.tenant_id, count.limit, count.shadow)
    }))
}

fn parse_cursor(cursor: &str) -> Option<(Time, i64, &str, bool)> {
    let [hour, tenant, limit, shadow] = cursor.split('~').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some((hour.parse().ok()?, tenant.parse().ok()?, limit, shadow.parse().ok()?))
}

/// One limit's refusals over a span of time.
#[derive(Debug)]
pub struct RefusalTotal {
    pub limit: String,
    pub shadow: bool,
    pub checks: i64,
    pub tenants: i64,
    pub last_hour: Time,
}

/// The refusals of each limit, the most first. With a `plan`, they are those of all tenants that
/// have ever been on it. Otherwise they are those of `tenant`, or without one those of guards.
pub async fn totals(
    store: &Store,
    actor: &Actor,
    tenant: Option<&TenantScope>,
    plan: Option<&Name>,
    during: Interval,
) -> kontingent_store::Result<Vec<RefusalTotal>> {
    actor.require(Permission::Read)?;
    let totals = sqlx::query_as!(
        RefusalTotal,
        r#"select limit_name as limit, shadow, sum(checks)::bigint as "checks!", count(distinct tenant_id) as "tenants!", max(hour) as "last_hour!"
           from refusals where hour >= $3 and hour < $4 and ($2::text is null and tenant_id = $1 or $2 is not null and tenant_id in (
               select tenant_id from subscriptions join plan_versions v on v.id = plan_version_id where plan = $2
           ))
           group by 1, 2 order by 3 desc, 1"#,
        tenant.map_or(0, |tenant| tenant.id.0),
        plan.map(|plan| &**plan),
        during.start,
        during.end,
    );
    Ok(totals.fetch_all(&store.postgres.pool).await?)
}
