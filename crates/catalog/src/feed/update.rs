//! What the feed delivers, and the queries that read it.

use std::sync::Arc;

use kontingent_domain::{
    AddOns, Features, KeyId, Limit, Limits, Money, Name, OperationId, PriceList, Pricing,
    ProjectId, SubscriptionId, TenantId, Time,
};
use kontingent_identity::Role;
use kontingent_store::SecretHash;
use serde::Deserialize;
use sqlx::{Connection, PgConnection, types::Json};

use crate::{Globals, plans, tenants::TenantRecord};

/// The changes since this revision are the whole catalog.
pub(super) const BEFORE_FIRST_REVISION: i64 = -1;

/// Everything that has changed since the last update, read in one Postgres snapshot.
pub struct Update {
    pub revision: i64,
    /// A random id of the revision. A restore or a failover can use a revision's number again, but
    /// never its mark.
    pub(super) mark: String,
    /// The update holds the whole catalog, and replaces the copy in memory.
    pub is_full_reload: bool,
    pub globals: Option<Globals>,
    /// With `globals`: the listed prices that each operation was created with.
    pub first_prices: Option<Arc<PriceList>>,
    pub plan_versions: Vec<PlanVersion>,
    pub tenants: Vec<Tenant>,
    pub projects: Vec<Project>,
    pub keys: Vec<Key>,
    pub tokens: Vec<Token>,
}

/// What an enforcer needs of a plan version. All versions stay in memory, so this is kept small.
pub struct PlanVersion {
    pub id: i32,
    pub plan: Json<Name>,
    pub limits: Json<Limits>,
    /// Sorted. `None` allows every operation.
    pub operations: Option<Json<Box<[OperationId]>>>,
    /// Sorted by operation. Leaves out each cost that equals the operation's first cost.
    pub costs: Json<Box<[(OperationId, i64)]>>,
    pub pricing: Option<Json<Pricing>>,
    pub add_ons: Json<AddOns>,
    pub features: Json<Features>,
    /// Leaves out the listed prices that equal the operation's first.
    pub prices: Json<PriceList>,
}

pub struct Tenant {
    pub record: Json<TenantRecord>,
    /// `None` is the installation's first region, even if the record names that.
    pub home: Option<Json<Name>>,
    pub grants: Json<Vec<GrantSum>>,
    /// `None` if it has never had credit.
    pub credit: Option<Json<CreditOutline>>,
}

/// What an enforcer needs to know of a tenant's credits in order to tell when to read its balance.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct CreditOutline {
    pub made: i64,
    pub voided: i64,
    /// When credits expire or were voided, in order. Those well before the latest change are left out.
    pub ends: Vec<Time>,
    /// The credits that no final statement has finished with, by their expiry: what they had left
    /// then, or when they were made.
    pub open: Vec<(Option<Time>, Money)>,
}

pub type LimitList = Box<[(Name, Limit)]>;

pub struct Project {
    pub id: ProjectId,
    pub tenant_id: TenantId,
    pub name: Json<Name>,
    /// Not a map, whose smallest node would take kilobytes for each project.
    pub limits: Option<Json<LimitList>>,
    /// See `Counter::counted_since`.
    pub counted_since: i64,
    pub is_deleted: bool,
}

/// The sum of a tenant's grants for one quota, period and subscription. Periods that ended before
/// the tenant's latest grant are left out, unless a quota may depend on them.
#[derive(Clone, Debug, Deserialize)]
pub struct GrantSum {
    pub limit_name: Name,
    /// Set only on grants that the first release made. They are not matched by name, but belong to
    /// the quotas that had `counter_id` under this subscription.
    pub bound_under: Option<SubscriptionId>,
    pub counter_id: i64,
    pub period_start: Time,
    pub subscription_id: SubscriptionId,
    pub count: i64,
    /// How many grants it is the sum of.
    pub grants: i64,
    /// For a grant that does not end with its period: when it was made, and when it expires.
    pub lasts: Option<(Time, Option<Time>)>,
}

/// One of a key's secrets. A key has several during the grace period of a rotation.
pub struct Key {
    pub id: KeyId,
    pub tenant_id: TenantId,
    pub project_id: Option<ProjectId>,
    pub secret_hash: SecretHash,
    pub limits: Option<Json<Limits>>,
    pub operations: Option<Json<Vec<Name>>>,
    /// See `Counter::counted_since`.
    pub counted_since: Option<i64>,
    /// The epoch while the key is disabled.
    pub works_until: Option<Time>,
    pub is_revoked: bool,
    pub is_test: bool,
    /// A rotation has replaced this secret.
    pub is_retired: bool,
}

pub struct Token {
    pub secret_hash: SecretHash,
    pub role: Role,
    pub works_until: Option<Time>,
}

