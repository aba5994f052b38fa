//! Turns a limit that was tried out in shadow mode into an enforced one.

use kontingent_domain::{Invalid, Limit, Mode, Name};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Result, Store, json};

use super::{
    load::{load_latest, unknown_plan},
    migration::{Migration, migrate_in},
};
use crate::entries;

/// A shadow limit named `daily-trial` replaces the plan's limit `daily` when it is enforced.
pub const SHADOW_SUFFIX: &str = "-trial";

/// Makes a new version of the plan in which a shadow limit is enforced, and moves there the tenants
/// whose version has that same shadow limit. Returns how many were moved.
pub async fn enforce_shadow_limit(
    store: &Store,
    actor: &Actor,
    plan: &Name,
    limit: &Name,
) -> Result<usize> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let before = load_latest(&mut edit.tx).await?;
    let mut definition = before.latest(plan).ok_or_else(|| unknown_plan(plan))?.definition.clone();
    let limits = &mut definition.limits;
    let shadow = limits.remove(limit).filter(|limit| limit.mode == Mode::Shadow);
    let shadow = shadow.ok_or_else(|| Invalid::new("this limit is no longer in shadow"))?;
    let replaced = limit.strip_suffix(SHADOW_SUFFIX).filter(|old| limits.contains_key(*old));
    let enforced = Limit { mode: Mode::Enforce, ..shadow.clone() };
    limits.insert(replaced.map_or(limit.clone(), Name::convert), enforced);
    entries::apply_entry(&mut edit, plan, Some(definition)).await?;

    let versions_with_shadow = sqlx::query_scalar!(
        "select version from plan_versions where plan = $1 and definition -> 'limits' -> $2 = $3 order by version",
        &**plan,
        &**limit,
        json(&shadow),
    );
    let mut moved = 0;
    for old in versions_with_shadow.fetch_all(&mut *edit.tx).await? {
        let migration = Migration { from_version: Some(old), ..Migration::default() };
        moved += migrate_in(&mut edit, plan, migration).await?.moved;
    }
    edit.commit().await?;
    Ok(moved)
}
