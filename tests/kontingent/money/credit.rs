//! Credit: how it is drawn, when it refuses, and how statements show it.

use super::*;
use crate::reservations::{cancel, settle};

const SUMMARY: &str = "opening_balance added drawn expired voided closing_balance";

/// The month of docs/how-it-works/money.md, up to its last top-up.
async fn march() -> (World, Server) {
    let (world, server) = start(&prepaid(THOUSAND_FREE)).await;
    on_day(&world, "03-01").await;
    top_up(&server, json!({"id": "A", "amount": "50.00"})).await;
    assert_balance(&world, &server, "50.00").await;
    on_day(&world, "03-02").await;
    server.spend(4000).await;
    assert_balance(&world, &server, "20.00").await;
    on_day(&world, "03-05").await;
    top_up(&server, json!({"id": "B", "amount": "10.00", "expires_at": "2027-03-08T00:00:00Z"}))
        .await;
    assert_balance(&world, &server, "30.00").await;
    on_day(&world, "03-06").await;
    server.spend(400).await;
    assert_balance(&world, &server, "26.00").await;
    assert_eq!(
        table(&server.items("tenants/acme/credits").await, "id remaining"),
        "A 20.00\nB 6.00"
    );
    on_day(&world, "03-08").await;
    assert_eq!(table([&server.check(units(2001)).await], "status code"), "402 insufficient_credit");
    assert_balance(&world, &server, "20.00").await;
    let reservation = server.reserve(units(2000)).await;
    assert_eq!(
        (balance(&server).await, server.code(units(1)).await),
        ("0.00".into(), "insufficient_credit".into())
    );
    settle(&server, &reservation, 2300).await;
    assert_balance(&world, &server, "-3.00").await;
    assert_eq!(server.code(json!({"operation": "status"})).await, "ok");
    (world, server)
}

