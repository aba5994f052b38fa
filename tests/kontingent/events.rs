//! Usage that is reported without a check: events and refunds.

use kontingent_servers::Hold;
use serde_json::{Value, json};

use crate::world::*;

fn event(id: &str, operation: &str, quantity: i64) -> Value {
    json!({"id": id, "tenant": "acme", "operation": operation, "quantity": quantity})
}

fn batch(events: &[Value]) -> Value {
    json!({"events": events})
}

#[tokio::test]
async fn an_event_whose_write_fails_is_billed_once_when_it_is_sent_again() {
    let world = World::new(&daily(100)).await;
    let (proxy, through_proxy) = world.postgres_proxy();
    let server = world.enforcer(&[&through_proxy]);
    assert_eq!(server.used().await, 0);
    let send = || server.post("/v1/events", batch(&[event("bait-event", "search", 7)]));

    // First the event is lost on its way, and then the news that it has arrived.
    for hold in [Hold::Request, Hold::Reply] {
        server.caught_up().await;
        let insert = proxy.trap("bait-event", Hold::Request);
        let (reply, ()) = tokio::join!(send(), async {
            eventually("the event was on its way", async || insert.has_sprung()).await;
            let commit = proxy.trap("COMMIT", hold);
            drop(insert);
            eventually("it was to be committed", async || commit.has_sprung()).await;
            eventually("it was", async || {
                world.units().await == 7 * i64::from(hold == Hold::Reply)
            })
            .await;
            commit.lose();
        });
        assert_eq!(reply.outcome(), (503, "unavailable"));
    }
    assert_eq!(send().await.body, json!({"recorded": 0, "repeated": 1}));
    assert_eq!((server.used().await, world.billed("acme").await), (7, 7));
}

#[tokio::test]
async fn events_pass_any_limit_and_count_against_it() {
    let (world, server) = start(&daily(10)).await;
    server.spend(1).await;
    let events = [event("a", "export", 4), event("b", "search", 2), event("a", "export", 4)];
    assert_eq!(
        server.post("/v1/events", batch(&events)).await.body,
        json!({"recorded": 2, "repeated": 1})
    );
    assert_eq!((server.used().await, server.code(json!({})).await), (23, "quota_exceeded".into()));

    let conflict =
        server.post("/v1/events", batch(&[event("c", "search", 1), event("b", "search", 3)])).await;
    assert_eq!(
        (conflict.outcome(), &conflict.body["field"]),
        ((409, "idempotency_conflict"), &json!("events[1].id"))
    );
    assert_eq!(world.billed("acme").await, 23);
}

#[tokio::test]
async fn an_events_time_picks_its_period_and_plan() {
    let (world, server) = start(&daily(100)).await;
    world
        .change(&[
            "apply",
            world.file("operations: {export: {cost: 9}}"),
            "--migrate",
            "--test-clock=2027-01-06T00:00:00Z",
        ])
        .await;
    world.at("2027-01-06T12:00:00Z").await;
    let key_id = server.check(json!({"dry_run": true})).await["key_id"].take();
    let at = |id, time| json!({"id": id, "tenant": "acme", "operation": "export", "time": time, "key_id": key_id, "user": "u"});
    server
        .post(
            "/v1/events",
            batch(&[at("old", "2027-01-05T23:59:59Z"), at("new", "2027-01-06T01:00:00+01:00")]),
        )
        .await;
    assert_eq!(server.used().await, 9);
    let line = |day, units| json!({"day": day, "key": key_id, "user": "u", "requests": 1, "quantity": 1, "units": units});
    assert_eq!(
        world.json(&["usage", "acme", "--group-by=day,key,user"])["lines"],
        json!([line("2027-01-05", 5), line("2027-01-06", 9)])
    );
}

#[tokio::test]
async fn a_refund_gives_quota_back_but_never_more_than_was_used() {
    let (world, server) = start(&daily(20)).await;
    server.spend(10).await;
    server.check(json!({"operation": "export", "quantity": 2})).await;
    for _ in 0..2 {
        server.post("/v1/refunds", batch(&[event("r1", "search", 4)])).await;
        assert_eq!(server.used().await, 16);
    }
    server.post("/v1/refunds", batch(&[event("r2", "export", 50)])).await;
    assert_eq!((server.used().await, world.billed("acme").await), (6, 6));
    assert_eq!(server.admits(20, json!({})).await, 14);
}

#[tokio::test]
async fn one_wrong_event_records_none() {
    let (world, server) = start(&(daily(10) + "  globex: {plan: basic}")).await;
    let others_key = server
        .check(json!({"key": world.new_key("globex").await, "dry_run": true}))
        .await["key_id"]
        .take();
    for (field, value, status) in [
        ("tenant", json!("nobody"), 400),
        ("operation", json!("nothing"), 400),
        ("key_id", others_key, 400),
        ("time", json!("2027-01-05T00:00:00Z"), 400),
        ("time", json!("yesterday"), 400),
        ("quantity", json!(-1), 400),
        ("quantity", json!(999_999_999_999_999_i64), 413),
        ("id", json!("a\u{0}b"), 400),
    ] {
        let mut wrong = event("b", "export", 1);
        wrong[field] = value;
        let reply = server.post("/v1/events", batch(&[event("a", "search", 1), wrong])).await;
        assert!(
            reply.status == status
                && reply.body["field"].as_str().unwrap().starts_with("events[1]"),
            "{field}: {}",
            reply.text
        );
    }
    assert_eq!(
        server.post("/v1/events", batch(&vec![event("a", "search", 1); 1001])).await.status,
        400
    );
    assert_eq!(world.units().await, 0);
}
