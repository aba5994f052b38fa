//! The rules of docs/guarantees.md, each under the order of events that it is there for.

use std::time::Duration;

use kontingent_servers::{Hold, Proxy, Trap};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{reservations::settle, world::*};

/// An enforcer without a worker, whose connections to both stores can be tampered with.
struct Exposed {
    server: Server,
    redis: Proxy,
    postgres: Proxy,
}

impl std::ops::Deref for Exposed {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

async fn sprung(trap: &Trap) {
    eventually("the trap sprang", async || trap.has_sprung()).await;
}

impl Exposed {
    /// The deadline is short enough for its segments to count as abandoned soon.
    async fn start(world: &World, deadline: &str) -> Self {
        let ((redis, to_redis), (postgres, to_postgres)) =
            (world.redis_proxy(), world.postgres_proxy());
        let exposed = Self {
            server: world.enforcer(&[&to_redis, &to_postgres, "--deadline", deadline]),
            redis,
            postgres,
        };
        eventually("the counter was warm", async || {
            exposed.code(json!({"dry_run": true})).await != "unavailable"
        })
        .await;
        exposed
    }

    /// Redis admits the check, but its reply is lost.
    async fn check_unheard(&self, world: &World, mut body: Value) -> Value {
        body["user"] = "bait".into();
        let reserves = body.get("reserve").is_some();
        let (trap, before) =
            (self.redis.trap(if reserves { "rsv1_" } else { "bait" }, Hold::Reply), writes(world));
        let (decision, ()) = tokio::join!(self.check(body), async {
            sprung(&trap).await;
            eventually("Redis ran it", async || writes(world) != before).await;
            trap.lose();
        });
        eventually("it reconnected", async || {
            self.code(json!({"dry_run": true})).await != "unavailable"
        })
        .await;
        decision
    }

    async fn lose_postgres(&self) {
        self.postgres.cut();
        self.sees("postgres", false).await;
    }

    /// Also outlasts the one-second segment that may be open, so that the next is a long one.
    async fn lose_postgres_for_long(&self) {
        self.lose_postgres().await;
        sleep(Duration::from_millis(1100)).await;
    }

    async fn regain_postgres(&self) {
        self.postgres.restore();
        self.sees("postgres", true).await;
    }

    /// Holds back a figure that has been read from the ledger, while `meanwhile` happens.
    async fn used_with_a_figure_from_before(
        &self,
        world: &World,
        meanwhile: impl Future<Output = ()>,
    ) -> i64 {
        world.redis.cli("FLUSHALL").unwrap();
        let trap = self.postgres.trap("COMMIT", Hold::Reply);
        let held_back = async {
            sprung(&trap).await;
            meanwhile.await;
            drop(trap);
        };
        tokio::join!(self.used(), held_back).0
    }
}

/// How often Redis has added to a segment's list, or taken a hold.
fn writes(world: &World) -> Option<String> {
    world
        .redis
        .cli("INFO commandstats")
        .unwrap()
        .lines()
        .find(|line| line.starts_with("cmdstat_zadd"))
        .map(Into::into)
}

/// Lets a worker take all that is in Redis, and returns the ledger's units then.
async fn recover(world: &World) -> i64 {
    let _worker = world.worker(&[]);
    eventually("no segment was left", async || world.redis_keys("*:segment*").is_empty()).await;
    world.units().await
}

async fn spend_elsewhere(world: &World, quantity: i64) {
    let mut other = world.enforcer(&[]);
    other.spend(quantity).await;
    other.process.stop().unwrap();
}

fn restart_from_last_save(world: &World) -> kontingent_servers::Redis {
    let stale = world.scratch.join("stale");
    std::fs::create_dir(&stale).unwrap();
    for file in ["dump.rdb", "password"] {
        std::fs::copy(world.scratch.join("redis").join(file), stale.join(file)).unwrap();
    }
    kontingent_servers::Redis::start(&stale, kontingent_servers::Keep::Not).unwrap()
}

async fn fail_over(enforcer: &Exposed, to: &kontingent_servers::Redis) {
    enforcer.redis.cut();
    enforcer.sees("redis", false).await;
    enforcer.redis.redirect(to.port);
    enforcer.redis.restore();
    enforcer.sees("redis", true).await;
}

#[tokio::test]
async fn a_call_without_a_reply_is_neither_sent_again_nor_billed() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, "2s").await;
    assert_eq!(enforcer.check_unheard(&world, json!({"quantity": 5})).await["code"], "unavailable");
    assert_eq!((enforcer.used().await, recover(&world).await), (5, 0));
}

#[tokio::test]
async fn redis_refuses_a_call_after_its_deadline() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, "300ms").await;
    let trap = enforcer.redis.trap("bait", Hold::Request);
    assert_eq!(enforcer.code(json!({"user": "bait"})).await, "unavailable");
    world.posted().await;
    drop(trap);
    eventually("it decided again", async || enforcer.code(json!({"quantity": 5})).await == "ok")
        .await;
    assert_eq!((enforcer.used().await, world.billed("acme").await), (5, 5));
}

