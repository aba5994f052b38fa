//! Events, as a receiver on loopback gets them.

use std::sync::atomic::Ordering::Relaxed;

use axum::{Router, response::Redirect};
use serde_json::{Value, json};

use crate::world::*;

#[tokio::test]
async fn each_kind_of_event_arrives_signed_and_once() {
    let world =
        World::new(&daily(10).replace("period: day", "period: day, alert_at: [50, 80]")).await;
    world.apply("plans: {trial: {ends: {after: 1d, then: basic}}}").await;
    let (server, other) = (world.serve(&[PRIVATE]), world.serve(&[PRIVATE]));
    let receiver = Receiver::start(&server, Value::Null).await;
    world.apply("tenants: {new: {plan: trial}}").await;

    server.must("POST tenants/acme/keys", json!({"name": "second"})).await;
    server.must("DELETE tenants/acme/keys/second", Value::Null).await;
    at_once(20, |index| [&server, &other][index % 2].check(json!({}))).await;
    receiver.events(5).await;
    world.at("2027-01-05T00:00:00Z").await;
    receiver.events(7).await;
    server.report("events", "acme", 6, "2027-01-05T00:00:00Z").await;
    receiver.events(8).await;
    world.at("2027-02-01T01:00:00Z").await;

    let describe = |event: &Value| {
        format!("{} {}", text(&event["type"]), table([&event["data"]], "tenant percent plan"))
    };
    let mut events: Vec<_> = receiver.events(10).await.iter().map(describe).collect();
    events.sort();
    insta::assert_snapshot!(events.join("\n").replace(" null", ""), @"
    key.created acme
    key.revoked acme
    plan.changed new basic
    quota.alert acme 50
    quota.alert acme 50
    quota.alert acme 80
    quota.spent acme
    statement.finalized acme
    statement.finalized new
    trial.ended new basic
    ");
    assert_eq!(server.items(&format!("{}/deliveries", receiver.path)).await.len(), 10);
}

#[tokio::test]
async fn a_failure_is_retried_with_backoff_logged_and_can_be_redelivered() {
    let world = World::new(&plan("")).await;
    let server = world.serve(&[PRIVATE]);
    let receiver = Receiver::start(&server, json!(["key.revoked"])).await;
    receiver.status.store(500, Relaxed);
    server.must("POST tenants/acme/keys", json!({})).await;
    let id = text(&server.must(&format!("POST {}/test", receiver.path), Value::Null).await["id"]);
    let log = async || server.items(&format!("{}/deliveries", receiver.path)).await;
    let mut attempts = 0;
    loop {
        eventually("it was tried again", async || {
            list(&log().await[0]["attempts"]).len() > attempts
        })
        .await;
        let delivery = log().await.remove(0);
        attempts = list(&delivery["attempts"]).len();
        let Some(next) = delivery["next_attempt_at"].as_str() else { break };
        world.at(next).await;
    }
    let failed = log().await;
    assert_eq!((table(&failed, "type status"), attempts), ("webhook.test failed".into(), 11));
    assert_eq!(table([&failed[0]["attempts"][10]], "status"), "500");
    assert!(text(&failed[0]["attempts"][10]["at"]).starts_with("2027-01-07T03:3"));

    receiver.status.store(204, Relaxed);
    server.must(&format!("POST {}/deliveries/{id}/redeliver", receiver.path), Value::Null).await;
    assert!(receiver.events(12).await.iter().all(|event| event["id"] == id));
    eventually("it was delivered", async || log().await[0]["status"] == "delivered").await;
}

#[tokio::test]
async fn a_slow_receiver_delays_no_other_and_a_redirect_is_not_followed() {
    let world = World::new(&plan("")).await;
    let server = world.serve(&[PRIVATE]);
    let create = async |router| {
        text(&server.must("POST webhooks", json!({"url": listen(router).await})).await["id"])
    };
    let slow = create(Router::new().fallback(std::future::pending::<()>)).await;
    let moved = Router::new()
        .route("/there", axum::routing::post(async || ()))
        .fallback(async || Redirect::temporary("/there"));
    let moved = create(moved).await;
    let quick = Receiver::start(&server, Value::Null).await;
    for count in 1..=3 {
        server.must("POST tenants/acme/keys", json!({})).await;
        quick.events(count).await;
    }
    let oldest =
        async |webhook| server.items(&format!("webhooks/{webhook}/deliveries")).await.remove(2);
    assert_eq!(oldest(&slow).await["attempts"], json!([]));
    eventually("the redirect was logged", async || oldest(&moved).await["attempts"] != json!([]))
        .await;
    let redirected = oldest(&moved).await;
    assert_eq!(
        (&redirected["status"], &redirected["attempts"][0]["status"]),
        (&json!("pending"), &json!(307))
    );
}

#[tokio::test]
async fn a_loopback_target_is_refused_when_it_is_saved_and_when_it_is_sent_to() {
    let world = World::new(&plan("")).await;
    let (lenient, strict) = (world.serve(&["--roles=control", PRIVATE]), world.serve(&[]));
    let receiver = Receiver::start(&lenient, Value::Null).await;
    let url = text(&strict.read(&receiver.path).await["url"]);
    for url in [url.clone(), url.replace("127.0.0.1", "localhost")] {
        assert_eq!(strict.api("POST webhooks", json!({"url": url})).await.body["field"], "url");
    }
    strict.must(&format!("POST {}/test", receiver.path), Value::Null).await;
    let error = async || {
        strict.items(&format!("{}/deliveries", receiver.path)).await[0]["attempts"][0]["error"]
            .clone()
    };
    eventually("it was tried", async || text(&error().await).contains(PRIVATE)).await;
    assert_eq!(receiver.events(0).await.len(), 0);
}

#[tokio::test]
async fn a_webhook_cannot_take_anothers_url() {
    let (_world, server) = start(&plan("")).await;
    let at = |path| json!({"url": format!("https://hooks.example/{path}"), "enabled": false});
    server.must("POST webhooks", at("a")).await;
    let line =
        format!("PATCH webhooks/{}", text(&server.must("POST webhooks", at("b")).await["id"]));
    for (path, status) in [("a", 409), ("b", 200), ("c", 200)] {
        assert_eq!(server.api(&line, at(path)).await.status, status, "{path}");
    }
}

#[tokio::test]
async fn the_audit_log_leaves_out_the_query_of_a_webhooks_url() {
    let (_world, server) = start(&plan("")).await;
    let with =
        |token| json!({"url": format!("https://hooks.example/a?token={token}"), "enabled": false});
    let id = text(&server.must("POST webhooks", with("first")).await["id"]);
    let changed = server.must(&format!("PATCH webhooks/{id}"), with("second")).await;
    assert_eq!(changed["url"], "https://hooks.example/a?token=second");
    let entries = server.items("audit?kind=webhook").await;
    assert_eq!(entries.len(), 2);
    assert_eq!(entries[0]["after"]["url"], "https://hooks.example/a?…");
    assert!(!json!(entries).to_string().contains("token="));
}
