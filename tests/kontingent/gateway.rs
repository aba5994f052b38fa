//! The gateway routes, asked directly.

use serde_json::json;
use sfv::{List, Parser};

use crate::world::*;

#[tokio::test]
async fn an_admission_and_a_refusal_carry_the_drafts_fields() {
    let limits = "a-daily: {type: quota, max: 1000, period: day}, b-burst: {type: token_bucket, max: 1, window: 500ms, burst: 2},
        c-minute: {type: fixed_window, max: 2, window: 1m}";
    let (world, server) = start(&plan(limits)).await;
    let ask =
        || send(server.forward("GET /v1/search?q=1").header("X-Api-Key", &world.credentials.key));

    let admitted = ask().await;
    assert_eq!((admitted.status, &*admitted.text), (200, ""));
    assert_eq!(
        (admitted.header("Kontingent-Tenant"), admitted.header("Kontingent-Operation")),
        ("acme", "search")
    );
    assert_eq!(
        admitted.header("Kontingent-Key-Id"),
        world.json(&["keys", "list", "acme"])[0]["id"]
    );
    assert_eq!(
        admitted.header("RateLimit-Policy"),
        r#""a-daily";q=1000;w=86400, "b-burst";q=2;w=1, "c-minute";q=2;w=60"#
    );
    assert_eq!(
        admitted.header("RateLimit"),
        r#""b-burst";r=1;t=1, "c-minute";r=1;t=60, "a-daily";r=999;t=86400"#
    );
    assert!(
        !admitted.headers.contains_key("Kontingent-Token")
            && !admitted.headers.contains_key("X-Api-Key")
    );

    ask().await;
    let refused = ask().await;
    assert_eq!(
        (refused.header("RateLimit"), refused.header("Retry-After")),
        (r#""b-burst";r=0;t=1, "c-minute";r=0;t=60"#, "60")
    );
    assert_eq!(
        (refused.header("Content-Type"), refused.header("Cache-Control")),
        ("application/problem+json", "no-store")
    );
    assert_eq!(
        refused.body,
        json!({
            "type": "https://iana.org/assignments/http-problem-types#quota-exceeded", "title": "Too many requests", "status": 429,
            "code": "rate_limited", "violated-policies": ["b-burst", "c-minute"], "request_id": refused.header("Kontingent-Request-Id"),
        })
    );
    for (reply, field, items) in [
        (&admitted, "RateLimit", 3),
        (&admitted, "RateLimit-Policy", 3),
        (&refused, "RateLimit", 2),
    ] {
        assert_eq!(Parser::new(reply.header(field)).parse::<List>().unwrap().len(), items);
    }
}

#[tokio::test]
async fn nginx_is_never_sent_a_body() {
    let (world, server) = start(&daily(1)).await;
    server.spend(1).await;
    let ask = |request, key: &str| {
        send(server.forward_to("/v1/forward-auth/nginx", request).header("X-Api-Key", key))
    };
    for (reply, status, real, code) in [
        (ask("GET /v1/search", &world.credentials.key).await, 403, "429", "quota_exceeded"),
        (ask("GET /v1/search", "ktg_unknown").await, 401, "401", "invalid_key"),
        (ask("GET ", &world.credentials.key).await, 403, "400", "invalid_request"),
        (server.get("/v1/forward-auth/nginx").await, 401, "401", "invalid_token"),
    ] {
        assert_eq!(
            (reply.status, &*reply.text, reply.header("Kontingent-Status")),
            (status, "", real)
        );
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(reply.header("Kontingent-Problem")).unwrap()
                ["code"],
            code
        );
    }
}

#[tokio::test]
async fn no_spelling_of_a_dear_route_is_cheap_and_a_route_is_no_pattern() {
    let operations = "operations: {dear: {routes: ['GET /v1/export', 'GET /a+'], cost: 50}, other: {routes: ['* /{*rest}']}}";
    let (world, server) = start(&plan("")).await;
    world.apply(operations).await;
    for (path, operation) in [
        ("/a+", "dear"),
        ("/aaa", "other"),
        ("//v1/export", "dear"),
        ("/v1/%65xport", "dear"),
        ("/v1/export?x=1", "dear"),
    ] {
        let reply = send(
            server.forward(&format!("GET {path}")).header("X-Api-Key", &world.credentials.key),
        )
        .await;
        assert_eq!(reply.header("Kontingent-Operation"), operation, "{path}");
    }
    assert_eq!(
        server.code(json!({"method": "GET", "path": "/v1/./export"})).await,
        "ambiguous_path"
    );
    assert_eq!(world.billed("acme").await, 201);
}

