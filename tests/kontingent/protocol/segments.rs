//! Each admission reaches the ledger once.

use super::*;

#[tokio::test]
async fn a_call_without_a_reply_is_neither_sent_again_nor_billed() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, SHORT).await;
    assert_eq!(enforcer.check_unheard(&world, json!({"quantity": 5})).await["code"], "unavailable");
    assert_eq!((enforcer.used().await, recover(&world).await), (5, 0));
}

#[tokio::test]
async fn redis_refuses_a_call_after_its_deadline() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, "300ms").await;
    let trap = enforcer.redis.trap("bait", Hold::Request);
    assert_eq!(enforcer.code(json!({"user": "bait"})).await, "unavailable");
    drop(trap);
    enforcer.decides_again().await;
    let other = world.enforcer(&[]);
    other.spend(5).await;
    recover(&world).await;
    assert_eq!((other.used().await, world.billed("acme").await), (5, 5));
}

#[tokio::test]
async fn a_segment_waits_for_its_last_call() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, LONG).await;
    world.posted().await;
    enforcer.spend(1).await;
    let trap = enforcer.redis.trap("bait", Hold::Reply);
    let (code, ()) = tokio::join!(enforcer.code(json!({"user": "bait"})), async {
        sprung(&trap).await;
        // Each scrape waits a second for the Redis connection that is held, so the segment falls due.
        enforcer.metric("unposted_usage_age_seconds").await;
        enforcer.metric("unposted_usage_age_seconds").await;
        drop(trap);
    });
    assert_eq!((&*code, world.billed("acme").await), ("ok", 2));
}

#[tokio::test]
async fn a_posting_whose_commit_went_unheard_is_not_added_again() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, SHORT).await;
    let posting = enforcer.postgres.trap("insert into segments", Hold::Request);
    enforcer.spend(5).await;
    sprung(&posting).await;
    let commit = enforcer.postgres.trap("COMMIT", Hold::Reply);
    drop(posting);
    eventually("it was committed", async || world.units().await == 5).await;
    commit.lose();
    assert_eq!(world.billed("acme").await, 5);
}

#[tokio::test]
async fn an_enforcer_that_is_killed_while_posting_loses_nothing() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, SHORT).await;
    let posting = enforcer.postgres.trap("insert into segments", Hold::Request);
    enforcer.spend(5).await;
    sprung(&posting).await;
    enforcer.server.kill();
    posting.lose();
    let second_worker = world.worker(&[]);
    assert_eq!(recover(&world).await, 5);
    drop(second_worker);
}

#[tokio::test]
async fn a_paused_enforcer_is_recovered_and_adds_nothing_when_it_wakes() {
    let world = World::new(&daily(100)).await;
    let mut enforcer = Exposed::start(&world, SHORT).await;
    enforcer.spend(5).await;
    enforcer.server.pause();
    assert_eq!(recover(&world).await, 5);
    enforcer.wake();
    assert!(enforcer.server.process.stop().unwrap().success());
    assert_eq!(world.units().await, 5);
}

#[tokio::test]
async fn the_writers_own_posting_replaces_what_was_recovered() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, SHORT).await;
    enforcer.lose_postgres().await;
    enforcer.spend(3).await;
    enforcer.check_unheard(&world, json!({"quantity": 5})).await;
    assert_eq!(recover(&world).await, 8);
    enforcer.regain_postgres().await;
    assert_eq!(world.billed("acme").await, 3);
}

#[tokio::test]
async fn recovery_never_replaces_the_writers_posting() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, SHORT).await;
    let deletion = enforcer.redis.trap("UNLINK", Hold::Request);
    enforcer.check_unheard(&world, json!({"quantity": 5})).await;
    sprung(&deletion).await;
    deletion.lose();
    assert_eq!(recover(&world).await, 0);
}

#[tokio::test]
async fn a_segment_that_a_worker_has_taken_is_not_written_to_again() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, SHORT).await;
    enforcer.lose_postgres().await;
    eventually("a long segment was open", async || {
        enforcer.code(json!({})).await == "ok"
            && enforcer.metric("unposted_usage_age_seconds").await > 1.5
    })
    .await;
    let before = recover(&world).await;
    enforcer.spend(5).await;
    enforcer.server.kill();
    assert_eq!(recover(&world).await, before + 5);
}

#[tokio::test]
async fn two_outages_in_one_quarter_hour_are_both_billed() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, SHORT).await;
    for round in 1..=2 {
        enforcer.lose_postgres().await;
        enforcer.spend(5).await;
        enforcer.regain_postgres().await;
        assert_eq!(world.billed("acme").await, 5 * round);
    }
}

