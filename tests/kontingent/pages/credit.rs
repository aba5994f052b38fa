//! What the pages say of spend, budgets and credit.

use serde_json::json;

use super::visitor::{Tab, Visitor};
use crate::world::*;

const CATALOG: &str = "
operations: {other: , search: {prices: {USD: '0.01'}}}
plans:
  payg:
    operations: [search]
    limits: {spend: {type: budget, amount: '500', period: month}}
    pricing: {currency: USD, prepaid: true, charges: {all: {model: listed}}}
tenants: {acme: {plan: payg}}";

/// Has had 100.00, and has spent 4.00 on each of ten days.
async fn on_the_eleventh_day() -> (World, Server) {
    let (world, server) = start(CATALOG).await;
    server
        .must(
            "POST tenants/acme/credits",
            json!({"id": "<i>order</i>", "amount": "100", "reason": "A secret"}),
        )
        .await;
    world.at("2027-01-14T00:00:00Z").await;
    for day in 4..14 {
        server.report("events", "acme", 400, &format!("2027-01-{day:02}T12:00:00Z")).await;
    }
    (world, server)
}

#[tokio::test]
async fn a_tenant_sees_what_it_has_spent_what_is_left_and_when_that_runs_out() {
    let (_world, server) = on_the_eleventh_day().await;
    let mut tab = Tab::new(&server, Visitor::tenant(&server, "acme", json!({})).await);
    tab.go("/portal")
        .await
        .shows("Spent this month 40.00 USD")
        .shows("60.00 USD left Runs out around 29 Jan");
    tab.shows("460.00 of 500.00 USD left").follow("See each entry").await;
    tab.shows("13 Jan Paid for usage <i>order</i> −4.00 60.00").lacks("A secret");
}

#[tokio::test]
async fn at_the_start_of_a_month_the_pace_is_that_of_the_last() {
    let (world, server) = on_the_eleventh_day().await;
    world.at("2027-02-01T02:00:00Z").await;
    server.final_statements("acme", 1).await;
    Tab::admin(&server)
        .await
        .go("/tenants/acme")
        .await
        .shows("60.00 USD left Runs out around 15 Mar");
}

#[tokio::test]
async fn a_refusal_is_explained_in_money() {
    let (_world, server) = on_the_eleventh_day().await;
    let mut tab = Tab::admin(&server).await;
    tab.go("/why?tenant=acme&request=search").await.press("Explain", "quantity=6001").await;
    tab.shows("The balance of credit Refuses: too little is left 60.01 USD 60.00 USD")
        .shows("Admits 60.01 USD 460.00 USD");
}

#[tokio::test]
async fn the_impact_of_a_lower_budget_names_the_day() {
    let (world, server) = on_the_eleventh_day().await;
    world.at("2027-02-02T00:00:00Z").await;
    let mut tab = Tab::admin(&server).await;
    tab.go("/plans/payg/edit").await.shows("Total 1,000.00 USD");
    tab.press("Preview the impact", "limits.0.amount=10").await.shows("spend on 6 Jan");
}
