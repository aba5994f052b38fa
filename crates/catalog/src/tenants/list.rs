//! Lists and searches tenants.

use std::collections::BTreeMap;

use kontingent_domain::{Calendars, Name, PlanRef, Status, TenantId, Text, Time};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Page, Paging, Result, Store, search_pattern};
use serde::Deserialize;
use sqlx::types::Json;
use utoipa::IntoParams;

use super::{Tenant, TenantRecord, TenantScope};
use crate::plans;

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// A part of the name, display name or billing reference; or the id.
    pub search: Option<Text>,
    /// The plan that they are on now.
    pub plan: Option<Name>,
    pub plan_version: Option<i32>,
    /// A plan, or one of its versions, that a pending change will move them to.
    pub moving_to: Option<PlanRef>,
    pub status: Option<Status>,
    pub billing_reference: Option<Text>,
    /// Their home.
    pub region: Option<Name>,
}

/// Ordered by name.
pub async fn list(
    store: &Store,
    actor: &Actor,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<Tenant>> {
    describe(store, list_records(store, actor, filter, paging).await?).await
}

pub async fn describe(store: &Store, page: Page<TenantRecord>) -> Result<Page<Tenant>> {
    let versions =
        plans::versions_of(&mut *store.postgres.pool.acquire().await?, &page.items).await?;
    Ok(page.map(|record| Tenant::new(record, &versions, store.clock.now())))
}

/// Like `list`, but returns the tenants as they are stored.
pub async fn list_records(
    store: &Store,
    actor: &Actor,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<TenantRecord>> {
    actor.require(Permission::Read)?;
    let (pool, now) = (&store.postgres.pool, store.clock.now());
    let records = sqlx::query_scalar!(
        r#"select record as "record!: Json<TenantRecord>" from tenant_records where id = any(array(
               select id from tenants t
               where name > $1 and ($3::tenant_status is null or status = $3) and ($4::text is null or billing_reference = $4)
                   and ($5::text is null or public_id = $5
                       or concat_ws(E'\n', name, display_name, billing_reference) ~ $9)
                   and ($6::text is null and $7::int is null or (
                       select plan_version_id from subscriptions where tenant_id = t.id and (starts_at <= $8 or not scheduled)
                       order by starts_at desc, id desc limit 1
                   ) in (select id from plan_versions where plan = coalesce($6, plan) and version = coalesce($7, version)))
                   and ($10::text is null or id in (
                       select tenant_id from subscriptions join plan_versions v on v.id = plan_version_id
                       where scheduled and starts_at > $8 and plan = $10 and version = coalesce($11, version)
                   ))
                   and ($12::text is null or $12 = coalesce(region, (select name from regions where is_first)))
               order by name limit $2
           ))
           order by name"#,
        paging.cursor.as_deref().unwrap_or_default(),
        paging.rows_to_fetch()?,
        filter.status,
        filter.billing_reference.as_deref(),
        filter.search.as_deref(),
        filter.plan.as_deref(),
        filter.plan_version,
        now,
        filter.search.as_deref().map(search_pattern),
        filter.moving_to.as_ref().map(|plan| &*plan.name),
        filter.moving_to.as_ref().and_then(|plan| plan.version),
        filter.region.as_deref(),
    );
    Ok(paging
        .page(records.fetch_all(pool).await?, |record| record.label().to_owned())
        .map(|record| record.0))
}

/// Each tenant's calendars, by its public id. Deleted tenants are included. With `only`, the ids
/// are taken to be that tenant's.
pub async fn calendars_of(
    store: &Store,
    actor: &Actor,
    only: Option<&TenantScope>,
    ids: &[String],
) -> Result<BTreeMap<String, Calendars>> {
    if let Some(tenant) = only {
        return Ok([(tenant.public_id.clone(), tenant.calendars.clone())].into());
    }
    actor.require(Permission::Read)?;
    let rows = sqlx::query!(
        r#"select public_id, calendars as "calendars: Json<Calendars>" from tenants where public_id = any($1)"#,
        ids
    );
    let rows = rows.fetch_all(&store.postgres.pool).await?;
    Ok(rows.into_iter().map(|row| (row.public_id, row.calendars.0)).collect())
}

/// How many tenants there are, counted no further than `most`.
pub async fn count_up_to(store: &Store, most: i64) -> sqlx::Result<i64> {
    let count = sqlx::query_scalar!(
        r#"select count(*) as "count!" from (select from tenants where name is not null limit $1) found"#,
        most
    );
    count.fetch_one(&store.postgres.pool).await
}

pub async fn deleted_since(store: &Store, since: Time) -> sqlx::Result<Vec<TenantId>> {
    let ids = sqlx::query_scalar!(
        r#"select id as "id: TenantId" from tenants where deleted_at >= $1"#,
        since
    );
    ids.fetch_all(&store.postgres.pool).await
}