#[tokio::test]
async fn the_key_is_read_where_the_catalog_says_and_only_once() {
    let (world, server) = start(&plan("")).await;
    let (key, search) = (&world.credentials.key, || server.forward("GET /v1/search"));
    let status = async |request| send(request).await.status;
    assert_eq!(status(search().header("Authorization", format!("bearer {key}"))).await, 200);
    assert_eq!(status(search().header("X-Api-Key", key).bearer_auth("the API's own")).await, 200);
    assert_eq!(status(search().header("X-Api-Key", key).header("X-Api-Key", key)).await, 401);
    assert_eq!(status(search().header("X-Api-Key", format!("{key}, other"))).await, 401);
    assert_eq!(status(search().bearer_auth(key).basic_auth("other", None::<&str>)).await, 401);
    assert_eq!(status(server.forward(&format!("GET /v1/search?api_key={key}"))).await, 401);

    world.apply("gateway: {key_from: ['query:api_key', 'basic:password']}").await;
    assert_eq!(status(server.forward(&format!("GET /v1/search?q=1&api%5Fkey={key}"))).await, 200);
    assert_eq!(
        status(server.forward(&format!("GET /v1/search?api_key={key}&api_key=other"))).await,
        401
    );
    assert_eq!(status(search().basic_auth("anyone", Some(key))).await, 200);
    assert_eq!(status(search().header("X-Api-Key", key)).await, 401);
}

#[tokio::test]
async fn a_client_cannot_choose_its_address() {
    let (world, server) =
        start(&plan("each: {type: fixed_window, max: 1, window: 1h, per: ip}")).await;
    let from = async |hops| {
        send(
            server
                .forward("GET /v1/search")
                .header("X-Api-Key", &world.credentials.key)
                .header("X-Forwarded-For", hops),
        )
        .await
        .status
    };
    assert_eq!(
        [from("192.0.2.1, 203.0.113.9").await, from("192.0.2.2, 203.0.113.9").await],
        [200, 429]
    );
    world.apply("gateway: {trusted_proxies: 1}").await;
    assert_eq!(
        [
            from("192.0.2.3, 203.0.113.9:4711, 198.51.100.1").await,
            from("203.0.113.10, 198.51.100.1").await
        ],
        [429, 200]
    );
    // Whoever cannot be told apart shares one count.
    assert_eq!([from("198.51.100.1").await, from("nonsense, 198.51.100.1").await], [200, 429]);
}

#[tokio::test]
async fn user_quantity_and_idempotency_are_read_only_where_that_is_set() {
    let (world, server) = start(&plan("")).await;
    let ask = |quantity| {
        let request = server.forward("GET /v1/search").header("X-Api-Key", &world.credentials.key);
        send(
            request
                .header("X-User", "carol")
                .header("X-Quantity", quantity)
                .header("X-Request-Id", "r1"),
        )
    };
    assert_eq!([ask("7").await.status, ask("7").await.status], [200, 200]);
    world.apply("gateway: {user_from: 'header:X-User', quantity_from: 'header:X-Quantity', idempotency_from: 'header:X-Request-Id'}").await;
    assert_eq!(
        [ask("7").await.status, ask("7").await.status, ask("8").await.status],
        [200, 200, 409]
    );
    for wrong in ["0", "-1", "1.5", "+1", "1e3", "1000000000000000"] {
        assert_eq!(ask(wrong).await.outcome(), (400, "invalid_request"), "{wrong}");
    }
    world.posted().await;
    assert_eq!(
        world.json(&["usage", "acme", "--group-by=user"])["lines"],
        json!([{"user": null, "requests": 2, "quantity": 2, "units": 2}, {"user": "carol", "requests": 1, "quantity": 7, "units": 7}])
    );
}
