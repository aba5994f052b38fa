//! Where plan changes, calendars and prices meet.

use serde_json::{Value, json};

use super::{priced, summary};
use crate::world::*;

async fn changes(server: &Server) -> String {
    table(&server.items("tenants/acme/plan-changes?status=pending").await, "at plan")
        .replace("T00:00:00Z", "")
}

#[tokio::test]
async fn a_year_that_a_new_billing_day_cuts_short_is_credited_and_always_prorated() {
    let (world, server) = start(&priced("fee: '3650', fee_every: year")).await;
    server.final_statements("acme", 1).await;
    server.must("PATCH tenants/acme", json!({"billing_day": 2})).await;
    world.at("2027-02-01T01:00:00Z").await;
    // Its second period is one day instead of 31, so the term has 335 of 365 days.
    assert_eq!(table(&server.final_statements("acme", 2).await, "total"), "3650.00\n-300.00");

    let pricing = json!({"currency": "EUR", "fee": "1", "fee_every": "year", "prorate": false});
    assert_eq!(
        server.api("PUT plans/other", json!({"pricing": pricing})).await.body["field"],
        "pricing.prorate"
    );
}

const CURRENCIES: &str = "
plans:
  euro: {pricing: {currency: EUR}}
  dollar: {pricing: {currency: USD}}
  trial: {pricing: {currency: EUR}, ends: {after: 7d, then: dollar}}
  free:
tenants: {acme: {plan: free}}
";

#[tokio::test]
async fn another_currency_waits_for_the_periods_end_however_it_comes() {
    let (_world, server) = start(CURRENCIES).await;
    let change = async |body| server.must("POST tenants/acme/plan-changes", body).await;
    let later = change(json!({"plan": "dollar", "at": "2027-01-20T00:00:00Z"})).await;
    assert_eq!(changes(&server).await, "2027-01-20 dollar");
    change(json!({"plan": "euro"})).await;
    assert_eq!(changes(&server).await, "2027-02-01 dollar");

    server
        .must(&format!("DELETE tenants/acme/plan-changes/{}", text(&later["id"])), Value::Null)
        .await;
    change(json!({"plan": "trial"})).await;
    assert_eq!(changes(&server).await, "2027-02-01 dollar");
}

#[tokio::test]
async fn an_end_of_service_cancels_what_was_to_follow_and_a_repeat_must_name_the_same_time() {
    let (world, server) = start(CURRENCIES).await;
    let change = async |body| server.api("POST tenants/acme/plan-changes", body).await.status;
    let at = |at| json!({"id": "order-1", "plan": "euro", "at": at});
    assert_eq!(
        [
            change(at("period_end")).await,
            change(at("period_end")).await,
            change(at("now")).await,
            change(at("2027-03-01T00:00:00Z")).await
        ],
        [201, 200, 409, 409]
    );
    change(json!({"plan": null, "at": "2027-01-10T00:00:00Z"})).await;
    assert_eq!(changes(&server).await, "2027-01-10 null");

    server.must("POST tenants", json!({"name": "globex", "plan": "free"})).await;
    world.apply("tenants: {globex: {plan: null}}").await;
    assert_eq!(server.read("tenants/globex").await["plan"], Value::Null);
}

#[tokio::test]
async fn a_volume_tiers_flat_fee_is_billed_once_whatever_came_before() {
    let volume = "{pricing: {currency: EUR, charges: {c: {model: volume, tiers: [{price: '1', flat_fee: '100'}]}}}}";
    let (_world, server) = start(&format!("operations: {{search: }}\nplans: {{free: , a: {volume}, b: {volume}}}\ntenants: {{acme: {{plan: free}}}}")).await;
    for plan in ["a", "b", "free"] {
        server.report("events", "acme", 5, START).await;
        server.must("POST tenants/acme/plan-changes", json!({"plan": plan})).await;
    }
    insta::assert_snapshot!(summary(&server.items("tenants/acme/statements").await), @"
    2027-01-01 2027-02-01 EUR 110.00
      usage a 5 105.00
      usage b 5 5.00
    ");
}

#[tokio::test]
async fn a_tenant_that_moves_in_is_exported_from_its_bill_from() {
    let (_world, server) = start(&priced("fee: '10'")).await;
    let since = "2026-11-01T00:00:00Z";
    let new = json!({"name": "globex", "plan": "basic", "starts_at": since, "bill_from": since, "stripe": "invoice_items", "billing_reference": "cus_1"});
    server.must("POST tenants", new).await;
    server.final_statements("globex", 2).await;
    assert_eq!(server.items("stripe-exports").await.len(), 2);
}

#[tokio::test]
async fn a_refund_of_prepaid_credit_from_before_a_reset_gives_it_back() {
    let (world, server) = start(&plan("credit: {type: quota, max: 0, period: lifetime}")).await;
    server.must("POST tenants/acme/grants", json!({"limit": "credit", "count": 10})).await;
    server.report("events", "acme", 6, START).await;
    for ms in [1_000_000, 2_000_000] {
        world.at_ms(ms).await;
        server
            .must("POST tenants/acme/plan-changes", json!({"plan": "basic", "reset_usage": true}))
            .await;
    }
    assert_eq!(server.used().await, 6);
    server.report("refunds", "acme", 4, START).await;
    eventually("the credit was back", async || server.used().await == 2).await;
    assert!(world.run(&["verify"]).ends_with("Below the ledger: 0. Above it: 0."));
}

#[tokio::test]
async fn an_export_leaves_out_the_removal_of_a_limit_that_the_plan_no_longer_has() {
    let (world, server) = start("plans: {a: {limits: {x: {type: quota, max: 1, period: day}}}, b: }\ntenants: {acme: {plan: a, limits: {x: null}}}").await;
    server.must("POST tenants/acme/plan-changes", json!({"plan": "b"})).await;
    let exported = world.run(&["export"]);
    assert!(!world.apply(&exported).await.contains("acme"));
    World::new(&exported).await;
}

#[tokio::test]
async fn a_move_to_a_version_overtakes_one_that_was_planned_for_later() {
    let (world, server) = start(&daily(1)).await;
    world.apply(&daily(2)).await;
    server.must("POST plans/basic/migrate", json!({"at": "period_end"})).await;
    world.migrate_to(&daily(3)).await;
    world.at("2027-02-02T00:00:00Z").await;
    assert_eq!(server.read("tenants/acme").await["plan_version"], 3);
}

#[tokio::test]
async fn a_change_that_has_to_wait_keeps_its_place_before_the_next() {
    let (_world, server) = start(CURRENCIES).await;
    for (plan, at) in [("free", "period_end"), ("dollar", "2027-01-20T00:00:00Z"), ("euro", "now")]
    {
        server.must("POST tenants/acme/plan-changes", json!({"plan": plan, "at": at})).await;
    }
    assert_eq!(changes(&server).await, "2027-02-01 dollar\n2027-02-01 free");
}
