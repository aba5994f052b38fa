//! What a page or a dry run says will be billed is what is billed.

use serde_json::{Value, json};

use super::visitor::Tab;
use crate::world::*;

const CATALOG: &str = "
operations: {search: }
plans:
  annual: {pricing: {currency: EUR, fee: '3650', fee_every: year}}
  basic: {pricing: {currency: EUR, fee: '31', prorate: true, charges: {all: {model: per_unit, price: '0.10'}}}}
  pro: {pricing: {currency: EUR, fee: '310', prorate: true}}
tenants: {acme: {plan: basic}}";

#[tokio::test]
async fn a_dry_run_of_a_plan_change_changes_nothing_and_foresees_the_statement() {
    let (world, server) = start(CATALOG).await;
    server.spend(50).await;
    world.posted().await;
    world.at("2027-01-11T00:00:00Z").await;
    server.change_plan("acme", json!({"plan": null, "at": "period_end"})).await;
    let (before, audited) = (server.read("tenants/acme").await, server.items("audit").await);

    let reply =
        server.api("POST tenants/acme/plan-changes", json!({"plan": "pro", "dry_run": true})).await;
    let preview = &reply.body["preview"];
    // 7 days of basic, 50 units, and 21 days of pro, in place of 28 days of basic and those units.
    assert_eq!(
        (reply.status, table(list(&preview["totals"]), "currency before after difference")),
        (200, "EUR 33.00 222.00 189.00".into())
    );
    assert_eq!(table(list(&preview["pending"]), "at plan"), "2027-02-01T00:00:00Z null");
    assert_eq!((server.read("tenants/acme").await, server.items("audit").await), (before, audited));

    let mut tab = Tab::admin(&server).await;
    tab.go("/tenants/acme/plan").await.press("Change plan", "plan=pro").await;
    tab.shows("It pays 189.00 EUR more").shows("On 1 Feb 2027, 00:00 (UTC), its service ends.");
    // The answer is to the prices that were shown.
    world.apply("plans: {pro: {pricing: {currency: EUR, fee: '999', prorate: true}}}").await;
    tab.confirm().await;
    tab.press("Change plan", "plan=basic&at=period_end")
        .await
        .shows("its service ends. This has no effect");
    tab.confirm()
        .await
        .shows("No service Has no effect: the change above is for the same time, and wins.");

    world.at("2027-02-01T02:00:00Z").await;
    assert_eq!(
        server.final_statements("acme", 1).await[0]["lines"],
        preview["statements"][0]["statement"]["lines"]
    );
}

#[tokio::test]
async fn a_new_tenant_gets_no_plan_unless_one_is_chosen_and_never_an_old_name() {
    let (_world, server) = start(CATALOG).await;
    let mut tab = Tab::admin(&server).await;
    tab.go("/new/tenant")
        .await
        .press("Create tenant", "name=globex")
        .await
        .shows("Give it a key, and a plan");
    assert_eq!(server.read("tenants/globex").await["plan"], Value::Null);
    tab.go("/new/tenant").await.press("Create tenant", "name=globex").await;
    assert_eq!(tab.marked(), [("name".into(), "Another tenant has this name.".into())]);

    // 362 of the year's 365 days.
    tab.press("Create tenant", "name=initech&plan=annual")
        .await
        .shows("It pays 3,620.00 EUR more")
        .confirm()
        .await;
    assert_eq!(server.final_statements("initech", 1).await[0]["total"], "3620.00");
    tab.go("/activity").await.shows("initech 0 0 0.00 EUR");
}

#[tokio::test]
async fn an_adjustment_has_a_direction_and_can_be_withdrawn_until_its_statement_is_final() {
    let (world, server) = start(CATALOG).await;
    server.spend(10).await;
    world.posted().await;
    let mut tab = Tab::admin(&server).await;
    tab.go("/tenants/acme/statements")
        .await
        .press("Add adjustment", "amount=-100000&reason=Typo")
        .await;
    tab.shows("Give acme a credit of 100,000.00 EUR?")
        .shows("you would owe the tenant money")
        .confirm()
        .await;
    tab.press("Withdraw", "")
        .await
        .shows("comes to 29.00 EUR in place of −99,971.00 EUR")
        .confirm()
        .await;
    tab.press("Add adjustment", "amount=-5&reason=Setup&direction=charge")
        .await
        .shows("A charge cannot be negative");
    tab.press("Add adjustment", "amount=10&reason=Credit for outage&direction=credit")
        .await
        .confirm()
        .await;
    tab.go("/").await.shows("Accrued in open periods 19.00 EUR");

    let by_api = json!({"id": "ticket-1", "amount": "7.00", "reason": "Setup"});
    server.must("POST tenants/acme/adjustments", by_api.clone()).await;
    server.must("DELETE tenants/acme/adjustments/ticket-1", Value::Null).await;
    assert_eq!(
        server.api("POST tenants/acme/adjustments", by_api).await.status,
        409,
        "a late retry"
    );

    world.at("2027-02-01T02:00:00Z").await;
    assert_eq!(server.final_statements("acme", 1).await[0]["total"], "19.00");
    let billed = server.items("tenants/acme/adjustments").await;
    assert_eq!(table(&billed, "amount"), "-10.00");
    let too_late = server
        .api(&format!("DELETE tenants/acme/adjustments/{}", text(&billed[0]["id"])), Value::Null)
        .await;
    assert_eq!(too_late.status, 409);
    world.run(&["verify"]);
}

#[tokio::test]
async fn the_editor_asks_about_what_apply_warns_of() {
    let (world, server) = start(CATALOG).await;
    world.apply("operations: {export: }").await;
    let mut tab = Tab::admin(&server).await;
    tab.go("/plans/basic/edit")
        .await
        .press("Save plan", "pricing.charges.0.operations=search")
        .await;
    tab.shows("The plan basic gives away export");
    assert_eq!(server.read("plans/basic").await["version"], 1);
    tab.follow("No, go back").await.press("Discard the draft", "").await;
    assert_eq!(tab.form("Save plan", "").value("pricing.charges.0.operations"), "");
}
