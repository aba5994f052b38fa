//! Grants, prepaid credit and caps, while plans are edited and changed.

use serde_json::{Value, json};

use crate::{reservations::settle, world::*};

const CATALOG: &str = "
operations: {search: , export: , job: {reserve: 1h}}
plans:
  free:
  prepaid: {limits: {credit: {type: quota, max: 0, period: lifetime, operations: [search, job]}}}
  trial: {ends: {after: 14d, then: small}, limits: {monthly: {type: quota, max: 5000, period: month}}}
  small: {limits: {monthly: {type: quota, max: 5000, period: month}}}
tenants: {acme: {plan: free}}
";

async fn on(plan: &str) -> (World, Server) {
    start(&CATALOG.replace("{plan: free}", &format!("{{plan: {plan}}}"))).await
}

async fn grant(server: &Server, limit: &str, count: i64) {
    server.must("POST tenants/acme/grants", json!({"limit": limit, "count": count})).await;
}

/// Also as the ledger alone has it.
async fn assert_left(world: &World, server: &Server, expected: &str) {
    assert_eq!(server.left("acme").await, expected);
    world.redis.cli("FLUSHALL").unwrap();
    assert_eq!(server.left("acme").await, expected);
}

#[tokio::test]
async fn prepaid_credit_is_the_same_after_any_edit_of_its_plan() {
    let (world, server) = on("prepaid").await;
    grant(&server, "credit", 1000).await;
    server.spend(100).await;
    server.check(json!({"operation": "export", "quantity": 5000})).await;
    for (limit, left) in [
        ("credit: {max: 0, operations: [search, job, export]", "credit 100 1000"),
        ("credit: {max: 0, operations: [export]", "credit 100 1000"),
        ("balance: {max: 0, operations: [export]", "balance 100 1000"),
        ("balance: {max: 50", "balance 100 1050"),
    ] {
        let edit =
            format!("plans: {{prepaid: {{limits: {{{limit}, type: quota, period: lifetime}}}}}}}}");
        world.migrate_to(&edit).await;
        assert_left(&world, &server, left).await;
    }
    server.spend(950).await;
    assert_eq!(server.code(json!({})).await, "quota_exceeded");
}

#[tokio::test]
async fn prepaid_credit_pays_only_for_what_is_used_under_it() {
    let (world, server) = on("free").await;
    for (granted, left) in [(1000, "credit 100 1000"), (1, "credit 200 1001")] {
        server.spend(15_000).await;
        server.change_plan("acme", json!({"plan": "prepaid"})).await;
        grant(&server, "credit", granted).await;
        server.spend(100).await;
        assert_left(&world, &server, left).await;
        server.change_plan("acme", json!({"plan": "free"})).await;
    }
    server.change_plan("acme", json!({"plan": "prepaid", "reset_usage": true})).await;
    assert_left(&world, &server, "credit 200 1001").await;
}

#[tokio::test]
async fn a_settlement_from_before_an_edit_comes_off_the_credit_at_once() {
    let (world, server) = on("prepaid").await;
    grant(&server, "credit", 1000).await;
    let reservation = server.reserve(json!({"quantity": 300})).await;
    world
        .migrate_to("plans: {prepaid: {limits: {credit: {type: quota, max: 0, period: lifetime}}}}")
        .await;
    server.left("acme").await;
    settle(&server, &reservation, 250).await;
    assert_left(&world, &server, "credit 250 1000").await;
}

#[tokio::test]
async fn credit_that_is_too_little_is_spent_and_not_too_small() {
    let world = World::new(&CATALOG.replace("{plan: free}", "{plan: prepaid}")).await;
    let server = world.serve(&["--roles=enforcer,control", "--allow-private-webhooks"]);
    let webhook = json!({"url": listen(axum::Router::new()).await, "events": ["quota.spent"]});
    let deliveries =
        format!("webhooks/{}/deliveries", text(&server.must("POST webhooks", webhook).await["id"]));
    for events in [1, 2] {
        let refusal = server.check(json!({"quantity": 11})).await;
        assert_eq!(table([&refusal], "code retry_after_ms"), "quota_exceeded null");
        eventually("it made an event", async || server.items(&deliveries).await.len() == events)
            .await;
        grant(&server, "credit", 10).await;
    }
    server.spend(11).await;
}

#[tokio::test]
async fn a_grant_raises_the_quota_that_it_names_and_the_shadow_of_that() {
    let quota = |max, mode| format!("{{type: quota, max: {max}, period: month, mode: {mode}}}");
    let limits = format!(
        "ceiling: {}, included: {}, tried: {}",
        quota(200, "enforce"),
        quota(100, "soft"),
        quota(50, "shadow")
    );
    let (world, server) = start(&plan(&limits)).await;
    grant(&server, "included", 30).await;
    server.spend(120).await;
    let left = async || {
        let limits = server.quota(&world.credentials.key).await["limits"].take();
        table(list(&limits), "name used max")
    };
    assert_eq!(left().await, "ceiling 120 200\nincluded 120 130");
    server.spend(1).await;
    world.posted().await;
    assert!(world.run(&["refusals"]).contains("tried"));

    // Of the two, only one has drawn on a grant.
    server.change_plan("acme", json!({"plan": "basic", "reset_usage": true})).await;
    server.spend(1).await;
    assert_eq!(left().await, "ceiling 1 200\nincluded 22 130");
}

