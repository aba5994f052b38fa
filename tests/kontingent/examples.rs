//! Each catalog in `examples/` does what its comments say.

use serde_json::json;

use crate::{proof_of_work::solve, reservations::settle, world::*};

#[tokio::test]
async fn tiered_rest() {
    let (_world, server) = start(include_str!("../../examples/tiered-rest.yaml")).await;
    let call = |tenant, method, path| json!({"tenant": tenant, "method": method, "path": path});
    assert_eq!(server.admits(12, call("acme", "GET", "/v1/items/7")).await, 10);
    assert_eq!(server.code(call("acme", "POST", "/v1/reports")).await, "operation_not_allowed");
    assert_eq!(server.check(call("globex", "DELETE", "/v1/items/7")).await["units"], 5);
    assert_eq!(server.check(call("globex", "POST", "/v1/reports")).await["units"], 100);
    let beyond = server
        .check(json!({"tenant": "initech", "operation": "report", "quantity": 3_000_000}))
        .await;
    assert_eq!(
        (&beyond["allowed"], &beyond["headers"]["RateLimit"]),
        (&json!(true), &json!(r#""monthly";r=0;t=2419200, "burst";r=4999;t=1"#))
    );
}

#[tokio::test]
async fn model_api() {
    let (world, server) = start(include_str!("../../examples/model-api.yaml")).await;
    let call = |input, output| json!({"items": [{"operation": "completion"}, {"operation": "input-tokens", "quantity": input}, {"operation": "output-tokens", "quantity": output}]});
    let reservation = server.reserve(call(150_000, 4096)).await;
    assert_eq!(server.check(call(150_000, 4096)).await["violated"], json!(["tokens"]));
    assert_eq!(settle(&server, &reservation, 1).await.outcome(), (400, "invalid_request"));
    server.post(&format!("{reservation}/settle"), call(150_000, 300)).await;
    assert_eq!(server.used().await, 151_200);
    assert_eq!(
        world.json(&["usage", "acme"])["total"],
        json!({"requests": 1, "quantity": 150_301, "units": 151_200})
    );
}

#[tokio::test]
async fn export_jobs() {
    let (world, server) = start(include_str!("../../examples/export-jobs.yaml")).await;
    let export = json!({"operation": "export", "quantity": 1000});
    let (first, _abandoned) =
        (server.reserve(export.clone()).await, server.reserve(export.clone()).await);
    assert_eq!(server.code(export.clone()).await, "too_many_concurrent");
    settle(&server, &first, 1_200_000).await;
    assert_eq!(server.code(export).await, "quota_exceeded");
    assert_eq!(
        server.admits(7, json!({"method": "GET", "path": "/v1/exports/1", "resource": "1"})).await,
        5
    );
    world.at_ms(600_000).await;
    world.until_redis_has_no("*holds").await;
    assert_eq!(world.billed("acme").await, 1_200_000);
}

#[tokio::test]
async fn protected_login() {
    let (_world, server) = start(
        &(include_str!("../../examples/protected-login.yaml").to_owned() + "tenants: {acme: {}}"),
    )
    .await;
    let attempt = |user: &str, host: u8| json!({"operation": "login", "user": user, "ip": format!("203.0.113.{host}")});
    assert_eq!(at_once(40, |index| server.check(attempt(&format!("name{index}"), 99))).await, 30);
    for host in 1..=3 {
        assert_eq!(server.admits(5, attempt("carol", host)).await, 3);
    }
    assert_eq!(server.admits(5, attempt("carol", 4)).await, 1);
    let mut owner = attempt("carol", 5);
    owner["proof"] = solve(&server.check(owner.clone()).await).into();
    assert_eq!(server.admits(2, owner.clone()).await, 1);
    owner["challenge_passed"] = true.into();
    assert_eq!(server.code(owner).await, "ok");
}
