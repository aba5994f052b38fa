//! What callers see, and what is billed, while a store fails.

use futures_util::future::join_all;
use kontingent_servers::{Durability, Hold, Postgres, Scratch};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{reservations::settle, world::*};

fn lenient() -> Value {
    json!({"operation": "lenient"})
}

#[tokio::test]
async fn after_a_flush_every_enforcer_finds_the_ledgers_figure_once() {
    let world = World::new(&daily(100)).await;
    let servers = [world.enforcer(&[]), world.enforcer(&[]), world.enforcer(&[])];
    servers[0].spend(60).await;
    world.posted().await;
    world.redis.cli("FLUSHALL").unwrap();
    assert_eq!(join_all(servers.iter().map(Server::used)).await, [60; 3]);
    world.redis.cli("FLUSHALL").unwrap();
    assert_eq!(at_once(90, |i| servers[i % 3].check(json!({}))).await, 40);
}

#[tokio::test]
async fn scripts_that_are_flushed_under_load_come_back_unnoticed() {
    let (world, server) = start(&daily(9999)).await;
    for _ in 0..10 {
        let flush = async {
            tokio::task::yield_now().await;
            world.redis.cli("SCRIPT FLUSH").unwrap()
        };
        assert_eq!(tokio::join!(at_once(50, |_| server.check(json!({}))), flush).0, 50);
    }
    assert_eq!((server.used().await, world.billed("acme").await), (500, 500));
}

#[tokio::test]
async fn without_redis_each_operation_gets_its_on_outage_and_is_still_limited_and_billed() {
    let mut world = World::new(&daily(10)).await;
    let server = world.serve(&[]);
    server.spend(4).await;
    world.redis.cli("SHUTDOWN NOSAVE").unwrap();

    let denied = server.check(json!({})).await;
    assert_eq!((&denied["status"], &denied["code"]), (&json!(503), &json!("unavailable")));
    assert_eq!(server.check(lenient()).await["degraded"], true);
    assert_eq!(server.admits(20, lenient()).await, 5);
    assert_eq!(
        server.code(json!({"items": [lenient(), {"operation": "search"}]})).await,
        "unavailable"
    );
    assert_eq!(world.billed("acme").await, 10);
    server.sees("redis", false).await;
    assert_eq!(server.get("/readyz").await.status, 200);
    world.apply("operations: {lenient: {}}").await;
    assert_eq!(server.get("/readyz").await.status, 503);

    world.stores.redis.resume().unwrap();
    server.sees("redis", true).await;
    let decision = server.check(json!({})).await;
    assert_eq!(
        (&decision["code"], &decision["degraded"]),
        (&json!("quota_exceeded"), &json!(false))
    );
}

#[tokio::test]
async fn a_silent_redis_is_not_waited_for() {
    let world = World::new(&plan("rate: {type: sliding_log, max: 3, window: 1m}")).await;
    let server = world.enforcer(&["--deadline=300ms"]);
    world.redis.process.signal(Signal::STOP).unwrap();
    assert_eq!(server.code(json!({})).await, "unavailable");
    assert_eq!(at_once(10, |_| server.check(lenient())).await, 3);
    world.redis.process.signal(Signal::CONT).unwrap();
    eventually("it decided again", async || server.code(json!({"dry_run": true})).await == "ok")
        .await;
    assert_eq!(world.billed("acme").await, 3);
}

#[tokio::test]
async fn a_full_or_read_only_redis_changes_nothing_and_heals() {
    let (world, server) = start(&daily(100)).await;
    let replica_of_nobody = format!("REPLICAOF 127.0.0.1 {}", kontingent_servers::free_port());
    for (round, (harm, cure)) in [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
        (&replica_of_nobody, "REPLICAOF NO ONE"),
    ]
    .into_iter()
    .enumerate()
    {
        server.spend(1).await;
        world.redis.cli(harm).unwrap();
        assert_eq!(
            [server.code(json!({})).await, server.code(lenient()).await],
            ["unavailable", "ok"]
        );
        server.sees("redis", false).await;
        world.redis.cli(cure).unwrap();
        server.sees("redis", true).await;
        let expected = 2 * (round as i64 + 1);
        eventually("the counter caught up", async || server.used().await == expected).await;
        assert_eq!(world.billed("acme").await, expected);
    }
}

#[tokio::test]
async fn a_redis_that_would_evict_is_pointed_out() {
    let world = World::new(&plan("")).await;
    assert!(!world.serve(&[]).process.log().contains("evict"));
    world.redis.cli("CONFIG SET maxmemory-policy allkeys-lru").unwrap();
    assert!(world.serve(&[]).process.log().contains("set maxmemory-policy to noeviction"));
}