#[tokio::test]
async fn a_cap_counts_its_whole_period_through_a_trials_end_and_a_reset() {
    let (world, server) = on("trial").await;
    let cap = async |period, max| {
        server.must("POST tenants/acme/caps", json!({"period": period, "max": max})).await
    };
    cap("month", 800).await;
    cap("lifetime", 1000).await;
    server.spend(700).await;
    server.reserve(json!({"quantity": 100, "reserve": "7d"})).await;
    server.change_plan("acme", json!({"plan": "trial", "reset_usage": true})).await;
    assert_eq!(server.check(json!({})).await["violated"], json!(["cap.month.units"]));
    world.at("2027-01-20T00:00:00Z").await;
    assert_eq!(server.read("tenants/acme").await["plan"], "small");
    assert_eq!(server.check(json!({})).await["violated"], json!(["cap.month.units"]));

    world.at("2027-02-01T00:00:00Z").await;
    server.change_plan("acme", json!({"plan": "small", "reset_usage": true})).await;
    assert_eq!(
        server.check(json!({"quantity": 201})).await["violated"],
        json!(["cap.lifetime.units"])
    );
    server.spend(200).await;
    server.must("DELETE tenants/acme/caps/cap.lifetime.units", Value::Null).await;
    assert_left(&world, &server, "monthly 200 5000\ncap.month.units 200 800").await;
}

#[tokio::test]
async fn a_cap_that_is_set_after_a_reset_has_the_usage_from_both_sides_of_it() {
    let (world, server) = on("small").await;
    server.spend(300).await;
    server.caught_up().await;
    server.change_plan("acme", json!({"plan": "small", "reset_usage": true})).await;
    server.spend(400).await;
    server.must("POST tenants/acme/caps", json!({"period": "month", "max": 800})).await;
    assert_left(&world, &server, "monthly 400 5000\ncap.month.units 700 800").await;
}

fn prepaid_with(limits: &str) -> String {
    format!(
        "plans: {{prepaid: {{limits: {{credit: {{type: quota, max: 0, period: lifetime}}, {limits}}}}}}}"
    )
}

#[tokio::test]
async fn open_reservations_and_refunds_count_through_an_edit_of_prepaid_credit() {
    let (world, server) = on("prepaid").await;
    grant(&server, "credit", 1000).await;
    server.report("events", "acme", 100, START).await;
    let reservation = server.reserve(json!({"quantity": 600})).await;
    world.migrate_to(&prepaid_with("").replace("lifetime", "lifetime, operations: [search]")).await;
    assert_eq!(server.left("acme").await, "credit 700 1000");
    server.report("events", "acme", 1, START).await;
    settle(&server, &reservation, 200).await;
    server.report("events", "acme", 2, START).await;
    assert_eq!(server.left("acme").await, "credit 303 1000");
    server.report("refunds", "acme", 50, START).await;
    assert_left(&world, &server, "credit 253 1000").await;
}

#[tokio::test]
async fn another_quota_that_comes_and_goes_beside_it_brings_no_credit_back() {
    let (world, server) = on("free").await;
    world.apply(&prepaid_with("")).await;
    server.change_plan("acme", json!({"plan": "prepaid"})).await;
    grant(&server, "credit", 1000).await;
    for (round, beside) in ["", "mode: shadow", "", "mode: soft", ""].into_iter().enumerate() {
        let twin = format!("total: {{type: quota, max: 5000, period: lifetime, {beside}}}");
        world.migrate_to(&prepaid_with(if beside.is_empty() { "" } else { &twin })).await;
        server.spend(200).await;
        assert_eq!(server.used().await, 200 * (round as i64 + 1));
    }
    assert_eq!(server.code(json!({})).await, "quota_exceeded");

    grant(&server, "credit", 600).await;
    server.reserve(json!({"quantity": 600})).await;
    world
        .migrate_to(&prepaid_with("tried: {type: quota, max: 9, period: lifetime, mode: shadow}"))
        .await;
    assert_eq!(server.admits(2, json!({})).await, 0);
}

#[tokio::test]
async fn another_plans_lifetime_allowance_is_not_paid_from_credit_and_is_given_once() {
    let (world, server) = on("free").await;
    world.apply(&prepaid_with("")).await;
    world
        .migrate_to(
            "plans: {free: {limits: {credit: {type: quota, max: 20000, period: lifetime}}}}",
        )
        .await;
    server.spend(15_000).await;
    server.change_plan("acme", json!({"plan": "prepaid"})).await;
    grant(&server, "credit", 1000).await;
    server.spend(100).await;
    assert_left(&world, &server, "credit 100 1000").await;
    server.change_plan("acme", json!({"plan": "free"})).await;
    server.spend(5050).await;
    assert_left(&world, &server, "credit 20150 21000").await;
    server.change_plan("acme", json!({"plan": "prepaid"})).await;
    assert_left(&world, &server, "credit 150 1000").await;
}

#[tokio::test]
async fn a_reset_keeps_as_spent_just_what_was_drawn_from_a_grant() {
    let (world, server) = on("small").await;
    grant(&server, "monthly", 50).await;
    server.spend(5020).await;
    server.change_plan("acme", json!({"plan": "free"})).await;
    server.spend(9000).await;
    server.change_plan("acme", json!({"plan": "small", "reset_usage": true})).await;
    assert_left(&world, &server, "monthly 20 5050").await;

    // Usage within a larger `max` has drawn nothing, although a smaller one came after it.
    server.spend(4000).await;
    let smaller = json!({"monthly": {"type": "quota", "max": 100, "period": "month"}});
    server.change_plan("acme", json!({"plan": "small", "limits": smaller})).await;
    server.change_plan("acme", json!({"plan": "small", "reset_usage": true})).await;
    assert_left(&world, &server, "monthly 20 150").await;

    // Its count has what was used on another plan meanwhile, as any monthly quota's has.
    server.change_plan("acme", json!({"plan": "free", "limits": {}})).await;
    server.spend(7).await;
    server.change_plan("acme", json!({"plan": "small"})).await;
    assert_left(&world, &server, "monthly 27 5050").await;
}
