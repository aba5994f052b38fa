//! Counts of refusals, and of what shadow limits would have refused, by tenant, limit and hour.
//!
//! Refusals are not billed, so they have no copy in Redis: until they are posted, they are only in
//! the enforcer's memory.

use foldhash::HashMap;
use kontingent_catalog::TenantScope;
use kontingent_domain::{Interval, Name, SubscriptionId, TenantId, Time};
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
    /// The tenant's subscription, which says whose plan's limit it was.
    pub subscription: Option<SubscriptionId>,
    /// See `Limit::fingerprint`.
    pub fingerprint: i64,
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
        "insert into refusals as old (tenant_id, hour, limit_name, shadow, subscription_id, fingerprint, checks)
         select * from unnest($1::bigint[], $2::timestamptz[], $3::text[], $4::bool[], $5::bigint[], $6::bigint[], $7::bigint[])
         order by 1, 2, 3, 4, 5, 6
         on conflict on constraint refusals_pkey do update set checks = old.checks + excluded.checks",
        &refusals.keys().map(|refusal| refusal.tenant.map_or(0, |tenant| tenant.0)).collect::<Vec<_>>(),
        refusals.keys().map(|refusal| refusal.hour).collect::<Vec<_>>() as _,
        refusals.keys().map(|refusal| &*refusal.limit).collect::<Vec<_>>() as _,
        &refusals.keys().map(|refusal| refusal.shadow).collect::<Vec<_>>(),
        &refusals.keys().map(|refusal| refusal.subscription.map_or(0, |id| id.0)).collect::<Vec<_>>(),
        &refusals.keys().map(|refusal| refusal.fingerprint).collect::<Vec<_>>(),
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
        r#"select hour, name as "tenant?", limit_name as limit, shadow, sum(checks)::bigint as "checks!", tenant_id
           from refusals left join tenants on tenants.id = tenant_id
           where ($1::bigint is null or tenant_id = $1) and hour >= $2 and hour < $3
               and ($4::text is null or limit_name = $4) and (hour, tenant_id, limit_name, shadow) > ($5, $6, $7, $8)
           group by hour, tenant_id, limit_name, shadow, name order by hour, tenant_id, limit_name, shadow limit $9"#,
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

/// How often one limit has refused one tenant.
#[derive(Debug)]
pub struct RefusalTotal {
    /// `None` for callers without a credential.
    pub tenant: Option<String>,
    pub limit: String,
    pub shadow: bool,
    /// 0 unless the totals were asked for `by_definition`.
    pub fingerprint: i64,
    pub checks: i64,
    pub last_hour: Time,
}

/// Which refusals to add up. The default is all of them.
#[derive(Default)]
pub struct Selection<'a> {
    pub tenant: Option<&'a TenantScope>,
    /// Only those of callers without a credential.
    pub anonymous: bool,
    /// Only those of tenants who were on this plan at the time.
    pub plan: Option<&'a Name>,
    /// Keep the refusals apart that a limit made before and after an edit.
    pub by_definition: bool,
}

/// The largest first.
pub async fn totals(
    store: &Store,
    actor: &Actor,
    selection: Selection<'_>,
    during: Interval,
) -> kontingent_store::Result<Vec<RefusalTotal>> {
    actor.require(Permission::Read)?;
    let totals = sqlx::query_as!(
        RefusalTotal,
        r#"select (select name from tenants where id = tenant_id) as tenant, limit_name as limit, shadow,
               case when $5 then fingerprint else 0 end as "fingerprint!", sum(checks)::bigint as "checks!", max(hour) as "last_hour!"
           from refusals
           where hour >= $3 and hour < $4 and ($1::bigint is null or tenant_id = $1)
               and ($2::text is null or (tenant_id, subscription_id) in (
                   select tenant_id, s.id from subscriptions s join plan_versions v on v.id = plan_version_id where plan = $2
               ))
           group by tenant_id, 2, 3, 4 order by 5 desc, 1, 2"#,
        selection.tenant.map(|tenant| tenant.id.0).or(selection.anonymous.then_some(0)),
        selection.plan.map(|plan| &**plan),
        during.start,
        during.end,
        selection.by_definition,
    );
    Ok(totals.fetch_all(&store.postgres.pool).await?)
}
