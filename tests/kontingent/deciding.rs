//! Exactness: a budget belongs to the tenant, and a refusal costs nothing.

use std::cell::Cell;

use serde_json::json;

use crate::world::*;

#[tokio::test]
async fn a_decision_has_the_documented_shape() {
    let (_world, server) = start(&daily(1)).await;
    server.spend(1).await;
    let mut decision = server.check(json!({})).await;
    assert!(decision["key_id"].take().as_str().unwrap().starts_with("key_"));
    assert!(decision["request_id"].take().as_str().unwrap().starts_with("req_"));
    assert_eq!(
        decision,
        json!({
            "allowed": false, "status": 429, "code": "quota_exceeded", "tenant": "acme", "key_id": null,
            "operation": "search", "units": 1, "retry_after_ms": 86_400_000, "delay_ms": 0, "violated": ["daily"],
            "reservation": null, "replayed": false, "degraded": false, "test": false, "plan": "basic", "features": {}, "project": null,
            "budgets": [], "receipt": null, "report_unless": [], "max_duration_ms": null, "max_response_bytes": null,
            "limits": [{"name": "daily", "counts": "units", "mode": "enforce", "max": 1, "remaining": 0, "reset_ms": 86_400_000}],
            "headers": {"RateLimit": "\"daily\";r=0;t=86400", "RateLimit-Policy": "\"daily\";q=1;w=86400", "Retry-After": "86400"},
            "request_id": null,
        })
    );
}

#[tokio::test]
async fn five_a_minute_admits_five_of_a_hundred_at_once() {
    let (_world, server) = start(&plan("rate: {type: token_bucket, max: 5, window: 1m}")).await;
    assert_eq!(at_once(100, |_| server.check(json!({}))).await, 5);
}

pub async fn exactly_100_of_500_over_five_keys_and_two_enforcers(world: &World, user: &str) {
    let servers = [world.enforcer(&[]), world.enforcer(&["--threads=3"])];
    let mut keys = Vec::new();
    for _ in 0..5 {
        keys.push(world.new_key("acme").await);
    }
    assert_eq!(
        at_once(500, |i| servers[i % 2].check(json!({"key": keys[i % 5], "user": user}))).await,
        100
    );
    assert_eq!(world.billed("acme").await, 100);
}

#[tokio::test]
async fn more_keys_and_enforcers_buy_nothing() {
    exactly_100_of_500_over_five_keys_and_two_enforcers(&World::new(&daily(100)).await, "u1").await;
}

#[tokio::test]
async fn what_a_key_is_refused_costs_its_tenant_nothing() {
    let (world, server) = start(&daily(100)).await;
    let limits = r#"{"daily": {"type": "quota", "max": 10, "period": "day"}}"#;
    let limited = world.change(&["keys", "create", "acme", "--limits", limits]).await;
    assert_eq!(at_once(200, |_| server.check(json!({"key": limited}))).await, 10);
    assert_eq!(server.check(json!({"key": limited})).await["violated"], json!(["key.daily"]));
    assert_eq!(at_once(200, |_| server.check(json!({}))).await, 90);
}

#[tokio::test]
async fn a_new_key_inherits_what_a_revoked_one_spent() {
    let (world, server) = start(&daily(1000)).await;
    server.spend(600).await;
    world.change(&["keys", "revoke", "acme", "first"]).await;
    let key = world.new_key("acme").await;
    assert_eq!(server.admits(5, json!({"key": key, "quantity": 100})).await, 4);
}

#[tokio::test]
async fn raising_a_quota_admits_the_difference() {
    let (world, server) = start(&daily(10)).await;
    assert_eq!(server.admits(50, json!({})).await, 10);
    world.migrate_to(&plan("renamed: {type: quota, max: 20, period: day}")).await;
    assert_eq!(server.admits(50, json!({})).await, 10);
    assert_eq!(world.billed("acme").await, 20);
}

#[tokio::test]
async fn tenants_on_one_plan_are_apart() {
    let (world, server) = start(&(daily(3) + "  globex: {plan: basic}")).await;
    assert_eq!(server.admits(10, json!({})).await, 3);
    assert_eq!(server.quota(&world.new_key("globex").await).await["limits"][0]["remaining"], 3);
    assert_eq!(server.admits(10, json!({"tenant": "globex"})).await, 3);
}

#[tokio::test]
async fn a_free_operation_passes_a_spent_quota_but_not_the_rate() {
    let limits =
        "daily: {type: quota, max: 1, period: day}, rate: {type: token_bucket, max: 3, window: 1m}";
    let (_world, server) = start(&plan(limits)).await;
    assert_eq!(server.admits(5, json!({})).await, 1);
    assert_eq!(server.admits(2, json!({"operation": "status"})).await, 2);
    assert_eq!(server.code(json!({"operation": "status"})).await, "rate_limited");
}

#[tokio::test]
async fn reading_a_quota_changes_nothing() {
    let limits = "daily: {type: quota, max: 10, period: day}, rate: {type: token_bucket, max: 1, window: 1s, burst: 5}";
    let (world, server) = start(&plan(limits)).await;
    server.admits(3, json!({})).await;
    for _ in 0..100 {
        assert_eq!(
            server.quota(&world.credentials.key).await,
            json!({"tenant": "acme", "plan": "basic", "features": {}, "project": null, "budgets": [], "credit": null, "limits": [
                {"name": "daily", "counts": "units", "mode": "enforce", "max": 10, "used": 3, "remaining": 7, "resets_at": "2027-01-05T00:00:00Z"},
                {"name": "rate", "counts": "requests", "mode": "enforce", "max": 1, "used": 3, "remaining": 2, "resets_at": "2027-01-04T00:00:03Z"},
            ]})
        );
    }
    assert_eq!(world.billed("acme").await, 3);
}

