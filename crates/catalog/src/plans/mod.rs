//! The versions of plans, and moving tenants between them.

use std::collections::{BTreeMap, BTreeSet};

use kontingent_domain::{Invalid, Limit, Mode, Name, Plan, PlanRef, PlanVersion, Time, Versions};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Change, Edit, Error, Page, Paging, Result, Store, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{PgConnection, PgExecutor, types::Json};
use utoipa::ToSchema;

use crate::{
    entries,
    tenants::{Context, TenantRecord, plan_changes::When, save},
};

/// Ends the name of a shadow limit that is to replace the limit of the name before it.
pub const ON_TRIAL: &str = "-trial";

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = PlanVersion)]
pub struct Version {
    pub version: i32,
    pub created_at: Time,
    /// How many are on it now.
    pub tenant_count: i64,
    /// What each operation costs on it. One that was added later has its first cost.
    pub operation_costs: BTreeMap<Name, i64>,
    #[serde(flatten)]
    pub definition: Plan,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(example = json!({"version": 1, "tenants": ["acme"], "at": "now"}))]
pub struct Migration {
    /// Default: the latest.
    pub version: Option<i32>,
    /// Default: all who are on the plan.
    pub tenants: Option<BTreeSet<Name>>,
    /// Only those who are on this version.
    pub from_version: Option<i32>,
    pub at: When,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = MigrationResult)]
pub struct Migrated {
    pub version: i32,
    /// How many tenants were, or will be. The others are on that version already.
    pub moved: usize,
}

async fn with_ids(from: impl PgExecutor<'_>, ids: &[i32]) -> sqlx::Result<Vec<PlanVersion>> {
    let versions = sqlx::query_scalar!(
        r#"select to_jsonb(v) as "version!: Json<PlanVersion>" from plan_versions v where id = any($1) order by id"#,
        ids
    );
    Ok(versions.fetch_all(from).await?.into_iter().map(|version| version.0).collect())
}

/// Each plan's. A version can be large, so older ones are read only where they are needed.
pub(crate) async fn latest(connection: &mut PgConnection) -> sqlx::Result<Versions> {
    let ids = sqlx::query_scalar!(r#"select max(id) as "id!" from plan_versions group by plan"#);
    let ids = ids.fetch_all(&mut *connection).await?;
    Ok(with_ids(connection, &ids).await?.into_iter().collect())
}

/// Adds the versions that the tenants are on at any time, those that are `named`, and all that
/// trials among them end in. `versions` has the latest ones already.
pub(crate) async fn complete<'a>(
    connection: &mut PgConnection,
    versions: &mut Versions,
    tenants: impl IntoIterator<Item = &'a TenantRecord>,
    named: impl IntoIterator<Item = &'a PlanRef>,
) -> sqlx::Result<()> {
    let (mut ids, mut named) = (ids_of(tenants), named.into_iter().cloned().collect::<Vec<_>>());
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
            with_ids(&mut *connection, &[id])
                .await?
                .into_iter()
                .for_each(|found| versions.add(found));
        }
    }
}

/// Those that the tenants were, are or will be on.
pub async fn versions_of<'a>(
    from: impl PgExecutor<'_>,
    tenants: impl IntoIterator<Item = &'a TenantRecord>,
) -> sqlx::Result<Versions> {
    Ok(with_ids(from, &ids_of(tenants)).await?.into_iter().collect())
}

fn ids_of<'a>(tenants: impl IntoIterator<Item = &'a TenantRecord>) -> Vec<i32> {
    let subscriptions = tenants.into_iter().flat_map(|tenant| tenant.timeline.iter());
    let ids: BTreeSet<_> = subscriptions.filter_map(|terms| terms.plan_version_id).collect();
    ids.into_iter().collect()
}

/// What people compare two versions by: the definition, with what every operation costs.
pub fn describe(definition: &Plan, costs: &BTreeMap<Name, i64>) -> Value {
    let mut description = json(definition);
    description["costs"] = json(costs);
    description
}

fn unknown(plan: &str) -> Error {
    Error::NotFound(format!("there is no plan `{plan}`"))
}

/// Oldest first.
pub async fn versions(
    store: &Store,
    actor: &Actor,
    plan: &Name,
    paging: &Paging,
) -> Result<Page<Version>> {
    actor.require(Permission::Read)?;
    let rows = sqlx::query!(
        r#"select to_jsonb(v) as "version!: Json<PlanVersion>", (
               select count(*) from subscriptions s
               where plan_version_id = v.id and (starts_at <= $2 or not scheduled) and not exists (
                   select from subscriptions next
                   where next.tenant_id = s.tenant_id and (next.starts_at, next.id) > (s.starts_at, s.id)
                       and (next.starts_at <= $2 or not next.scheduled)
               )
           ) as "tenants!"
           from plan_versions v where plan = $1 and version > $3 order by v.version limit $4"#,
        &**plan,
        store.clock.now(),
        paging.after()?.unwrap_or(0_i32),
        paging.rows()?,
    );
    let rows = rows.fetch_all(&store.postgres.pool).await?;
    if rows.is_empty() && paging.cursor.is_none() {
        return Err(unknown(plan));
    }
    Ok(paging.page(rows, |row| row.version.version).map(|row| {
        let PlanVersion { version, definition, costs, created_at, .. } = row.version.0;
        Version {
            version,
            created_at,
            tenant_count: row.tenants,
            operation_costs: costs,
            definition,
        }
    }))
}

