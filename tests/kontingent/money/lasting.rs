//! Quota that outlives its period: rollover, and grants with an expiry.

use super::*;

async fn assert_left(world: &World, server: &Server, expected: i64) {
    for _ in ["from the counters", "from the ledger"] {
        assert_eq!(server.read("tenants/acme/quota").await["limits"][0]["remaining"], expected);
        world.redis.cli("FLUSHALL").unwrap();
    }
}

async fn grant(server: &Server, mut grant: Value) {
    grant["limit"] = "monthly".into();
    server.must("POST tenants/acme/grants", grant).await;
}

#[tokio::test]
async fn what_expires_soonest_is_used_first() {
    let world = World::new("operations: {search: }\nplans: {free: , basic: {limits: {monthly: {type: quota, max: 1000, period: month, rollover: 1}}}}\ntenants: {acme: {plan: free}}").await;
    let server = world.serve(&[]);
    on_day(&world, "03-01").await;
    server.change_plan("acme", json!({"plan": "basic"})).await;
    server.spend(400).await;
    on_day(&world, "04-01").await;
    assert_left(&world, &server, 1600).await;
    server.spend(500).await;
    on_day(&world, "05-01").await;
    assert_left(&world, &server, 2000).await;
    grant(&server, json!({"count": 5000, "expires_at": "never"})).await;
    server.spend(2500).await;
    on_day(&world, "06-01").await;
    assert_left(&world, &server, 5500).await;
    assert!(server.code(units(5501)).await != "ok");
    server.spend(5500).await;
    assert_eq!(server.code(units(1)).await, "quota_exceeded");
}

#[tokio::test]
async fn a_grant_ends_at_its_own_midnight_and_its_price_is_billed() {
    let (world, server) =
        start(&paid("monthly: {type: quota, max: 100, period: month}", "fee: '1'")).await;
    for _ in 0..2 {
        grant(&server, json!({"id": "pack", "count": 500, "expires_at": "2027-02-09T15:00:00Z", "price": "20"})).await;
    }
    grant(&server, json!({"count": 50})).await;
    server.spend(250).await;
    on_day(&world, "02-09").await;
    assert_left(&world, &server, 500).await;
    assert_eq!(
        lines(&server.final_statements("acme", 1).await[0]),
        "fee 1.00, purchase 20.00 = 21.00"
    );
    server.spend(300).await;
    on_day(&world, "02-10").await;
    assert_left(&world, &server, 100).await;
    server.report("events", "acme", 130, "2027-01-20T00:00:00Z").await;
    assert_left(&world, &server, 70).await;
}
