//! Quota counters come back from the ledger, and count each reservation once.

use super::*;
use crate::reservations::settle;

#[tokio::test]
async fn an_enforcer_posts_its_own_usage_before_it_reads_the_ledger() {
    let (world, server) = start(&daily(100)).await;
    for round in 1..=3 {
        server.spend(5).await;
        world.redis.cli("FLUSHALL").unwrap();
        assert_eq!(server.used().await, 5 * round);
    }
}

#[tokio::test]
async fn a_missing_counter_gets_every_part_back() {
    let (world, server) = start(&daily(100)).await;
    server.spend(20).await;
    for (route, quantity) in [("/v1/events", 7), ("/v1/refunds", 3)] {
        server.post(route, json!({"events": [{"id": "e", "tenant": "acme", "operation": "search", "quantity": quantity}]})).await;
    }
    world.redis.cli("FLUSHALL").unwrap();
    assert_eq!(server.used().await, 24);
}

#[tokio::test]
async fn a_figure_from_before_a_second_loss_does_not_count() {
    let world = World::new(&daily(100)).await;
    let (reader, cut_off) =
        (Exposed::start(&world, LONG).await, Exposed::start(&world, LONG).await);
    cut_off.lose_postgres().await;
    reader.caught_up().await;
    let meanwhile = async {
        spend_elsewhere(&world, 5).await;
        world.redis.cli("FLUSHALL").unwrap();
        assert_eq!(cut_off.used().await, 0);
    };
    assert_eq!(reader.used_with_a_figure_from_before(&world, meanwhile).await, 5);
}

#[tokio::test]
async fn a_figure_from_before_a_failover_does_not_count() {
    let world = World::new(&daily(100)).await;
    let reader = Exposed::start(&world, LONG).await;
    reader.caught_up().await;
    let mut replica = None;
    let meanwhile = async {
        world.redis.cli("SAVE").unwrap();
        spend_elsewhere(&world, 5).await;
        fail_over(&reader, replica.insert(restart_from_last_save(&world))).await;
    };
    assert_eq!(reader.used_with_a_figure_from_before(&world, meanwhile).await, 5);
}

#[tokio::test]
async fn a_stale_counter_is_raised_on_first_use_after_connecting() {
    let world = World::new(&(daily(100) + "  globex: {plan: basic}")).await;
    let (globex, old) = (json!({"tenant": "globex"}), Exposed::start(&world, LONG).await);
    let mut other = world.enforcer(&[]);
    for body in [json!({}), globex.clone()] {
        other.check(body).await;
    }
    world.redis.cli("SAVE").unwrap();
    other.spend(5).await;
    other.admits(5, globex.clone()).await;
    other.process.stop().unwrap();
    old.caught_up().await;
    let replica = restart_from_last_save(&world);

    fail_over(&old, &replica).await;
    assert_eq!(old.used().await, 6);
    let new = world.enforcer(&["--redis-url", &replica.url()]);
    assert_eq!(new.check(globex).await["limits"][0]["remaining"], 93);
}

#[tokio::test]
async fn neither_a_degraded_check_nor_an_event_ends_a_counters_being_missing() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, LONG).await;
    spend_elsewhere(&world, 20).await;
    enforcer.caught_up().await;
    enforcer.lose_postgres().await;
    world.redis.cli("FLUSHALL").unwrap();
    enforcer.spend(1).await;
    enforcer.regain_postgres().await;
    enforcer.post("/v1/events", json!({"events": [{"id": "e", "tenant": "acme", "operation": "search", "quantity": 7}]})).await;
    assert_eq!(enforcer.used().await, 28);
}

#[tokio::test]
async fn a_settlement_is_always_counted_exactly_once() {
    let world = World::new(&daily(100)).await;
    let (enforcer, other) = (Exposed::start(&world, LONG).await, world.enforcer(&[]));
    assert_eq!(other.used().await, 0);
    enforcer.caught_up().await;
    for (hold, settled_before) in [(Hold::Reply, 0), (Hold::Request, 13)] {
        let first = enforcer.reserve(json!({"quantity": 40})).await;
        let trap = enforcer.redis.trap(
            world.redis.cli(&format!("HKEYS {}", world.redis_keys("*holds")[0])).unwrap(),
            hold,
        );
        let second = other.reserve(json!({"quantity": 20})).await;
        tokio::join!(settle(&enforcer, &first, 10), async {
            sprung(&trap).await;
            if hold == Hold::Reply {
                // The call that frees the hold also brings the settled amount.
                eventually("the hold was freed", async || other.used().await != 60).await;
                assert_eq!(other.used().await, 30);
            }
            // A total that includes another's settlement also frees that one's hold.
            settle(&other, &second, 3).await;
            assert_eq!(other.used().await, settled_before + 13);
            drop(trap);
        });
    }
}

#[tokio::test]
async fn a_reservation_that_its_caller_never_got_is_not_billed() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, SHORT).await;
    assert_eq!(
        enforcer.check_unheard(&world, json!({"reserve": "30s", "quantity": 5})).await["code"],
        "unavailable"
    );
    world.posted().await;
    let _worker = world.worker(&[]);
    world.at_ms(30_000).await;
    world.until_redis_has_no("*holds").await;
    assert_eq!((enforcer.used().await, world.units().await), (0, 0));
}

#[tokio::test]
async fn a_reservation_admitted_without_redis_is_billed_by_its_id() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, SHORT).await;
    let decision = enforcer
        .check_unheard(&world, json!({"operation": "lenient", "reserve": "30s", "quantity": 5}))
        .await;
    assert_eq!(world.billed("acme").await, 5);
    settle(
        &enforcer,
        &format!("/v1/reservations/{}", decision["reservation"].as_str().unwrap()),
        2,
    )
    .await;
    assert_eq!((enforcer.used().await, world.billed("acme").await), (2, 2));
}