#[tokio::test]
async fn cost_and_quantity_weigh_a_check() {
    let (world, server) = start(&daily(100)).await;
    assert_eq!(server.check(json!({"operation": "export", "quantity": 19})).await["units"], 95);
    assert_eq!(server.code(json!({"operation": "export", "quantity": 2})).await, "quota_exceeded");
    let too_large = server.check(json!({"operation": "export", "quantity": 21})).await;
    assert_eq!(
        (&too_large["code"], &too_large["retry_after_ms"]),
        (&json!("never_fits"), &json!(null))
    );
    assert_eq!(server.code(json!({"method": "POST", "path": "/v1/exports?x=1"})).await, "ok");
    world.posted().await;
    assert_eq!(
        world.json(&["usage", "acme"])["total"],
        json!({"requests": 2, "quantity": 20, "units": 100})
    );
}

#[tokio::test]
async fn going_to_another_plan_and_back_finds_the_count_complete() {
    let plans = "plans: {other: {limits: {monthly: {type: quota, max: 100, period: month}}}}\n";
    let (world, server) = start(&daily(10)).await;
    server.spend(3).await;
    world.apply(&format!("{plans}tenants: {{acme: {{plan: other}}}}")).await;
    // This quota is new, and starts from the ledger.
    assert_eq!(server.used().await, 3);
    // A second enforcer, which keeps what it admits to itself for now.
    let mut second = world.enforcer(&[]);
    second.spend(4).await;
    second.pause();
    world.apply("tenants: {acme: {plan: basic}}").await;
    assert_eq!(server.admits(10, json!({})).await, 3);
}

#[tokio::test]
async fn who_is_not_entitled_is_told_why() {
    let catalog = daily(10) + "  idle: {}\n  late: {plan: basic, status: suspended}\n";
    let (world, server) = start(&catalog).await;
    world.migrate_to("plans: {basic: {operations: [search]}}").await;
    for (body, status, code) in [
        (json!({"key": "ktg_unknown"}), 401, "invalid_key"),
        (json!({"key": null}), 401, "invalid_key"),
        (json!({"tenant": "nobody"}), 401, "invalid_key"),
        (json!({"tenant": "late"}), 403, "tenant_suspended"),
        (json!({"tenant": "idle"}), 403, "no_plan"),
        (json!({"operation": "export"}), 403, "operation_not_allowed"),
        (json!({"operation": "nothing"}), 403, "unknown_operation"),
        (json!({"method": "GET", "path": "/elsewhere"}), 403, "unknown_operation"),
    ] {
        let decision = server.check(body).await;
        assert_eq!(
            (&decision["allowed"], &decision["status"], &decision["code"]),
            (&json!(false), &json!(status), &json!(code))
        );
    }
    world.posted().await;
    assert_eq!(world.units().await, 0);
}

/// `./run bench growth` measures how soon.
#[tokio::test]
async fn a_revoked_key_stops_at_every_busy_enforcer_once_that_has_the_revision() {
    let world = World::new(&plan("")).await;
    let servers = [world.enforcer(&[]), world.enforcer(&[])];
    for name in ["a", "b", "c", "d", "e"] {
        let check = json!({"key": world.change(&["keys", "create", "acme", "--name", name]).await});
        let has_arrived = Cell::new(false);
        let load = async |i: usize| {
            let mut refusals = 0;
            while refusals < 50 {
                let may_work = !has_arrived.get() && refusals == 0;
                let code = servers[i % 2].code(check.clone()).await;
                assert!(code == "invalid_key" || code == "ok" && may_work, "{code}");
                refusals += usize::from(code != "ok");
            }
        };
        let revoke = async {
            assert_eq!(servers[0].admits(20, check.clone()).await, 20);
            world.change(&["keys", "revoke", "acme", name]).await;
            has_arrived.set(true);
        };
        tokio::join!(futures_util::future::join_all((0..8).map(load)), revoke);
    }
}

#[tokio::test]
async fn a_warm_check_does_not_wait_for_postgres() {
    let (world, server) = start(&daily(10)).await;
    server.spend(1).await;
    let blocker = world
        .locking("lock usage, segments, keys, tenants, tokens, plan_versions, operations")
        .await;
    assert_eq!(server.admits(20, json!({})).await, 9);
    assert_eq!(server.code(json!({"key": "ktg_unknown"})).await, "invalid_key");
    drop(blocker);
    assert_eq!(world.billed("acme").await, 10);
}

#[tokio::test]
async fn checks_that_share_a_call_each_see_the_count_that_the_one_before_left() {
    let (world, server) = start(&plan("burst: {type: token_bucket, max: 100, window: 1h}, daily: {type: quota, max: 500, period: day}")).await;
    let decisions =
        futures_util::future::join_all((0..300).map(|_| server.check(json!({"quantity": 2}))))
            .await;
    let admitted = decisions.iter().filter(|decision| decision["allowed"] == true);
    let mut left: Vec<_> = admitted
        .map(|decision| {
            [0, 1].map(|limit| decision["limits"][limit]["remaining"].as_i64().unwrap())
        })
        .collect();
    left.sort();
    assert_eq!(left, (0..100).map(|tokens| [tokens, 300 + 2 * tokens]).collect::<Vec<_>>());
    assert_eq!(world.billed("acme").await, 200);
}
