//! Lists and searches tenants.

use std::collections::BTreeMap;

use kontingent_domain::{Calendars, Name, Status, Text};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Page, Paging, Result, Store};
use serde::Deserialize;
use sqlx::types::Json;
use utoipa::IntoParams;

use super::{Tenant, TenantRecord};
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
    pub status: Option<Status>,
    pub billing_reference: Option<Text>,
}

/// Ordered by name.
pub async fn list(
    store: &Store,
    actor: &Actor,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<Tenant>> {
    let page = list_records(store, actor, filter, paging).await?;
    let versions = plans::versions_of(&store.postgres.pool, &page.items).await?;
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
                       or strpos(lower(concat_ws(E'\n', name, display_name, billing_reference)), lower($5)) > 0)
                   and ($6::text is null and $7::int is null or (
                       select plan_version_id from subscriptions where tenant_id = t.id and (starts_at <= $8 or not scheduled)
                       order by starts_at desc, id desc limit 1
                   ) in (select id from plan_versions where plan = coalesce($6, plan) and version = coalesce($7, version)))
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
    );
    Ok(paging
        .page(records.fetch_all(pool).await?, |record| record.label().to_owned())
        .map(|record| record.0))
}

/// Each tenant's calendars, by its public id. Deleted tenants are included.
pub async fn calendars(
    store: &Store,
    actor: &Actor,
    ids: &[String],
) -> Result<BTreeMap<String, Calendars>> {
    actor.require(Permission::Read)?;
    let rows = sqlx::query!(
        r#"select public_id, calendars as "calendars: Json<Calendars>" from tenants where public_id = any($1)"#,
        ids
    );
    let rows = rows.fetch_all(&store.postgres.pool).await?;
    Ok(rows.into_iter().map(|row| (row.public_id, row.calendars.0)).collect())
}
