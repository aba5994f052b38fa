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
    parameters::{QUOTA, USER_QUOTA},
};

/// Two plans that sell the same for the same price, by other names and with other limits beside it.
pub fn catalog_file(tenants: u64) -> String {
    let quota = format!("{{type: quota, max: {QUOTA}, period: lifetime}}");
    let each = format!("each: {{type: quota, max: {USER_QUOTA}, period: lifetime, per: user}}");
    let pricing = "{currency: JPY, charges: {all: {model: per_unit, price: '1'}}}";
    let mut file = format!(
        "operations: {{strict: {{}}, lenient: {{on_outage: allow}}}}\nplans:\n  \
         plan: {{limits: {{total: {quota}, {each}}}, pricing: {pricing}}}\n  \
         other: {{limits: {{all: {quota}, {each}, wide: {{type: quota, max: 999999, period: month}}}}, pricing: {pricing}}}\n\
         tenants:\n"
    );
    file.extend((0..tenants).map(|tenant| format!("  t{tenant}: {{plan: plan}}\n")));
    file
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
        let plan = ["other", "plan"][changes.made as usize % 2];
        changes.made += u64::from(change(&store, tenant, plan, resets).await.is_ok());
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