#[tokio::test]
async fn an_outage_admission_that_redis_also_admitted_is_billed_once() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, SHORT).await;
    let deletion = enforcer.redis.trap("UNLINK", Hold::Request);
    assert_eq!(
        enforcer.check_unheard(&world, json!({"operation": "lenient", "quantity": 5})).await["degraded"],
        true
    );
    eventually("it was posted", async || world.units().await == 5).await;
    enforcer.server.kill();
    deletion.lose();
    assert_eq!(recover(&world).await, 5);
}

#[tokio::test]
async fn an_outage_admission_is_not_posted_ahead_of_its_calls_segment() {
    let world = World::new(&plan("")).await;
    let enforcer = Exposed::start(&world, "10s").await;
    let ahead = enforcer.redis.trap("ahead", Hold::Reply);
    let unheard = enforcer.redis.trap("bait", Hold::Reply);
    // Two checks wait behind a third, and so share a call. The lenient one is admitted without it,
    // into a later segment, while the call still waits for the other's deadline.
    let sharing = async {
        sprung(&ahead).await;
        let lenient = json!({"operation": "lenient", "quantity": 5, "user": "bait"});
        tokio::join!(enforcer.check(lenient), enforcer.check(json!({"dry_run": true})), async {
            eventually("both waited", async || enforcer.metric("waiting_checks").await == 2.0)
                .await;
            drop(ahead);
        })
    };
    let checks = async {
        tokio::join!(enforcer.check(json!({"user": "ahead"})), sharing);
        std::future::pending().await
    };
    tokio::select! {
        () = checks => {}
        () = eventually("it was posted", async || world.units().await >= 5) => {}
    }
    enforcer.server.kill();
    unheard.lose();
    assert_eq!(recover(&world).await, 6);
}

fn keyed() -> Value {
    json!({"idempotency_key": "k", "quantity": 5, "user": "bait"})
}

#[tokio::test]
async fn a_retry_under_the_same_key_is_charged_and_billed_once() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, SHORT).await;
    assert_eq!(enforcer.check_unheard(&world, keyed()).await["code"], "unavailable");
    assert_eq!(enforcer.check(keyed()).await["replayed"], true);
    assert_eq!((enforcer.used().await, world.billed("acme").await), (5, 5));
}

#[tokio::test]
async fn a_conflict_that_redis_had_admitted_is_billed_only_if_its_enforcer_dies_before_posting() {
    for (dies, billed) in [(false, 2), (true, 5)] {
        let world = World::new(&daily(100)).await;
        let enforcer = Exposed::start(&world, SHORT).await;
        let check = |quantity| json!({"tenant": "acme", "operation": "lenient", "idempotency_key": "k", "quantity": quantity, "user": "bait"});
        enforcer.redis.cut();
        assert_eq!(enforcer.check(check(2)).await["degraded"], true);
        assert_eq!(world.billed("acme").await, 2);
        enforcer.redis.restore();
        enforcer.decides_again().await;
        enforcer.lose_postgres().await;
        let reply =
            enforcer.losing_reply(&world, "bait", enforcer.post("/v1/check", check(3))).await;
        assert_eq!(reply.status, 409);
        if dies {
            enforcer.server.kill();
        } else {
            enforcer.regain_postgres().await;
            world.posted().await;
        }
        assert_eq!(recover(&world).await, billed);
    }
}

#[tokio::test]
async fn a_replay_is_billed_even_if_its_enforcer_dies_before_posting() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, SHORT).await;
    enforcer.check_unheard(&world, keyed()).await;
    world.until_redis_has_no("*:segment*").await;
    enforcer.lose_postgres().await;
    assert_eq!(enforcer.check(keyed()).await["replayed"], true);
    enforcer.server.kill();
    assert_eq!((world.units().await, recover(&world).await), (0, 5));
}

#[tokio::test]
async fn a_key_that_redis_has_forgotten_is_still_billed_once() {
    let (world, server) = start(&daily(100)).await;
    server.check(keyed()).await;
    world.redis.cli("FLUSHALL").unwrap();
    world.at_ms(599_999).await;
    assert_eq!(server.check(keyed()).await["replayed"], false);
    assert_eq!(world.billed("acme").await, 5);
}

#[tokio::test]
async fn a_keyed_check_is_never_taken_back() {
    let world = World::new(&daily(100)).await;
    let first = Exposed::start(&world, SHORT).await;
    first.lose_postgres().await;
    first.check_unheard(&world, keyed()).await;
    assert_eq!(recover(&world).await, 5);
    let mut second = world.enforcer(&[]);
    assert_eq!(second.check(keyed()).await["replayed"], true);
    second.process.stop().unwrap();
    drop(second);
    first.regain_postgres().await;
    assert_eq!(world.billed("acme").await, 5);
}
