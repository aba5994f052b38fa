use std::collections::BTreeMap;

use kontingent_domain::{Invalid, Name, Operations, Plan, PlanRef};
use serde_json::Value;

use crate::{Change, PlanVersion, Result, edit::Edit, json};

/// Every version of every plan.
#[derive(Default)]
pub(super) struct Versions {
    by_id: BTreeMap<i32, PlanVersion>,
    /// Each plan's ids, from version 1 on.
    by_plan: BTreeMap<Name, Vec<i32>>,
}

impl Versions {
    fn add(&mut self, version: PlanVersion) {
        self.by_plan.entry(version.plan.clone()).or_default().push(version.id);
        self.by_id.insert(version.id, version);
    }

    pub fn get(&self, id: Option<i32>) -> Option<&PlanVersion> {
        self.by_id.get(&id?)
    }

    pub fn latest(&self, plan: &str) -> Option<&PlanVersion> {
        self.get(self.by_plan.get(plan)?.last().copied())
    }

    pub fn resolve(&self, PlanRef { name, version }: &PlanRef) -> Result<i32, Invalid> {
        let ids = self
            .by_plan
            .get(name)
            .ok_or_else(|| Invalid::unknown("plan", name, self.by_plan.keys()))?;
        let number = version.map_or(ids.len(), |version| version as usize);
        let id = number.checked_sub(1).and_then(|index| ids.get(index));
        id.copied().ok_or_else(|| {
            Invalid::new(format!("the plan `{name}` has versions 1 to {}", ids.len()))
        })
    }
}

/// Makes a new version of each plan that differs from its latest, be it only in what an operation
/// costs. Also returns the plans that were given or got a version.
pub(super) async fn apply(
    edit: &mut Edit,
    given: BTreeMap<Name, Plan>,
    operations: &Operations,
) -> Result<(Versions, Vec<Name>)> {
    let mut versions = Versions::default();
    PlanVersion::since(&mut edit.tx, -1)
        .await?
        .into_iter()
        .for_each(|version| versions.add(version));
    let first_costs =
        sqlx::query!("select name, first_cost from operations").fetch_all(&mut *edit.tx).await?;
    let first_costs: BTreeMap<_, _> =
        first_costs.into_iter().map(|row| (row.name, row.first_cost)).collect();

    let mut touched: Vec<_> = given.keys().cloned().collect();
    let stored =
        versions.by_id.values().map(|version| (version.plan.clone(), version.definition.clone()));
    let plans: BTreeMap<_, _> = stored.chain(given).collect();
    for (name, definition) in plans {
        definition.check(operations).map_err(|invalid| invalid.within(&name).within("plans"))?;
        let costs = definition.current_costs(operations);
        let latest = versions.latest(&name);
        let same_costs = |latest: &PlanVersion| {
            let frozen =
                |operation: &Name| latest.costs.get(operation).or(first_costs.get(&**operation));
            costs.iter().all(|(operation, cost)| frozen(operation) == Some(cost))
        };
        if latest.is_some_and(|latest| latest.definition == definition && same_costs(latest)) {
            continue;
        }
        let version = latest.map_or(1, |latest| latest.version + 1);
        let id = sqlx::query_scalar!(
            "insert into plan_versions (plan, version, definition, costs, created_at, revision)
             values ($1, $2, $3, $4, $5, $6) returning id",
            &*name,
            version,
            json(&definition),
            json(&costs),
            edit.now,
            edit.revision,
        )
        .fetch_one(&mut *edit.tx)
        .await?;
        let new = PlanVersion { id, plan: name.clone(), version, definition, costs };
        edit.changes.push(Change::new(
            "plan",
            &name,
            latest.map(describe).as_ref(),
            Some(&describe(&new)),
        ));
        versions.add(new);
        touched.push(name);
    }
    Ok((versions, touched))
}

fn describe(version: &PlanVersion) -> Value {
    let mut description = json(&version.definition);
    description["version"] = version.version.into();
    description["costs"] = json(&version.costs);
    description
}
