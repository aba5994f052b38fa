//! Reserving usage, and then settling, cancelling, extending or abandoning it.

use serde_json::{Value, json};

use crate::world::*;

const ONE_AT_A_TIME: &str = "slots: {type: concurrency, max: 1, operations: [job]}";

pub async fn settle(server: &Server, reservation: &str, quantity: i64) -> Reply {
    server.post(&format!("{reservation}/settle"), json!({"quantity": quantity})).await
}

pub async fn cancel(server: &Server, reservation: &str) -> Reply {
    server.post(&format!("{reservation}/cancel"), json!({})).await
}

fn job() -> Value {
    json!({"operation": "job"})
}

#[tokio::test]
async fn a_check_refused_for_concurrency_costs_no_rate() {
    let (_world, server) =
        start(&plan(&format!("rate: {{type: fixed_window, max: 2, window: 1m}}, {ONE_AT_A_TIME}")))
            .await;
    let first = server.reserve(job()).await;
    let second = server.check(job()).await;
    assert_eq!(
        (&second["code"], &second["retry_after_ms"]),
        (&json!("too_many_concurrent"), &json!(30_000))
    );
    assert_eq!(
        second["headers"]["RateLimit-Policy"],
        r#""rate";q=2;w=60, "slots";q=1;qu="concurrent-requests""#
    );
    settle(&server, &first, 1).await;
    assert_eq!(server.code(job()).await, "ok");
}

#[tokio::test]
async fn holds_count_until_they_are_settled_once() {
    let (world, server) = start(&daily(100)).await;
    let forty = json!({"operation": "job", "quantity": 40});
    let first = server.reserve(forty.clone()).await;
    assert_eq!(server.admits(2, forty).await, 1);
    assert_eq!(
        settle(&server, &first, 10).await.body,
        json!({"requests": 1, "quantity": 10, "units": 10, "replayed": false})
    );
    assert_eq!(server.used().await, 50);
    assert_eq!(settle(&server, &first, 10).await.body["replayed"], true);
    assert_eq!(settle(&server, &first, 11).await.outcome(), (409, "reservation_ended"));
    assert_eq!(cancel(&server, &first).await.outcome(), (409, "reservation_ended"));
    assert_eq!((server.used().await, world.billed("acme").await), (50, 10));
}

#[tokio::test]
async fn slots_of_vanished_work_come_back_and_a_late_cancel_frees_no_other() {
    let world = World::new(&plan("slots: {type: concurrency, max: 2, operations: [job]}")).await;
    let server = world.enforcer(&[]);
    let vanished = [server.reserve(job()).await, server.reserve(job()).await];
    world.at_ms(31_000).await;
    assert_eq!(server.admits(3, job()).await, 2);
    assert_eq!(cancel(&server, &vanished[0]).await.status, 200);
    assert_eq!(server.code(job()).await, "too_many_concurrent");
}

#[tokio::test]
async fn an_expired_hold_is_billed_at_its_estimate_until_that_is_corrected() {
    let (world, server) = start(&plan("total: {type: quota, max: 100, period: lifetime}")).await;
    world.apply("operations: {draft: {reserve: 30s, on_expiry: release}}").await;
    let held = [10, 20, 30].map(|quantity| json!({"quantity": quantity}));
    let held = futures_util::future::join_all(held.map(|body| server.reserve(body))).await;
    server.reserve(json!({"operation": "draft", "quantity": 7})).await;
    assert_eq!(server.used().await, 67);

    world.at_ms(30_000).await;
    world.until_redis_has_no("*holds").await;
    assert_eq!((server.used().await, world.billed("acme").await), (60, 60));
    world.at("2027-02-07T00:00:00Z").await;
    settle(&server, &held[0], 4).await;
    cancel(&server, &held[1]).await;
    assert_eq!((server.used().await, world.billed("acme").await), (34, 34));
    world.at("2027-02-09T00:00:00Z").await;
    assert_eq!(cancel(&server, &held[2]).await.outcome(), (409, "reservation_ended"));
}