#[tokio::test]
async fn decisions_outlast_postgres_and_all_is_posted_on_its_return() {
    let scratch = Scratch::new().unwrap();
    let mut postgres = Postgres::start(&scratch, Durability::Disposable).unwrap();
    let world = World::on(Stores::on(&postgres).await, &plan("daily: {type: quota, max: 11, period: day}, slots: {type: concurrency, max: 1, operations: [job]}")).await;
    let server = world.serve(&[]);
    let reservation = server.reserve(json!({})).await;
    postgres.process.stop().unwrap();
    server.sees("postgres", false).await;

    assert_eq!(server.check(json!({})).await["degraded"], true);
    assert_eq!(settle(&server, &reservation, 1).await.outcome(), (503, "unavailable"));
    assert_eq!(server.code(json!({"operation": "job", "dry_run": true})).await, "ok");
    assert_eq!(server.admits(20, json!({})).await, 9);
    assert_eq!(server.get("/readyz").await.status, 200);

    postgres.resume().unwrap();
    server.sees("postgres", true).await;
    assert_eq!(settle(&server, &reservation, 1).await.status, 200);
    assert_eq!(
        (world.billed("acme").await, server.check(json!({})).await["degraded"].take()),
        (11, json!(false))
    );
}

#[tokio::test]
async fn a_slow_postgres_gives_a_missing_counter_the_on_outage_answer() {
    let world = World::new(&daily(10)).await;
    let server = world.enforcer(&["--deadline=300ms"]);
    let blocker = world.locking("lock usage").await;
    assert_eq!([server.code(json!({})).await, server.code(lenient()).await], ["unavailable", "ok"]);
    drop(blocker);
    assert_eq!(world.billed("acme").await, 1);
}

#[tokio::test]
async fn a_change_whose_notification_was_missed_is_caught_up() {
    let world = World::new(&plan("")).await;
    let (proxy, through_proxy) = world.postgres_proxy();
    let server = world.enforcer(&[&through_proxy, "--deadline=8s"]);
    world.sql("update keys set revoked_at = now(), revision = 100; update installation set revision = 100; insert into revisions (revision) values (100)").await;
    eventually("the poll found it", async || server.code(json!({})).await == "invalid_key").await;

    // The connection that listens goes silent without closing.
    let half_open = proxy.trap(b"B\0\0\0", Hold::Reply);
    eventually("it was silent", async || half_open.has_sprung()).await;
    assert_eq!(server.code(json!({"key": world.new_key("acme").await})).await, "ok");
}

#[tokio::test]
async fn while_postgres_is_away_redis_keeps_sums_and_not_every_check() {
    let world = World::new(&plan("")).await;
    let (proxy, through_proxy) = world.postgres_proxy();
    let server = world.enforcer(&[&through_proxy, "--deadline=8s"]);
    proxy.cut();
    server.sees("postgres", false).await;
    let (mut longest, mut admitted) = (0, 0);
    let length = || world.redis_bytes("*:segment:*");
    while length() >= longest {
        longest = length();
        admitted += at_once(200, |_| server.check(json!({}))).await;
        assert!(admitted < 12_000);
    }
    server.kill();
    let _worker = world.worker(&[]);
    world.until_redis_has_no("*:segment*").await;
    assert_eq!(world.units().await, admitted as i64);
}

#[tokio::test]
async fn one_tenants_broken_state_or_rejected_line_touches_no_other() {
    let (world, server) = start(&(daily(100) + "  globex: {plan: basic}")).await;
    let both = || join_all([json!({}), json!({"tenant": "globex"})].map(|body| server.code(body)));
    world.sql("alter table usage add check (tenant_id <> 1)").await;
    assert_eq!(both().await, ["ok", "ok"]);
    assert_eq!(
        (
            world.billed("acme").await,
            world.billed("globex").await,
            server.metric("set_aside_lines").await
        ),
        (0, 1, 1.0)
    );

    world.redis.cli(&format!("SET {} garbage", world.redis_keys("*:t1")[0])).unwrap();
    assert_eq!(both().await, ["unavailable", "ok"]);
    server.caught_up().await;
}

#[tokio::test]
async fn a_catalog_that_a_restore_took_back_is_followed_even_under_the_same_revision() {
    let (world, server) = start(&daily(10)).await;
    let lost = world.new_key("acme").await;
    assert_eq!(server.code(json!({"key": lost})).await, "ok");
    world
        .sql(
            "delete from keys where name is null;
             update revisions set mark = 'another' where revision = (select revision from installation)",
        )
        .await;
    eventually("the lost key stopped working", async || {
        server.code(json!({"key": lost, "dry_run": true})).await == "invalid_key"
    })
    .await;
    assert_eq!(server.code(json!({})).await, "ok");
}
