//! Applies a file's plans. A stored version never changes, so each edit makes a new one.

use std::collections::BTreeMap;

use kontingent_domain::{Name, Operations, Plan, PlanVersion, Versions};
use kontingent_store::{Edit, Result};

use super::defaults::default_if_null;
use crate::plans;

/// Makes a new version of each plan that differs from its latest, even if only in an operation's
/// cost or prices. So a plan that the file does not name can get one too. Returns the versions as they are
/// afterwards, and the names of the plans that got a new one.
pub(super) async fn apply(
    edit: &mut Edit,
    given: BTreeMap<Name, Option<Plan>>,
    operations: &Operations,
) -> Result<(Versions, Vec<Name>)> {
    let mut versions = plans::load_latest(&mut edit.tx).await?;
    let first_costs = first_costs(edit).await?;

    let mut with_new_version = Vec::new();
    let mut plans = plans::latest_definitions(&versions);
    for (name, plan) in given {
        let plan = default_if_null(plan, plans.get(&name));
        plans.insert(name.clone(), plan.map_err(|invalid| invalid.within(&name).within("plans"))?);
    }
    for (name, definition) in plans {
        edit.keep_alive().await?;
        definition.check(operations).map_err(|invalid| invalid.within(&name).within("plans"))?;
        let costs = definition.current_costs(operations);
        let prices = versions.changed_prices(&definition, operations);
        let latest = versions.latest(&name);
        let same_costs = |latest: &PlanVersion| {
            let stored_cost =
                |operation: &Name| latest.costs.get(operation).or(first_costs.get(&**operation));
            costs.iter().all(|(operation, cost)| stored_cost(operation) == Some(cost))
        };
        if latest.is_some_and(|latest| {
            latest.definition == definition && latest.prices == prices && same_costs(latest)
        }) {
            continue;
        }
        plans::insert_version(edit, &mut versions, &name, definition, costs, prices, None).await?;
        with_new_version.push(name);
    }
    plans::load_referenced(&mut edit.tx, &mut versions, [], []).await?;
    versions.check_ends().map_err(|invalid| invalid.within("plans"))?;
    Ok((versions, with_new_version))
}

/// The cost that each operation was created with. It applies on versions that were made before the
/// operation.
pub(super) async fn first_costs(edit: &mut Edit) -> sqlx::Result<BTreeMap<String, i64>> {
    let rows =
        sqlx::query!("select name, first_cost from operations").fetch_all(&mut *edit.tx).await?;
    Ok(rows.into_iter().map(|row| (row.name, row.first_cost)).collect())
}

/// Which of these plans are named in the `ends.then` of any version, as the plan after a trial is.
pub(super) async fn successors_among(edit: &mut Edit, plans: &[Name]) -> sqlx::Result<Vec<Name>> {
    if plans.is_empty() {
        return Ok(Vec::new());
    }
    let successors = sqlx::query_scalar!(
        "select distinct split_part(definition #>> '{ends,then}', '@', 1) from plan_versions"
    );
    let successors = successors.fetch_all(&mut *edit.tx).await?;
    let is_successor = |plan: &&Name| successors.iter().flatten().any(|name| **name == ***plan);
    Ok(plans.iter().filter(is_successor).cloned().collect())
}