#[tokio::test]
async fn a_settlement_is_billed_in_its_reservations_period_and_plan() {
    let (world, server) = start(&daily(100)).await;
    world.at("2027-01-04T23:59:59Z").await;
    let reservation = server.reserve(json!({"operation": "export", "reserve": "1h"})).await;
    world.at("2027-01-05T00:10:00Z").await;
    world.migrate_to("operations: {export: {cost: 9}}").await;
    let items = json!({"items": [{"operation": "export", "quantity": 30}, {"operation": "search", "quantity": 0}]});
    assert_eq!(server.post(&format!("{reservation}/settle"), items).await.body["units"], 150);
    assert_eq!(server.used().await, 0);
    let lines = world.json(&["usage", "acme", "--group-by", "day"])["lines"].take();
    assert_eq!(lines, json!([{"day": "2027-01-04", "requests": 2, "quantity": 30, "units": 150}]));
}

#[tokio::test]
async fn a_rate_limit_keeps_the_estimate() {
    let (_world, server) =
        start(&plan("rate: {type: token_bucket, max: 100, window: 1m, counts: units}")).await;
    settle(&server, &server.reserve(json!({"quantity": 60})).await, 1).await;
    assert_eq!(server.used().await, 60);
}

#[tokio::test]
async fn an_open_reservation_can_be_extended() {
    let (world, server) = start(&plan(ONE_AT_A_TIME)).await;
    let extend = format!("{}/extend", server.reserve(job()).await);
    world.at_ms(20_000).await;
    assert_eq!(
        server.post(&extend, json!({"reserve": "1m"})).await.body,
        json!({"expires_at": "2027-01-04T00:01:20Z"})
    );
    assert_eq!(
        server.post(&extend, json!({"reserve": "8d"})).await.outcome(),
        (400, "invalid_request")
    );
    world.at_ms(79_999).await;
    assert_eq!(server.check(job()).await["retry_after_ms"], 1);
    world.at_ms(80_000).await;
    assert_eq!(
        server.post(&extend, json!({"reserve": "1m"})).await.outcome(),
        (409, "reservation_ended")
    );
}

#[tokio::test]
async fn a_replay_gets_the_same_reservation() {
    let (_world, server) = start(&daily(10)).await;
    let keyed = json!({"quantity": 6, "idempotency_key": "k"});
    assert_eq!(server.reserve(keyed.clone()).await, server.reserve(keyed).await);
    assert_eq!(server.used().await, 6);
}

#[tokio::test]
async fn only_our_own_signature_makes_a_reservation() {
    let (world, server) = start(&daily(10)).await;
    let reservation = server.reserve(job()).await;
    let mut forged = reservation.clone().into_bytes();
    forged[45] = if forged[45] == b'A' { b'B' } else { b'A' };
    for path in
        [&String::from_utf8(forged).unwrap(), "/v1/reservations/rsv1_", "/v1/reservations/%ff"]
    {
        assert_eq!(cancel(&server, path).await.outcome(), (404, "unknown_reservation"));
    }
    let new_secret = "--secret=another secret of thirty-two characters";
    assert_eq!(cancel(&world.enforcer(&[new_secret]), &reservation).await.status, 404);
    let rotated = world
        .enforcer(&[new_secret, "--previous-secret=a secret of at least thirty-two characters"]);
    assert_eq!(cancel(&rotated, &reservation).await.status, 200);
}

#[tokio::test]
async fn settlements_at_once_leave_every_counter_exact() {
    let limits = "all: {type: quota, max: 9999, period: day}, each: {type: quota, max: 9999, period: day, per: user}";
    let world = World::new(&plan(limits)).await;
    let servers = [world.enforcer(&[]), world.enforcer(&[])];
    let work = async |i: usize| {
        let reservation =
            servers[i % 2].reserve(json!({"quantity": 9, "user": format!("u{}", i % 3)})).await;
        eventually("it was settled", async || {
            settle(&servers[i / 2 % 2], &reservation, 2).await.status == 200
        })
        .await;
    };
    futures_util::future::join_all((0..60).map(work)).await;
    let limits = servers[0].check(json!({"user": "u0", "dry_run": true})).await["limits"].take();
    assert_eq!(
        (&limits[0]["remaining"], &limits[1]["remaining"]),
        (&json!(9999 - 120), &json!(9999 - 40))
    );
}