#[tokio::test]
async fn a_segment_waits_for_its_last_call() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, "30s").await;
    world.posted().await;
    enforcer.spend(1).await;
    let trap = enforcer.redis.trap("bait", Hold::Reply);
    let (code, ()) = tokio::join!(enforcer.code(json!({"user": "bait"})), async {
        sprung(&trap).await;
        // Its segment is overdue by now; another check may have had one of its own.
        enforcer.metric("unposted_usage_age_seconds").await;
        enforcer.metric("unposted_usage_age_seconds").await;
        drop(trap);
    });
    assert_eq!((&*code, world.billed("acme").await), ("ok", 2));
}

#[tokio::test]
async fn a_posting_whose_commit_went_unheard_is_not_added_again() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, "2s").await;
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
    let enforcer = Exposed::start(&world, "2s").await;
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
    let mut enforcer = Exposed::start(&world, "2s").await;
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
    let enforcer = Exposed::start(&world, "2s").await;
    enforcer.lose_postgres_for_long().await;
    enforcer.spend(3).await;
    enforcer.check_unheard(&world, json!({"quantity": 5})).await;
    assert_eq!(recover(&world).await, 8);
    enforcer.regain_postgres().await;
    assert_eq!(world.billed("acme").await, 3);
}

#[tokio::test]
async fn recovery_never_replaces_the_writers_posting() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, "2s").await;
    let deletion = enforcer.redis.trap("UNLINK", Hold::Request);
    enforcer.check_unheard(&world, json!({"quantity": 5})).await;
    sprung(&deletion).await;
    deletion.lose();
    assert_eq!(recover(&world).await, 0);
}

#[tokio::test]
async fn a_segment_that_a_worker_has_taken_is_not_written_to_again() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, "2s").await;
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
    let enforcer = Exposed::start(&world, "2s").await;
    for round in 1..=2 {
        enforcer.lose_postgres_for_long().await;
        enforcer.spend(5).await;
        enforcer.regain_postgres().await;
        assert_eq!(world.billed("acme").await, 5 * round);
    }
}

#[tokio::test]
async fn an_outage_admission_that_redis_also_admitted_is_billed_once() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, "2s").await;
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
            sleep(Duration::from_millis(500)).await;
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
    let enforcer = Exposed::start(&world, "2s").await;
    assert_eq!(enforcer.check_unheard(&world, keyed()).await["code"], "unavailable");
    assert_eq!(enforcer.check(keyed()).await["replayed"], true);
    assert_eq!((enforcer.used().await, world.billed("acme").await), (5, 5));
}

#[tokio::test]
async fn a_replay_is_billed_even_if_its_enforcer_dies_before_posting() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, "2s").await;
    enforcer.check_unheard(&world, keyed()).await;
    eventually("no segment was left", async || world.redis_keys("*:segment*").is_empty()).await;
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
    let first = Exposed::start(&world, "2s").await;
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
        (Exposed::start(&world, "30s").await, Exposed::start(&world, "30s").await);
    cut_off.lose_postgres().await;
    caught_up(&world, &reader).await;
    let meanwhile = async {
        spend_elsewhere(&world, 5).await;
        world.redis.cli("FLUSHALL").unwrap();
        assert_eq!(cut_off.used().await, 0);
    };
    assert_eq!(reader.used_with_a_figure_from_before(&world, meanwhile).await, 5);
}

/// Waits for the second look at the ledger that follows each start of a counter.
async fn caught_up(world: &World, enforcer: &Exposed) {
    let second_look = enforcer.redis.trap(&world.redis_keys("*:t1")[0], Hold::Reply);
    sprung(&second_look).await;
}

#[tokio::test]
async fn a_figure_from_before_a_failover_does_not_count() {
    let world = World::new(&daily(100)).await;
    let reader = Exposed::start(&world, "30s").await;
    caught_up(&world, &reader).await;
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
    let (globex, old) = (json!({"tenant": "globex"}), Exposed::start(&world, "30s").await);
    let mut other = world.enforcer(&[]);
    for body in [json!({}), globex.clone()] {
        other.check(body).await;
    }
    world.redis.cli("SAVE").unwrap();
    other.spend(5).await;
    other.admits(5, globex.clone()).await;
    other.process.stop().unwrap();
    caught_up(&world, &old).await;
    let replica = restart_from_last_save(&world);

    fail_over(&old, &replica).await;
    assert_eq!(old.used().await, 6);
    let new = world.enforcer(&["--redis-url", &replica.url()]);
    assert_eq!(new.check(globex).await["limits"][0]["remaining"], 93);
}

#[tokio::test]
async fn neither_a_degraded_check_nor_an_event_ends_a_counters_being_missing() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, "30s").await;
    spend_elsewhere(&world, 20).await;
    caught_up(&world, &enforcer).await;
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
    let (enforcer, other) = (Exposed::start(&world, "30s").await, world.enforcer(&[]));
    assert_eq!(other.used().await, 0);
    caught_up(&world, &enforcer).await;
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
    let enforcer = Exposed::start(&world, "2s").await;
    assert_eq!(
        enforcer.check_unheard(&world, json!({"reserve": "30s", "quantity": 5})).await["code"],
        "unavailable"
    );
    world.posted().await;
    let _worker = world.worker(&[]);
    world.at_ms(30_000).await;
    eventually("the hold was gone", async || world.redis_keys("*holds").is_empty()).await;
    assert_eq!((enforcer.used().await, world.units().await), (0, 0));
}

#[tokio::test]
async fn a_reservation_admitted_without_redis_is_billed_by_its_id() {
    let world = World::new(&daily(100)).await;
    let enforcer = Exposed::start(&world, "2s").await;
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
