//! Limits that belong to no tenant: by address, by login name, and for the whole service.

use serde_json::json;

use crate::world::*;

fn with_guards(limits: &str, guards: &str) -> String {
    let catalog = plan(limits).replacen(
        "operations:\n",
        "operations:\n  login: {routes: ['POST /login'], public: true}\n",
        1,
    );
    format!("{catalog}  globex: {{plan: basic}}\nguards: {{{guards}}}\n")
}

#[tokio::test]
async fn an_address_guard_covers_only_callers_without_a_valid_credential() {
    let (world, server) =
        start(&with_guards("", "anonymous: {type: token_bucket, max: 2, window: 1m, per: ip}"))
            .await;
    let guess = |ip| server.code(json!({"key": "ktg_guess", "ip": ip, "operation": "nothing"}));
    assert_eq!(
        [guess("203.0.113.9").await, guess("203.0.113.9").await, guess("203.0.113.9").await],
        ["invalid_key", "invalid_key", "rate_limited"]
    );
    assert_eq!(guess("203.0.113.10").await, "invalid_key");
    assert_eq!(server.admits(5, json!({"ip": "203.0.113.9"})).await, 5);

    // A public operation ignores the key, and bills nobody.
    let login = server.check(json!({"operation": "login", "ip": "203.0.113.10"})).await;
    assert_eq!((&login["allowed"], &login["tenant"]), (&json!(true), &json!(null)));
    assert_eq!(
        server.code(json!({"operation": "login", "ip": "203.0.113.10"})).await,
        "rate_limited"
    );
    assert_eq!(world.billed("acme").await, 5);
    assert_eq!(
        world.json(&["refusals"]),
        json!([{"hour": START, "tenant": null, "limit": "anonymous", "shadow": false, "checks": 2}])
    );

    world.apply("guards: {anonymous: null}").await;
    assert_eq!(guess("203.0.113.9").await, "invalid_key");
}

#[tokio::test]
async fn a_backoff_doubles_until_it_is_cleared_or_forgotten() {
    let guard = "logins: {type: backoff, free_attempts: 3, delay: 1s, max_delay: 3s, forget_after: 1m, per: [user, ip], operations: [login]}";
    let (world, server) = start(&with_guards("", guard)).await;
    let attempt = json!({"operation": "login", "user": "carol", "ip": "203.0.113.9"});
    assert_eq!(server.admits(9, attempt.clone()).await, 3);
    let mut now = 0;
    for wait in [1000, 2000, 3000, 3000] {
        assert_eq!(server.check(attempt.clone()).await["retry_after_ms"], wait);
        now += wait;
        world.at_ms(now).await;
        assert_eq!(server.admits(2, attempt.clone()).await, 1);
    }
    assert_eq!(
        server.code(json!({"operation": "login", "user": "carol", "ip": "203.0.113.10"})).await,
        "ok"
    );

    assert_eq!(
        server.post("/v1/clear", attempt.clone()).await.body,
        json!({"cleared": ["logins"]})
    );
    assert_eq!(server.admits(9, attempt.clone()).await, 3);
    world.at_ms(now + 60_000).await;
    assert_eq!(server.admits(9, attempt).await, 3);
}

#[tokio::test]
async fn the_service_guard_is_spent_only_by_admissions() {
    let guard = "capacity: {type: token_bucket, max: 10, window: 1m, per: service}";
    let (world, server) =
        start(&with_guards("daily: {type: quota, max: 100, period: day}", guard)).await;
    world.apply("tenants: {acme: {limits: {daily: {type: quota, max: 2, period: day}}}}").await;
    assert_eq!(at_once(200, |_| server.check(json!({}))).await, 2);

    let decisions =
        futures_util::future::join_all((0..30).map(|_| server.check(json!({"tenant": "globex"}))))
            .await;
    let count = |code: &str| decisions.iter().filter(|decision| decision["code"] == code).count();
    assert_eq!((count("ok"), count("over_capacity")), (8, 22));
    let refused = server.check(json!({"tenant": "globex"})).await;
    assert_eq!(
        (&refused["status"], &refused["retry_after_ms"], &refused["violated"]),
        (&json!(503), &json!(6000), &json!(["capacity"]))
    );
    assert_eq!((&refused["limits"][0]["remaining"], world.billed("globex").await), (&json!(92), 8));
    // The tenant's own limit comes first, and public operations count too.
    assert_eq!(server.check(json!({})).await["violated"], json!(["daily"]));
    assert_eq!(server.code(json!({"operation": "login"})).await, "over_capacity");
    world.at_ms(6000).await;
    assert_eq!(server.code(json!({"tenant": "globex"})).await, "ok");
}

#[tokio::test]
async fn enforcers_lease_the_service_guard_in_small_batches() {
    let world = World::new(&with_guards(
        "",
        "capacity: {type: fixed_window, max: 300, window: 1h, per: service}",
    ))
    .await;
    let (idle, busy) = (world.enforcer(&[]), world.enforcer(&[]));
    idle.spend(1).await;
    let mut admitted = 0;
    while busy.code(json!({})).await == "ok" {
        admitted += 1;
    }
    // The first enforcer leased a hundredth, and has two of those three left.
    assert_eq!(
        (admitted, idle.admits(2, json!({})).await, idle.code(json!({})).await),
        (297, 2, "over_capacity".into())
    );
}
