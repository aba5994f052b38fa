//! Moves tenants from one version of their plan to another.

use std::collections::BTreeSet;

use kontingent_domain::{Invalid, Name, PlanRef, PlanVersion, Time, Versions};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Edit, Result, Store};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::load::unknown_plan;
use crate::{
    entries,
    tenants::{ChangeContext, TenantRecord, When, check_currency_change, save},
};

#[derive(Clone, Default, Deserialize, ToSchema)]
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
    /// Also save that version's definition as the plan's latest, so that new tenants get it.
    pub for_new_tenants: bool,
}

/// A migration that has been worked out, and not stored.
pub struct ProposedMigration {
    pub to: PlanVersion,
    /// Each tenant that would change, before and after.
    pub tenants: Vec<(TenantRecord, TenantRecord)>,
    pub versions: Versions,
    pub now: Time,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = MigrationResult)]
pub struct Migrated {
    pub version: i32,
    /// How many tenants were, or will be. The others are on that version already.
    pub moved: usize,
}

/// Moves the selected tenants to one version of their plan: all of them, or none.
pub async fn migrate(
    store: &Store,
    actor: &Actor,
    plan: &Name,
    migration: Migration,
) -> Result<Migrated> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let for_new_tenants = migration.for_new_tenants;
    let ProposedMigration { to, tenants, versions, .. } =
        work_out(&mut edit, plan, migration).await?;
    let mut moved: Vec<_> =
        tenants.into_iter().map(|(before, after)| (Some(before), after)).collect();
    save(&mut edit, &versions, &mut moved).await?;
    if for_new_tenants {
        entries::apply_entry(&mut edit, plan, Some(to.definition)).await?;
    }
    edit.commit().await?;
    Ok(Migrated { version: to.version, moved: moved.len() })
}

pub async fn propose_migration(
    store: &Store,
    actor: &Actor,
    plan: &Name,
    migration: Migration,
) -> Result<ProposedMigration> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let proposed = work_out(&mut edit, plan, migration).await?;
    for (before, after) in &proposed.tenants {
        check_currency_change(&mut edit, &proposed.versions, before, after).await?;
    }
    edit.tx.rollback().await?;
    Ok(proposed)
}

async fn work_out(edit: &mut Edit, plan: &Name, migration: Migration) -> Result<ProposedMigration> {
    let whole_plan = migration.tenants.is_none().then(|| plan.clone());
    let mut not_on_plan = migration.tenants.unwrap_or_default();
    let tenants = TenantRecord::load_all(&mut edit.tx, &not_on_plan, whole_plan.as_slice()).await?;
    let to = PlanRef { name: plan.clone(), version: migration.version };
    let context = ChangeContext::load(edit, &tenants, [&to]).await?;
    context.versions.latest(plan).ok_or_else(|| unknown_plan(plan))?;
    let to = context.versions.resolve(&to).map_err(|invalid| invalid.within("version"))?;
    let mut moved = Vec::new();
    for before in tenants {
        edit.keep_alive().await?;
        let (at, mut after) =
            (migration.at.time(&before, &context.versions, context.now)?, before.clone());
        let old = before.plan_version_at(&context.versions, at).filter(|old| old.plan == *plan);
        if old.is_none_or(|old| migration.from_version.is_some_and(|from| from != old.version)) {
            continue;
        }
        not_on_plan.remove(before.label());
        if after
            .migrate(to, at, &context)
            .map_err(|invalid| invalid.within(before.label()).within("tenants"))?
        {
            moved.push((before, after));
        }
    }
    if !not_on_plan.is_empty() {
        let names = kontingent_domain::listing(not_on_plan);
        return Err(Invalid::at(
            "tenants",
            format!("these are not on the plan `{plan}` then: {names}"),
        )
        .into());
    }
    Ok(ProposedMigration {
        to: to.clone(),
        tenants: moved,
        versions: context.versions,
        now: context.now,
    })
}
