//! What the feed delivers, and the queries that read it.

use kontingent_domain::{KeyId, Limits, Name, OperationId, SubscriptionId, TenantId, Time};
use kontingent_identity::Role;
use kontingent_store::SecretHash;
use serde::Deserialize;
use sqlx::{Connection, PgConnection, types::Json};

use crate::{Globals, tenants::TenantRecord};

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
    pub plan_versions: Vec<PlanVersion>,
    pub tenants: Vec<Tenant>,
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
}

pub struct Tenant {
    pub record: Json<TenantRecord>,
    pub grants: Json<Vec<GrantSum>>,
}

/// The sum of a tenant's grants for one quota, period and subscription. Periods that ended before
/// the tenant's latest grant are left out.
#[derive(Debug, Deserialize)]
pub struct GrantSum {
    pub limit_name: Name,
    /// Set only on grants that the first release made. They are not matched by name, but belong to
    /// the quotas that had `counter_id` under this subscription.
    pub bound_under: Option<SubscriptionId>,
    pub counter_id: i64,
    pub period_start: Time,
    pub subscription_id: SubscriptionId,
    pub count: i64,
}

/// One of a key's secrets. A key has several during the grace period of a rotation.
pub struct Key {
    pub id: KeyId,
    pub tenant_id: TenantId,
    pub secret_hash: SecretHash,
    pub limits: Option<Json<Limits>>,
    pub operations: Option<Json<Vec<Name>>>,
    pub works_until: Option<Time>,
    pub revoked: bool,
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
    let plan_versions = sqlx::query_as!(
        PlanVersion,
        r#"select id, to_jsonb(plan) as "plan!: _", coalesce(definition -> 'limits', '{}') as "limits!: _",
               case when definition ? 'operations' then to_jsonb(array(
                   select o.id from jsonb_array_elements_text(definition -> 'operations') as listed (name) join operations o using (name) order by 1
               )) end as "operations: _",
               (select coalesce(jsonb_agg(array[o.id, cost::bigint] order by o.id), '[]')
                from jsonb_each_text(costs) as frozen (name, cost) join operations o using (name)
                where cost::bigint <> first_cost) as "costs!: _"
           from plan_versions where revision > $1 order by id"#,
        since
    )
    .fetch_all(&mut *tx)
    .await?;
    let tenants = sqlx::query_as!(
        Tenant,
        r#"select record as "record!: _", coalesce((
               select jsonb_agg(g) from (
                   select limit_name, bound_under, counter_id, period_start, subscription_id,
                       greatest(least(sum(count), 1e15), -1e15)::bigint as count
                   from grants where tenant_id = t.id
                       and coalesce(period_end, 'infinity') > (select max(created_at) from grants where tenant_id = t.id)
                   group by 1, 2, 3, 4, 5
               ) g
           ), '[]') as "grants!: _"
           from tenants t join tenant_records using (id) where revision > $1"#,
        since
    )
    .fetch_all(&mut *tx)
    .await?;
    let keys = sqlx::query_as!(
        Key,
        r#"select id as "id: _", tenant_id as "tenant_id: _", s.secret_hash as "secret_hash!: _", limits as "limits: _",
               operations as "operations: _", least(expires_at, works_until) as works_until, revoked_at is not null as "revoked!",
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
        plan_versions,
        tenants,
        keys,
        tokens,
    })
}
