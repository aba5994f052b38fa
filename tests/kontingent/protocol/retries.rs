//! One idempotency key is one piece of work: whatever is admitted under it is billed, and once.

use serde_json::{Value, json};

use super::{Exposed, SHORT};
use crate::{
    reservations::{cancel, settle},
    world::*,
};

fn keyed(operation: &str) -> Value {
    json!({"operation": operation, "quantity": 10, "reserve": "30s", "idempotency_key": "k"})
}

async fn all_have_ended(world: &World) {
    world.at_ms(60_000).await;
    world.until_redis_has_no("*:holds").await;
}

#[tokio::test]
async fn a_retry_after_a_cancellation_is_decided_anew() {
    let limits = "daily: {type: quota, max: 10, period: day}, slots: {type: concurrency, max: 1, operations: [job]}";
    let (world, server) = start(&plan(limits)).await;
    let first = server.reserve(keyed("job")).await;
    cancel(&server, &first).await;
    let other = server.reserve(json!({"quantity": 10})).await;
    assert_eq!(server.check(keyed("job")).await["violated"], json!(["daily", "slots"]));

    cancel(&server, &other).await;
    let second = server.reserve(keyed("job")).await;
    assert_ne!(second, first);
    assert_eq!(server.reserve(keyed("job")).await, second);
    assert_eq!(settle(&server, &first, 7).await.status, 409);
    assert_eq!(settle(&server, &second, 7).await.body["replayed"], false);
    assert_eq!(cancel(&server, &first).await.body["replayed"], true);
    // Work that is billed is replayed, although there is no room for more.
    assert_eq!(server.reserve(keyed("job")).await, second);
    assert_eq!((server.used().await, world.billed("acme").await), (7, 7));
}

#[tokio::test]
async fn a_retry_after_an_expiry_is_decided_anew_only_if_that_billed_nothing() {
    let (world, server) = start(&daily(100)).await;
    world.apply("operations: {draft: {on_expiry: release}}").await;
    let released = json!({"operation": "draft", "reserve": "1h", "idempotency_key": "other"});
    let first = [server.reserve(keyed("job")).await, server.reserve(released.clone()).await];
    server.post(&format!("{}/extend", first[1]), json!({"reserve": "30s"})).await;
    all_have_ended(&world).await;
    assert_eq!(server.reserve(keyed("job")).await, first[0]);
    assert_ne!(server.reserve(released).await, first[1]);
    assert_eq!((server.used().await, world.billed("acme").await), (11, 10));
}

#[tokio::test]
async fn a_cancellation_holds_for_a_retry_if_either_store_can_tell_of_it() {
    let world = World::new(&daily(10)).await;
    let (enforcer, other) = (Exposed::start(&world, SHORT).await, world.enforcer(&[]));
    let first = enforcer.reserve(keyed("job")).await;
    enforcer.redis.cut();
    assert_eq!(cancel(&enforcer, &first).await.status, 200);
    let second = other.reserve(keyed("job")).await;
    assert_ne!(second, first);

    enforcer.redis.restore();
    enforcer.decides_again().await;
    enforcer.lose_postgres().await;
    assert_eq!(enforcer.reserve(keyed("job")).await, second);
    cancel(&other, &second).await;
    assert_ne!(enforcer.reserve(keyed("job")).await, second);
    enforcer.regain_postgres().await;
    let _worker = world.worker(&[]);
    all_have_ended(&world).await;
    assert_eq!(world.billed("acme").await, 10);
}

#[tokio::test]
async fn a_retry_that_redis_does_not_see_ends_the_first_attempt_too() {
    for settled in [Some(7), Some(0), None] {
        let world = World::new(&daily(100)).await;
        let (enforcer, _worker) = (Exposed::start(&world, SHORT).await, world.worker(&[]));
        let first = enforcer.reserve(keyed("lenient")).await;
        enforcer.redis.cut();
        let second = enforcer.reserve(keyed("lenient")).await;
        assert_ne!(second, first);
        match settled {
            Some(0) => assert_eq!(cancel(&enforcer, &second).await.status, 200),
            Some(quantity) => assert_eq!(settle(&enforcer, &second, quantity).await.status, 200),
            None => {}
        }
        enforcer.redis.restore();
        all_have_ended(&world).await;
        let billed = settled.unwrap_or(10);
        assert_eq!(world.billed("acme").await, billed);
        enforcer.decides_again().await;
        eventually("the counter agreed", async || enforcer.used().await == billed).await;
    }
}

#[tokio::test]
async fn reservations_on_two_enforcers_without_redis_are_billed_as_one() {
    let world = World::new(&daily(100)).await;
    let enforcers = [world.enforcer(&[]), world.enforcer(&[])];
    world.redis.cli("SHUTDOWN NOSAVE").unwrap();
    let first = enforcers[0].reserve(keyed("lenient")).await;
    assert_eq!(world.billed("acme").await, 10);
    let second = enforcers[1].reserve(keyed("lenient")).await;
    assert_eq!(world.billed("acme").await, 10);
    assert_eq!(settle(&enforcers[1], &second, 7).await.body["replayed"], false);
    assert_eq!(settle(&enforcers[0], &first, 7).await.body["replayed"], true);
    assert_eq!(settle(&enforcers[0], &first, 8).await.status, 409);
    assert_eq!(world.billed("acme").await, 7);

    // Once the window is over, the key means other work.
    world.at_ms(600_000).await;
    enforcers[0].reserve(keyed("lenient")).await;
    assert_eq!(world.billed("acme").await, 17);
}

#[tokio::test]
async fn another_check_under_a_key_that_redis_has_forgotten_is_billed_too() {
    let (world, server) = start(&daily(9999)).await;
    for (mut check, billed) in [
        (json!({}), 1),
        (json!({"quantity": 5000}), 5001),
        (json!({"resource": "other"}), 5002),
        (json!({"quantity": 5000}), 5002),
    ] {
        check["idempotency_key"] = "k".into();
        world.redis.cli("FLUSHALL").unwrap();
        server.check(check).await;
        assert_eq!(world.billed("acme").await, billed);
    }
}