#[tokio::test]
async fn a_prepaid_month_is_paid_day_by_day() {
    let (world, server) = march().await;
    on_day(&world, "03-09").await;
    top_up(&server, json!({"id": "C", "amount": "10.00"})).await;
    assert_balance(&world, &server, "7.00").await;
    on_day(&world, "04-01").await;
    let statement = server.final_statements("acme", 3).await.remove(2);
    assert_eq!(lines(&statement), "usage 57.00, credit -57.00 = 0.00");
    assert_eq!(table([&statement["credit"]], SUMMARY), "0.00 70.00 57.00 6.00 0.00 7.00");
    insta::assert_snapshot!(table(list(&statement["credit"]["entries"]), "day kind credit amount balance"), @"
    2027-03-01 added A 50.00 50.00
    2027-03-02 drawn A -30.00 20.00
    2027-03-05 added B 10.00 30.00
    2027-03-06 drawn B -4.00 26.00
    2027-03-08 expired B -6.00 20.00
    2027-03-08 drawn A -20.00 0.00
    2027-03-09 added C 10.00 10.00
    2027-03-09 drawn C -3.00 7.00
    ");
    assert_balance(&world, &server, "7.00").await;
    world.run(&["verify"]);
}

#[tokio::test]
async fn what_no_credit_has_paid_by_the_end_is_billed() {
    let (world, server) = march().await;
    on_day(&world, "04-01").await;
    assert_eq!(
        lines(&server.final_statements("acme", 3).await[2]),
        "usage 57.00, credit -54.00 = 3.00"
    );
    assert_balance(&world, &server, "0.00").await;
    assert_eq!(server.code(units(1000)).await, "ok");
    assert_eq!(server.code(units(1)).await, "insufficient_credit");
}

#[tokio::test]
async fn without_prepaid_usage_goes_on_and_a_purchase_is_billed_once() {
    let (world, server) = start(&paid("", &format!("fee: '5', {CENT_EACH}"))).await;
    server.spend(100).await;
    for _ in 0..2 {
        top_up(&server, json!({"id": "order-1", "amount": "10", "price": "8"})).await;
    }
    assert_eq!(
        server
            .api("POST tenants/acme/credits", json!({"id": "order-1", "amount": "11"}))
            .await
            .status,
        409
    );
    assert_balance(&world, &server, "9.00").await;
    server.spend(1100).await;
    assert_balance(&world, &server, "0.00").await;
    on_day(&world, "02-01").await;
    assert_eq!(
        lines(&server.final_statements("acme", 1).await[0]),
        "fee 5.00, usage 12.00, credit -10.00, purchase 8.00 = 15.00"
    );
    assert_eq!(table(&server.items("audit?kind=credit").await, "name"), "order-1");
}

#[tokio::test]
async fn voiding_takes_what_is_left_and_leaves_what_was_paid() {
    let (world, server) = start(&prepaid(CENT_EACH)).await;
    top_up(&server, json!({"id": "A", "amount": "10"})).await;
    server.spend(300).await;
    for _ in 0..2 {
        server.must("DELETE tenants/acme/credits/A", Value::Null).await;
    }
    assert_eq!(server.code(units(1)).await, "insufficient_credit");
    assert_balance(&world, &server, "0.00").await;
    assert_eq!(
        table([&server.read("tenants/acme/credits/A").await], "remaining voided"),
        "0.00 7.00"
    );
    on_day(&world, "02-01").await;
    let statement = server.final_statements("acme", 1).await.remove(0);
    assert_eq!(lines(&statement), "usage 3.00, credit -3.00 = 0.00");
    assert_eq!(table([&statement["credit"]], SUMMARY), "0.00 10.00 3.00 0.00 7.00 0.00");
}

#[tokio::test]
async fn a_void_takes_the_same_amount_whatever_comes_after_it() {
    let (world, server) = start(&prepaid(CENT_EACH)).await;
    top_up(&server, json!({"id": "A", "amount": "10"})).await;
    server.spend(200).await;
    on_day(&world, "01-05").await;
    server.spend(400).await;
    server.must("DELETE tenants/acme/credits/A", Value::Null).await;
    top_up(&server, json!({"id": "B", "amount": "10", "expires_at": "2027-06-01T00:00:00Z"})).await;
    on_day(&world, "01-06").await;
    assert_balance(&world, &server, "10.00").await;
    server.report("events", "acme", 700, START).await;
    assert_balance(&world, &server, "3.00").await;
    let period = server.read("tenants/acme/balance").await["period"].take();
    assert_eq!(table([&period], SUMMARY), "0.00 20.00 13.00 0.00 4.00 3.00");
    let csv = send(
        server
            .to_api("GET tenants/acme/statements?format=csv&rows=credit")
            .bearer_auth(&world.credentials.admin),
    )
    .await
    .text;
    assert!(csv.contains(r#""2027-01-05","voided","A",-4.00,"#), "{csv}");
}

#[tokio::test]
async fn a_refund_goes_back_the_way_that_it_was_paid() {
    let (world, server) = start(&prepaid(CENT_EACH)).await;
    let left = async || table(&server.items("tenants/acme/credits").await, "id remaining");
    top_up(&server, json!({"id": "A", "amount": "10"})).await;
    top_up(&server, json!({"id": "B", "amount": "2", "expires_at": "2027-06-01T12:00:00Z"})).await;
    assert_eq!(server.read("tenants/acme/credits/B").await["expires_at"], "2027-06-02T00:00:00Z");
    server.report("events", "acme", 1300, START).await;
    assert_balance(&world, &server, "-1.00").await;
    on_day(&world, "01-10").await;
    server.report("refunds", "acme", 400, "2027-01-10T00:00:00Z").await;
    assert_eq!(left().await, "A 3.00\nB 0.00");
    assert_balance(&world, &server, "3.00").await;
    server.report("events", "acme", 400, "2027-01-10T00:00:00Z").await;

    // January billed 1.00, so that much comes back as money, and the rest as credit.
    on_day(&world, "02-02").await;
    assert_eq!(server.final_statements("acme", 1).await[0]["total"], "1.00");
    server.report("refunds", "acme", 600, START).await;
    assert_eq!(left().await, "A 5.00\nB 0.00");
    assert_balance(&world, &server, "5.00").await;
    on_day(&world, "03-02").await;
    assert_eq!(server.final_statements("acme", 2).await[1]["total"], "-1.00");
    assert_balance(&world, &server, "5.00").await;

    server.report("events", "acme", 150, START).await;
    assert_balance(&world, &server, "3.50").await;
    on_day(&world, "04-02").await;
    assert_eq!(server.final_statements("acme", 3).await[2]["total"], "0.00");
    world.run(&["verify"]);
}

#[tokio::test]
async fn a_reservation_holds_its_credit_into_the_next_month() {
    let (world, server) = start(&prepaid(CENT_EACH)).await;
    top_up(&server, json!({"amount": "10"})).await;
    world.at("2027-01-31T23:30:00Z").await;
    let [first, second] = [server.reserve(units(600)).await, server.reserve(units(300)).await];
    world.at("2027-02-01T00:10:00Z").await;
    assert_eq!(server.code(units(101)).await, "insufficient_credit");
    assert_eq!(balance(&server).await, "1.00");
    settle(&server, &first, 500).await;
    assert_eq!(balance(&server).await, "2.00");
    cancel(&server, &second).await;
    assert_balance(&world, &server, "5.00").await;
}

#[tokio::test]
async fn a_balance_shows_the_cents_that_buy_no_unit() {
    let (world, server) = start(&prepaid("charges: {usage: {model: per_unit, price: '1'}}")).await;
    top_up(&server, json!({"amount": "2.75"})).await;
    assert_eq!(server.admits(3, units(1)).await, 2);
    assert_balance(&world, &server, "0.75").await;
}

#[tokio::test]
async fn a_gateway_is_told_402_and_no_time_to_retry_at() {
    let (world, server) = start(&prepaid(CENT_EACH)).await;
    let reply =
        send(server.forward("GET /v1/search").header("X-Api-Key", &world.credentials.key)).await;
    assert_eq!(
        (reply.outcome(), reply.header("Retry-After"), reply.header("RateLimit")),
        ((402, "insufficient_credit"), "", "")
    );
}

#[tokio::test]
async fn wrong_credit_is_refused_with_its_field() {
    let (world, server) = start(&prepaid(CENT_EACH)).await;
    world
        .apply("plans: {free: , euro: {pricing: {currency: EUR}}}\ntenants: {other: {plan: free}}")
        .await;
    let mut answers = Vec::new();
    for (tenant, credit) in [
        ("acme", json!({"amount": "-1"})),
        ("acme", json!({"amount": "0"})),
        ("acme", json!({"amount": "0.001"})),
        ("acme", json!({"amount": "999999999999999"})),
        ("acme", json!({"amount": "1", "currency": "EUR"})),
        ("acme", json!({"amount": "1", "price": "-1"})),
        ("acme", json!({"amount": "1", "expires_at": "2027-01-03T00:00:00Z"})),
        ("other", json!({"amount": "1"})),
    ] {
        answers.push(refusal(&server, &format!("POST tenants/{tenant}/credits"), credit).await);
    }
    top_up(&server, json!({"id": "A", "amount": "1"})).await;
    answers.push(refusal(&server, "POST tenants/acme/plan-changes", json!({"plan": "euro"})).await);
    let dry_run = json!({"plan": "euro", "dry_run": true});
    let foreseen = refusal(&server, "POST tenants/acme/plan-changes", dry_run).await;
    assert_eq!(answers.last(), Some(&foreseen));
    insta::assert_snapshot!(answers.join("\n"), @"
    400 amount: must be above 0; to take credit back, void it
    400 amount: must be above 0; to take credit back, void it
    400 amount: must not be 0, and has at most 2 decimals in USD
    400 amount: must have at most 12 digits before its point
    400 currency: must be USD, the currency of the tenant's plan
    400 price: must not be negative
    400 expires_at: must be after now, which is 2027-01-04T00:00:00Z, and within ten years
    400 amount: credit needs a plan with prices, whose currency it is in
    409 `acme` has credit in USD, which cannot pay in another currency. First void `A`, or wait until it has expired or a final statement shows it used up
    ");
    server.must("DELETE tenants/acme/credits/A", Value::Null).await;
    server.must("PUT tenants/acme/budget", json!({"amount": "5"})).await;
    let limits = json!({"own": {"type": "budget", "amount": "1", "period": "day"}});
    server.must("POST tenants/acme/projects", json!({"name": "red", "limits": limits})).await;
    let refused = refusal(&server, "POST tenants/acme/plan-changes", json!({"plan": "euro"})).await;
    assert!(refused.ends_with("First remove those of project red, the tenant itself"), "{refused}");
    for path in ["budget", "projects/red"] {
        server.must(&format!("DELETE tenants/acme/{path}"), Value::Null).await;
    }
    server.change_plan("acme", json!({"plan": "euro"})).await;
}