/// Reads every row that has changed after the revision `since`.
pub(super) async fn read(connection: &mut PgConnection, since: i64) -> sqlx::Result<Update> {
    let begin = "begin isolation level repeatable read read only;
        set local plan_cache_mode = force_custom_plan";
    let mut tx = connection.begin_with(begin).await?;
    let latest = sqlx::query!(
        "select revision, mark, shared_revision from installation join revisions using (revision)"
    )
    .fetch_one(&mut *tx)
    .await?;
    let globals =
        if latest.shared_revision > since { Some(Globals::load(&mut tx).await?) } else { None };
    let first_prices =
        if globals.is_some() { Some(plans::first_prices(&mut *tx, None).await?) } else { None };
    let plan_versions = sqlx::query_as!(
        PlanVersion,
        r#"select id, to_jsonb(plan) as "plan!: _", coalesce(definition -> 'limits', '{}') as "limits!: _",
               case when definition ? 'operations' then to_jsonb(array(
                   select o.id from jsonb_array_elements_text(definition -> 'operations') as listed (name) join operations o using (name) order by 1
               )) end as "operations: _",
               (select coalesce(jsonb_agg(array[o.id, cost::bigint] order by o.id), '[]')
                from jsonb_each_text(costs) as frozen (name, cost) join operations o using (name)
                where cost::bigint <> first_cost) as "costs!: _",
               definition -> 'pricing' as "pricing: _", prices as "prices: _",
               coalesce(definition -> 'add_ons', '{}') as "add_ons!: _", coalesce(definition -> 'features', '{}') as "features!: _"
           from plan_versions where revision > $1 order by id"#,
        since
    )
    .fetch_all(&mut *tx)
    .await?;
    let tenants = sqlx::query_as!(
        Tenant,
        r#"select record as "record!: _", to_jsonb(nullif(region, (select name from regions where is_first))) as "home: _", coalesce((
               select jsonb_agg(g order by first) from (
                   select limit_name, bound_under, counter_id, period_start, subscription_id,
                          case when lasts then jsonb_build_array(created_at, expires_at) end as lasts,
                          greatest(least(sum(count), 1e15), -1e15)::bigint as count, count(*) as grants, min(position) as first
                   from grants where tenant_id = t.id and (
                       coalesce(period_end, 'infinity') > (select max(created_at) from grants where tenant_id = t.id)
                       or exists (select from grants where tenant_id = t.id and lasts)
                       or exists (
                           select from subscriptions s left join plan_versions v on v.id = plan_version_id
                           where s.tenant_id = t.id and (s.limits @? '$.*.rollover' or definition @? '$.limits.*.rollover')
                       )
                   )
                   group by 1, 2, 3, 4, 5, 6
               ) g
           ), '[]') as "grants!: _", (
               select jsonb_build_object(
                   'made', count(*), 'voided', count(voided_at),
                   'ends', coalesce(jsonb_agg(distinct least(expires_at, voided_at) order by least(expires_at, voided_at))
                       filter (where least(expires_at, voided_at) > latest - interval '62 days'), '[]'),
                   'open', coalesce(jsonb_agg(jsonb_build_array(expires_at, rest)) filter (where rest is not null and voided_at is null), '[]')
               )
               from (
                   select c.*, max(greatest(c.created_at, voided_at)) over () as latest,
                          case when c.created_at < (credit ->> 'until')::timestamptz then credit -> 'left' ->> c.id else amount::text end as rest
                   from credits c left join books using (tenant_id) where c.tenant_id = t.id
               ) c
               having count(*) > 0
           ) as "credit: _"
           from tenants t join tenant_records using (id) where revision > $1"#,
        since
    )
    .fetch_all(&mut *tx)
    .await?;
    let projects = sqlx::query_as!(
        Project,
        r#"select id as "id: _", tenant_id as "tenant_id: _", to_jsonb(name) as "name!: _",
                  (select jsonb_agg(jsonb_build_array(key, value) order by key collate "C") from jsonb_each(limits)) as "limits: _",
                  counted_since, deleted_at is not null as "is_deleted!"
           from projects where revision > $1 order by id"#,
        since
    )
    .fetch_all(&mut *tx)
    .await?;
    let keys = sqlx::query_as!(
        Key,
        r#"select id as "id: _", tenant_id as "tenant_id: _", project_id as "project_id: _", s.secret_hash as "secret_hash!: _", limits as "limits: _",
               operations as "operations: _", counted_since, revoked_at is not null as "is_revoked!", is_test,
               case when enabled then least(expires_at, works_until) else 'epoch' end as works_until,
               works_until is not null as "is_retired!"
           from keys cross join lateral (
               select keys.secret_hash, null as works_until
               union all select secret_hash, works_until from retired_secrets where key_id = id
           ) s
           where revision > $1"#,
        since
    )
    .fetch_all(&mut *tx)
    .await?;
    let tokens = sqlx::query_as!(
        Token,
        r#"select secret_hash as "secret_hash: _", role,
               case when revoked_at is null then expires_at else 'epoch' end as works_until
           from tokens where revision > $1"#,
        since
    )
    .fetch_all(&mut *tx)
    .await?;
    tx.commit().await?;
    Ok(Update {
        revision: latest.revision,
        mark: latest.mark,
        is_full_reload: since == BEFORE_FIRST_REVISION,
        globals,
        first_prices,
        plan_versions,
        tenants,
        projects,
        keys,
        tokens,
    })
}
