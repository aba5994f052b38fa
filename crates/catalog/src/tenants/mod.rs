//! The organisations that buy the API.

mod announce;
pub mod caps;
mod change;
mod deletion;
pub mod grants;
pub mod plan_changes;
mod record;
pub(crate) mod scope;
mod view;

use std::collections::BTreeMap;

pub use announce::announce_plan_changes;
pub(crate) use change::Context;
pub use deletion::{Erasure, erase};
use kontingent_domain::{Calendars, Invalid, Name, PlanRef, Status, TenantChange, Text};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Created, Edit, Page, Paging, Result, Store};
pub(crate) use record::{AppliedPlan, save};
pub use record::{TenantRecord, set_close_at};
use serde::Deserialize;
use sqlx::types::Json;
use utoipa::IntoParams;
pub use view::Tenant;

use crate::{Globals, TenantScope, plans};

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

impl Context {
    /// For changing these tenants, perhaps to the `named` plans.
    pub(crate) async fn load<'a>(
        edit: &mut Edit,
        tenants: impl IntoIterator<Item = &'a TenantRecord>,
        named: impl IntoIterator<Item = &'a PlanRef>,
    ) -> sqlx::Result<Self> {
        let operations = Globals::load(&mut edit.tx).await?.operations;
        let mut versions = plans::latest(&mut edit.tx).await?;
        plans::complete(&mut edit.tx, &mut versions, tenants, named).await?;
        Ok(Self { operations, versions, now: edit.now })
    }
}

/// A repeat finds the tenant, also if its plan has changed since.
pub async fn create(store: &Store, actor: &Actor, new: TenantChange) -> Result<Created<Tenant>> {
    let mut edit = actor.edit(store, Permission::ManageTenants).await?;
    let name = new.name.clone().ok_or_else(|| Invalid::missing("name"))?;
    let known = TenantRecord::load_all(&mut edit.tx, [&name], &[]).await?.pop();
    let context =
        Context::load(&mut edit, &known, new.plan.as_ref().and_then(Option::as_ref)).await?;
    if let Some(known) = known {
        let is_on = |terms: &kontingent_domain::Subscription| {
            new.plan.iter().all(|plan| {
                change::is_on(context.versions.get(terms.plan_version_id), plan.as_ref())
            }) && new.limits.iter().all(|limits| *limits == terms.limits)
        };
        let mut again = known.clone();
        let is_same = known.timeline.iter().any(is_on)
            && again.change(TenantChange { plan: None, limits: None, ..new }, &context).is_ok()
            && again == known;
        return Created::existing(
            Tenant::new(known, &context.versions, context.now),
            is_same,
            "a tenant of this name",
        );
    }
    let mut tenants = [(None, TenantRecord::new(name, new, &context)?)];
    save(&mut edit, &context.versions, &mut tenants).await?;
    edit.commit().await?;
    let [(_, record)] = tenants;
    Ok(Created::new(Tenant::new(record, &context.versions, context.now)))
}

pub async fn update(store: &Store, tenant: &TenantScope, change: TenantChange) -> Result<Tenant> {
    let to = change.plan.clone().flatten();
    let (record, context, ()) =
        revise(store, tenant, Permission::ManageTenants, to, |record, context| {
            Ok(record.change(change, context)?)
        })
        .await?;
    Ok(Tenant::new(record, &context.versions, context.now))
}

/// Reads the tenant again, changes it and saves it, all in one transaction. `to` is the plan that
/// the change may move it to.
async fn revise<T>(
    store: &Store,
    tenant: &TenantScope,
    needs: Permission,
    to: Option<PlanRef>,
    change: impl FnOnce(&mut TenantRecord, &Context) -> Result<T>,
) -> Result<(TenantRecord, Context, T)> {
    let mut edit = tenant.edit(store, needs).await?;
    let before = TenantRecord::load(&mut *edit.tx, tenant.id).await?;
    let context = Context::load(&mut edit, [&before], &to).await?;
    let mut tenants = [(Some(before.clone()), before)];
    let outcome = change(&mut tenants[0].1, &context)?;
    save(&mut edit, &context.versions, &mut tenants).await?;
    edit.commit().await?;
    let [(_, after)] = tenants;
    Ok((after, context, outcome))
}

pub async fn get(store: &Store, tenant: &TenantScope) -> Result<Tenant> {
    let versions = tenant.versions(store).await?;
    Ok(Tenant::new(TenantRecord::clone(tenant), &versions, store.clock.now()))
}

/// By name.
pub async fn list(
    store: &Store,
    actor: &Actor,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<Tenant>> {
    let page = records(store, actor, filter, paging).await?;
    let versions = plans::versions_of(&store.postgres.pool, &page.items).await?;
    Ok(page.map(|record| Tenant::new(record, &versions, store.clock.now())))
}

pub async fn records(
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
        paging.rows()?,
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

/// By the tenants' ids, also of those that are deleted.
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
