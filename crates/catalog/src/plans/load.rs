//! Reads plan versions from Postgres.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kontingent_domain::{Name, Plan, PlanRef, PlanVersion, PriceList, Pricing, Versions};
use kontingent_store::Error;
use sqlx::{PgConnection, PgExecutor, types::Json};

use crate::tenants::TenantRecord;

async fn load_by_ids(from: impl PgExecutor<'_>, ids: &[i32]) -> sqlx::Result<Vec<PlanVersion>> {
    let versions = sqlx::query_scalar!(
        r#"select to_jsonb(v) as "version!: Json<PlanVersion>" from plan_versions v where id = any($1) order by id"#,
        ids
    );
    Ok(versions.fetch_all(from).await?.into_iter().map(|version| version.0).collect())
}

/// The latest version of each plan. A version can be large, so older ones are read only where they
/// are needed, by `load_referenced`.
pub(crate) async fn load_latest(connection: &mut PgConnection) -> sqlx::Result<Versions> {
    let ids = sqlx::query_scalar!(r#"select max(id) as "id!" from plan_versions group by plan"#);
    let ids = ids.fetch_all(&mut *connection).await?;
    let mut versions: Versions = load_by_ids(&mut *connection, &ids).await?.into_iter().collect();
    versions.first_prices = first_prices(connection, None).await?;
    Ok(versions)
}

/// Adds to `versions`, which comes from `load_latest`: every version that the tenants were, are or
/// will be on, the `named` versions, and every version that follows when one of these ends.
pub(crate) async fn load_referenced<'a>(
    connection: &mut PgConnection,
    versions: &mut Versions,
    tenants: impl IntoIterator<Item = &'a TenantRecord>,
    named: impl IntoIterator<Item = &'a PlanRef>,
) -> sqlx::Result<()> {
    let (mut ids, mut named) =
        (version_ids_of(tenants), named.into_iter().cloned().collect::<Vec<_>>());
    ids.retain(|id| versions.get(Some(*id)).is_none());
    loop {
        named.extend(
            versions.all().filter_map(|known| known.definition.ends.as_ref()?.then.clone()),
        );
        let missing = named.drain(..).filter(|wanted| !versions.has(wanted));
        let (plans, numbers): (Vec<_>, Vec<_>) =
            missing.filter_map(|wanted| Some((wanted.name.to_string(), wanted.version?))).unzip();
        if !plans.is_empty() {
            let found = sqlx::query_scalar!(
                "select id from plan_versions where (plan, version) in (select * from unnest($1::text[], $2::int[]))",
                &plans,
                &numbers,
            );
            ids.extend(found.fetch_all(&mut *connection).await?);
        }
        if ids.is_empty() {
            return Ok(());
        }
        for id in ids.drain(..) {
            load_by_ids(&mut *connection, &[id])
                .await?
                .into_iter()
                .for_each(|found| versions.add(found));
        }
    }
}

/// Adds every version of one plan to `versions`.
pub(super) async fn load_all_of(
    connection: &mut PgConnection,
    versions: &mut Versions,
    plan: &Name,
) -> sqlx::Result<()> {
    let ids = sqlx::query_scalar!("select id from plan_versions where plan = $1", &**plan);
    let mut ids = ids.fetch_all(&mut *connection).await?;
    ids.retain(|id| versions.get(Some(*id)).is_none());
    load_by_ids(&mut *connection, &ids).await?.into_iter().for_each(|found| versions.add(found));
    load_referenced(connection, versions, [], []).await
}

/// The versions that the tenants were, are or will be on.
pub async fn versions_of<'a>(
    connection: &mut PgConnection,
    tenants: impl IntoIterator<Item = &'a TenantRecord>,
) -> sqlx::Result<Versions> {
    let tenants: Vec<_> = tenants.into_iter().collect();
    let ids = version_ids_of(tenants.iter().copied());
    let mut versions: Versions = load_by_ids(&mut *connection, &ids).await?.into_iter().collect();
    if bills_listed_prices(tenants, &versions) {
        versions.first_prices = first_prices(connection, None).await?;
    }
    Ok(versions)
}

/// Like `versions_of`, but with no more than it takes to price the tenants' usage of these
/// operations. With thousands of operations, that is much less.
pub async fn versions_for_pricing(
    connection: &mut PgConnection,
    tenants: &[TenantRecord],
    operations: &BTreeSet<&str>,
) -> sqlx::Result<Versions> {
    let operations: Vec<_> = operations.iter().copied().collect();
    let versions = sqlx::query_scalar!(
        r#"select jsonb_build_object(
               'id', id, 'plan', plan, 'version', version, 'definition', definition - '{costs,operations}'::text[],
               'costs', '{}'::jsonb, 'created_at', created_at, 'prices', (
                   select coalesce(jsonb_object_agg(key, value), '{}') from jsonb_each(prices) where key in (select unnest($2::text[]))
               )
           ) as "version!: Json<PlanVersion>"
           from plan_versions where id = any($1) order by id"#,
        &version_ids_of(tenants),
        &operations as _,
    );
    let mut versions: Versions =
        versions.fetch_all(&mut *connection).await?.into_iter().map(|own| own.0).collect();
    if bills_listed_prices(tenants, &versions) {
        versions.first_prices = first_prices(connection, Some(&operations)).await?;
    }
    Ok(versions)
}

fn bills_listed_prices<'a>(
    tenants: impl IntoIterator<Item = &'a TenantRecord>,
    versions: &Versions,
) -> bool {
    let mut subscriptions = tenants.into_iter().flat_map(|tenant| tenant.timeline.iter());
    subscriptions.any(|terms| terms.prices(versions).is_some_and(Pricing::has_listed_charge))
}

pub(super) fn has_listed_charge(version: &PlanVersion) -> bool {
    version.definition.pricing.as_ref().is_some_and(Pricing::has_listed_charge)
}

/// Of these operations, or with `None` of all.
pub async fn first_prices(
    from: impl PgExecutor<'_>,
    operations: Option<&[&str]>,
) -> sqlx::Result<Arc<PriceList>> {
    let prices = sqlx::query_scalar!(
        r#"select coalesce(jsonb_object_agg(name, first_prices), '{}') as "prices!: Json<PriceList>" from (
               select name, first_prices from operations where $1::text[] is null
               union all
               select name, first_prices from operations where name = any($1)
           ) wanted where first_prices is not null"#,
        operations as _,
    );
    Ok(Arc::new(prices.fetch_one(from).await?.0))
}

fn version_ids_of<'a>(tenants: impl IntoIterator<Item = &'a TenantRecord>) -> Vec<i32> {
    let subscriptions = tenants.into_iter().flat_map(|tenant| tenant.timeline.iter());
    let ids: BTreeSet<_> = subscriptions.filter_map(|terms| terms.plan_version_id).collect();
    ids.into_iter().collect()
}

pub(crate) fn latest_definitions(versions: &Versions) -> BTreeMap<Name, Plan> {
    versions.all_latest().map(|latest| (latest.plan.clone(), latest.definition.clone())).collect()
}

pub(super) fn unknown_plan(plan: &str) -> Error {
    Error::NotFound(format!("there is no plan `{plan}`"))
}
