//! Stores a new version of a plan.

use std::collections::BTreeMap;

use kontingent_domain::{Name, Plan, PlanVersion, PriceList, Versions};
use kontingent_store::{Change, Edit, json};
use serde_json::Value;

use super::history;

/// Adds the plan's next version to Postgres and to `versions`, which must have its latest. It
/// becomes the version that new tenants get.
pub(crate) async fn insert_version(
    edit: &mut Edit,
    versions: &mut Versions,
    plan: &Name,
    definition: Plan,
    costs: BTreeMap<Name, i64>,
    prices: PriceList,
    copy_of: Option<i32>,
) -> sqlx::Result<()> {
    let latest = versions.latest(plan);
    let version = latest.map_or(1, |latest| latest.version + 1);
    let id = sqlx::query_scalar!(
        "insert into plan_versions (plan, version, definition, costs, created_at, revision, copy_of, prices)
         values ($1, $2, $3, $4, $5, $6, $7, $8) returning id",
        &**plan,
        version,
        json(&definition),
        json(&costs),
        edit.now,
        edit.revision,
        copy_of, json(&prices),
    )
    .fetch_one(&mut *edit.tx)
    .await?;
    let new = PlanVersion {
        id,
        plan: plan.clone(),
        version,
        definition,
        costs,
        prices,
        created_at: edit.now,
    };
    edit.changes.push(Change::new(
        "plan",
        plan,
        latest.map(describe).as_ref(),
        Some(&describe(&new)),
    ));
    versions.add(new);
    Ok(())
}

fn describe(version: &PlanVersion) -> Value {
    let mut description = history::describe(&version.definition, &version.costs);
    description["version"] = version.version.into();
    if !version.prices.is_empty() {
        description["changed_prices"] = json(&version.prices);
    }
    description
}