/// Moves all of them, or none.
pub async fn migrate(
    store: &Store,
    actor: &Actor,
    plan: &Name,
    migration: Migration,
) -> Result<Migrated> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let migrated = migrate_in(&mut edit, plan, migration).await?;
    edit.commit().await?;
    Ok(migrated)
}

async fn migrate_in(edit: &mut Edit, plan: &Name, migration: Migration) -> Result<Migrated> {
    let everybody = migration.tenants.is_none().then(|| plan.clone());
    let mut missing = migration.tenants.unwrap_or_default();
    let tenants = TenantRecord::load_all(&mut edit.tx, &missing, everybody.as_slice()).await?;
    let to = PlanRef { name: plan.clone(), version: migration.version };
    let context = &Context::load(edit, &tenants, [&to]).await?;
    context.versions.latest(plan).ok_or_else(|| unknown(plan))?;
    let to = context.versions.resolve(&to).map_err(|invalid| invalid.within("version"))?;
    let mut moved = Vec::new();
    for before in tenants {
        edit.keep_alive().await?;
        let (at, mut after) = (migration.at.time(&before, context.now)?, before.clone());
        let on = before.version(&context.versions, at).filter(|on| on.plan == *plan);
        if on.is_none_or(|on| migration.from_version.is_some_and(|from| from != on.version)) {
            continue;
        }
        missing.remove(before.label());
        if after
            .migrate(to, at, context)
            .map_err(|invalid| invalid.within(before.label()).within("tenants"))?
        {
            moved.push((Some(before), after));
        }
    }
    if !missing.is_empty() {
        let names = kontingent_domain::listing(missing);
        return Err(Invalid::at(
            "tenants",
            format!("these are not on the plan `{plan}` then: {names}"),
        )
        .into());
    }
    save(edit, &context.versions, &mut moved).await?;
    Ok(Migrated { version: to.version, moved: moved.len() })
}

/// Makes a version in which a shadow limit refuses, and moves those who had it in shadow there.
/// Returns how many they were.
pub async fn enforce(store: &Store, actor: &Actor, plan: &Name, limit: &Name) -> Result<usize> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let before = latest(&mut edit.tx).await?;
    let mut definition = before.latest(plan).ok_or_else(|| unknown(plan))?.definition.clone();
    let limits = &mut definition.limits;
    let tried = limits.remove(limit).filter(|limit| limit.mode == Mode::Shadow);
    let tried = tried.ok_or_else(|| Invalid::new("this limit is no longer in shadow"))?;
    let replaced = limit.strip_suffix(ON_TRIAL).filter(|old| limits.contains_key(*old));
    let enforced = Limit { mode: Mode::Enforce, ..tried.clone() };
    limits.insert(replaced.map_or(limit.clone(), Name::convert), enforced);
    entries::change(&mut edit, plan, Some(definition)).await?;

    let in_shadow = sqlx::query_scalar!(
        "select version from plan_versions where plan = $1 and definition -> 'limits' -> $2 = $3 order by version",
        &**plan,
        &**limit,
        json(&tried),
    );
    let mut moved = 0;
    for old in in_shadow.fetch_all(&mut *edit.tx).await? {
        let migration = Migration { from_version: Some(old), ..Migration::default() };
        moved += migrate_in(&mut edit, plan, migration).await?.moved;
    }
    edit.commit().await?;
    Ok(moved)
}

/// Only a plan that nobody was ever on can go, as statements name the others.
pub(crate) async fn delete(edit: &mut Edit, plan: &Name) -> Result<()> {
    let deleted = sqlx::query_scalar!(
        "delete from plan_versions where plan = $1 and not exists (
             select from plan_versions v
             where v.plan = $1 and exists (select from subscriptions where plan_version_id = v.id)
                 or v.plan <> $1 and split_part(v.definition #>> '{ends,then}', '@', 1) = $1
         )
         returning definition",
        &**plan
    );
    let deleted = deleted.fetch_all(&mut *edit.tx).await?;
    let in_use =
        || Error::Conflict("a tenant is or was on this plan, or another plan ends in it".into());
    edit.changes.push(Change::new("plan", plan, Some(deleted.last().ok_or_else(in_use)?), None));
    Ok(())
}
