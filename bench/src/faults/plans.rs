//! The catalog, and an operator who changes the plan of whichever tenant is busy.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use kontingent_catalog::{
    TenantScope,
    tenants::{caps, plan_changes},
};
use kontingent_identity::Actor;
use kontingent_store::Store;
use serde_json::{from_value, json};

use super::{
    clients::Clients,
    parameters::{PREPAID_TENANTS, PROJECT_BUDGET, QUOTA, REGULAR_USERS, USER_QUOTA, plan_of},
};
use crate::testbed::Testbed;

/// For each kind of tenant, two plans that sell the same for the same price, by other names and with other limits
/// beside it.
pub fn catalog_file(tenants: u64) -> String {
    let quota = |max, per| format!("{{type: quota, max: {max}, period: lifetime, per: [{per}]}}");
    let budget = |amount, per| {
        format!("{{type: budget, amount: '{amount}', period: lifetime, per: [{per}]}}")
    };
    let mut file = "operations: {strict: {bill_on: [2xx]}, lenient: {bill_on: [2xx], on_outage: allow}}\nplans:\n".to_owned();
    for (name, total, each) in [
        ("quota", quota(QUOTA, ""), quota(USER_QUOTA, "user")),
        ("budget", budget(QUOTA, ""), budget(USER_QUOTA, "user")),
        (
            "prepaid",
            "{type: budget, amount: '999999', period: month}".into(),
            quota(USER_QUOTA, "user"),
        ),
    ] {
        let pricing = format!(
            "pricing: {{currency: JPY, prepaid: {}, charges: {{all: {{model: per_unit, price: '1'}}}}}}",
            name == "prepaid"
        );
        let wide = "wide: {type: quota, max: 999999, period: month}";
        file += &format!("  {name}: {{limits: {{total: {total}, each: {each}}}, {pricing}}}\n");
        file += &format!(
            "  other-{name}: {{limits: {{all: {total}, each: {each}, {wide}}}, {pricing}}}\n"
        );
    }
    file += "tenants:\n";
    file.extend((0..tenants).map(|tenant| format!("  t{tenant}: {{plan: {}}}\n", plan_of(tenant))));
    file
}

/// Gives the prepaid tenants their credit, in two parts, and their projects.
pub async fn prepare(testbed: &Testbed) -> Result<()> {
    for amount in [QUOTA / 4, QUOTA - QUOTA / 4] {
        testbed.add_credit(PREPAID_TENANTS, amount, "JPY").await?;
    }
    let limits = json!({"own": {"type": "budget", "amount": PROJECT_BUDGET.to_string(), "period": "lifetime"}});
    for user in 0..REGULAR_USERS {
        testbed.add_project(PREPAID_TENANTS, &format!("regular{user}"), &limits).await?;
    }
    Ok(())
}

#[derive(Default)]
pub struct Changes {
    pub made: u64,
    /// By tenant, how many changes with `reset_usage` may have been made.
    pub resets: BTreeMap<u64, i64>,
}

/// Until the clients stop. A change that Postgres does not take is left unmade.
pub async fn keep_changing(store: Store, clients: Arc<Clients>) -> Changes {
    let mut changes = Changes::default();
    while !clients.is_stopped() {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let (tenant, resets) = (clients.tenant(), changes.made % 3 == 2);
        *changes.resets.entry(tenant).or_default() += i64::from(resets);
        let plan = ["other-", ""][changes.made as usize % 2].to_owned() + plan_of(tenant);
        changes.made += u64::from(change(&store, tenant, &plan, resets).await.is_ok());
    }
    changes
}

/// Before a reset the tenant caps itself, so that its total stays within the quota all the same.
async fn change(store: &Store, tenant: u64, plan: &str, resets: bool) -> Result<()> {
    let tenant = TenantScope::find(store, &Actor::command_line(), &format!("t{tenant}")).await?;
    if resets {
        caps::set(store, &tenant, from_value(json!({"period": "lifetime", "max": QUOTA}))?).await?;
    }
    let change = from_value(json!({"plan": plan, "reset_usage": resets}))?;
    Ok(plan_changes::create(store, &tenant, change).await.map(drop)?)
}
