//! The demo's tenant of a prepaid model API: its credit, its projects, and their tokens.

use anyhow::{Context, Result};
use kontingent_billing::credits;
use kontingent_catalog::{
    TenantScope,
    feed::Update,
    keys, projects,
    tenants::{self, TenantRecord, budget},
};
use kontingent_domain::{Amount, Duration, Period, Time};
use kontingent_identity::Actor;
use kontingent_ledger::{Account, Item, SegmentContents, Usage};
use kontingent_store::Store;
use rand::{RngExt, rngs::StdRng};
use serde_json::{from_value, json};

pub const TENANT: &str = "poplar-robotics";

/// Each operation's usual requests and tokens in a day, for each of the two projects.
const DAILY_USAGE: [(&str, i64, i64); 4] = [
    ("small.input", 260, 210_000),
    ("small.output", 0, 42_000),
    ("large.input", 35, 48_000),
    ("large.output", 0, 11_000),
];

/// `store` has a test clock, which this moves from `since` on.
pub async fn add_tenant(store: &Store, actor: &Actor, since: Time, now: Time) -> Result<()> {
    store.clock.set(since);
    let new = json!({"name": TENANT, "display_name": "Poplar Robotics", "plan": "models"});
    tenants::create(store, actor, from_value(new)?).await?;
    let tenant = TenantScope::find(store, actor, TENANT).await?;
    budget::set(store, &tenant, from_value(json!({"amount": "80.00", "alert_at": [80]}))?).await?;
    for (name, amount) in [("assistant", "60.00"), ("research", "30.00")] {
        let limits = json!({"budget": {"type": "budget", "amount": amount, "period": "month"}});
        projects::create(store, &tenant, from_value(json!({"name": name, "limits": limits}))?)
            .await?;
        keys::create_always(store, &tenant, from_value(json!({"name": name, "project": name}))?)
            .await?;
    }
    let gift = json!({"id": "welcome", "amount": "25.00", "expires_at": since + Duration::days(14), "reason": "Sign-up"});
    credits::create(store, &tenant, from_value(gift)?).await?;
    let days = (0..).map(|month| since + Duration::days(10 + 28 * month));
    for (number, day) in (1..).zip(days.take_while(|day| *day < now)) {
        store.clock.set(day);
        let top_up = json!({"id": format!("order-{number}"), "amount": "50.00"});
        credits::create(store, &tenant, from_value(top_up)?).await?;
    }
    Ok(())
}

pub fn generate_usage(
    tenant: &TenantRecord,
    whole_catalog: &Update,
    now: Time,
    random: &mut StdRng,
    history: &mut SegmentContents,
) -> Result<()> {
    let operations = &whole_catalog.globals.as_ref().context("no catalog")?.first_costs;
    let days = std::iter::successors(Some(tenant.created_at), |at| {
        Some(tenant.calendars.period(Period::Day, *at).end)
    });
    for at in days.take_while(|at| *at <= now) {
        for key in whole_catalog.keys.iter().filter(|key| key.tenant_id == tenant.id) {
            let percent = random.random_range(60..140);
            let item = |(name, requests, tokens): &(&str, i64, i64)| {
                let amount = Amount::of_item(requests * percent / 100, tokens * percent / 100, 1)?;
                Some(Item { operation: operations.get(*name)?.0, amount })
            };
            let subscription = tenant.timeline.at(at).id;
            let account = Account {
                tenant: tenant.id,
                subscription,
                key: Some(key.id),
                user: None,
                project: key.project_id,
            };
            history.add_checked(&Usage {
                account,
                at,
                items: DAILY_USAGE.iter().filter_map(item).collect(),
            });
        }
    }
    Ok(())
}
