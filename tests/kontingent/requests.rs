//! Wrong requests, and who may send which.

use reqwest::Method;
use serde_json::json;

use crate::world::*;

#[tokio::test]
async fn a_wrong_check_gets_a_problem_that_names_the_field_and_charges_nothing() {
    let (world, server) = start(&plan("")).await;
    for (field, value) in [
        ("quantity", json!(0)),
        ("quantity", json!(-1)),
        ("quantity", json!(1.5)),
        ("quantity", json!("2")),
        ("quantity", json!(1_000_000_000_000_000_u64)),
        ("quantity", json!(1e30)),
        ("quantitiy", json!(2)),
        ("user", json!("u".repeat(257))),
        ("user", json!("a\u{0}b")),
        ("idempotency_key", json!("")),
        ("ip", json!("localhost")),
        ("reserve", json!("0s")),
        ("reserve", json!("99999999999999999999d")),
    ] {
        let reply = server
            .post("/v1/check", json!({"tenant": "acme", "operation": "search", field: value}))
            .await;
        assert_eq!(
            (reply.outcome(), &reply.body["field"]),
            ((400, "invalid_request"), &json!(field)),
            "{}",
            reply.text
        );
        assert_eq!(reply.header("Content-Type"), "application/problem+json");
    }
    let item = json!({"operation": "search"});
    for body in [
        json!({"tenant": "acme"}),
        json!({"tenant": "acme", "key": "k", "operation": "search"}),
        json!({"tenant": "acme", "operation": "search", "path": "/"}),
        json!({"tenant": "acme", "items": []}),
        json!({"tenant": "acme", "items": vec![&item; 101]}),
        json!({"tenant": "acme", "items": [item], "quantity": 2}),
        json!({"tenant": "acme", "items": [{"operation": "search", "quantity": 0}]}),
        json!([]),
    ] {
        assert_eq!(server.post("/v1/check", body).await.outcome(), (400, "invalid_request"));
    }
    let raw = |body: String| {
        send(
            server
                .request(Method::POST, "/v1/check")
                .bearer_auth(&world.credentials.backend)
                .body(body),
        )
    };
    assert_eq!(raw("{\"tenant\": ".into()).await.outcome(), (400, "invalid_request"));
    assert_eq!(raw(" ".repeat(1024 * 1024 + 1)).await.outcome(), (413, "body_too_large"));
    assert_eq!(server.get("/v1/check").await.outcome(), (405, "method_not_allowed"));
    assert_eq!(server.get("/v1/nothing").await.outcome(), (404, "not_found"));
    assert_eq!(
        server.code(json!({"operation": "export", "quantity": 999_999_999_999_999_i64})).await,
        "quantity_too_large"
    );
    assert_eq!(world.billed("acme").await, 0);
}

#[tokio::test]
async fn each_route_is_for_its_roles() {
    let (world, server) = start(&plan("")).await;
    let Credentials { gateway, backend, admin, key } = &world.credentials;
    let reservation = server.reserve(json!({})).await;
    let (settle, cancel, extend) = (
        format!("{reservation}/settle"),
        format!("{reservation}/cancel"),
        format!("{reservation}/extend"),
    );
    for (method, path, body, allowed) in [
        (
            Method::POST,
            "/v1/check",
            json!({"key": key, "operation": "search"}),
            &[gateway, backend][..],
        ),
        (Method::POST, "/v1/check", json!({"tenant": "acme", "operation": "search"}), &[backend]),
        (Method::GET, "/v1/forward-auth", json!({}), &[gateway, backend]),
        (Method::POST, &extend, json!({"reserve": "1s"}), &[backend]),
        (Method::POST, &settle, json!({}), &[backend]),
        (Method::POST, &cancel, json!({}), &[backend]),
        (Method::POST, "/v1/events", json!({"events": []}), &[backend]),
        (Method::POST, "/v1/refunds", json!({"events": []}), &[backend]),
        (Method::POST, "/v1/clear", json!({"operation": "search"}), &[backend]),
        (Method::PUT, "/v1/test-clock", json!({"now": START}), &[admin]),
    ] {
        for token in [gateway, backend, admin, key] {
            let reply = send(
                server
                    .request(method.clone(), path)
                    .bearer_auth(token)
                    .header("Kontingent-Token", token)
                    .json(&body),
            )
            .await;
            let expected = if token == key { "invalid_token" } else { "forbidden" };
            assert_eq!(
                reply.outcome().1 == expected,
                !allowed.contains(&token),
                "{path}: {}",
                reply.text
            );
        }
    }
    assert_eq!(server.get("/v1/quota").await.outcome(), (401, "invalid_key"));
}

#[tokio::test]
async fn reading_the_quota_has_a_rate_limit_of_its_own() {
    let (world, server) = start(&plan("")).await;
    let read =
        || send(server.request(Method::GET, "/v1/quota").bearer_auth(&world.credentials.key));
    let mut reads = 0;
    while read().await.outcome() != (429, "rate_limited") {
        reads += 1;
        assert!(reads < 5000);
    }
    assert!(reads >= 300);
    server.spend(1).await;
}

#[tokio::test]
async fn without_a_test_clock_there_is_no_route_to_it() {
    let mut stores = Stores::new().await;
    stores.unset("TEST_CLOCK");
    let world = World::on(stores, &plan("")).await;
    let server = world.serve(&[]);
    for address in [&server.url, &server.control_url] {
        let clock = request(Method::PUT, &format!("{address}/v1/test-clock"))
            .bearer_auth(&world.credentials.admin);
        assert_eq!(send(clock.json(&json!({"now": START}))).await.status, 404);
        for path in ["healthz", "readyz"] {
            assert_eq!(send(request(Method::GET, &format!("{address}/{path}"))).await.status, 200);
        }
    }
}
