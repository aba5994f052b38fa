//! Reconciliation, roll-ups, and what an operator can see.

use serde_json::{Value, json};

use crate::world::*;

#[tokio::test]
async fn verify_tells_a_counter_behind_from_drift_and_a_worker_raises_it() {
    let world = World::new(&plan("all: {type: quota, max: 100, period: day}, each: {type: quota, max: 100, period: month, per: user}")).await;
    let mut enforcer = world.enforcer(&[]);
    enforcer.check(json!({"user": "carol", "quantity": 10})).await;
    enforcer.process.stop().unwrap();
    drop(enforcer);
    assert_eq!(
        world.run(&["verify"]),
        "Statements priced again: 0. Faults: 0.\nQuota counters compared: 2. Below the ledger: 0. Above it: 0."
    );

    world.sql("update usage set units = 7").await;
    assert!(
        world
            .run(&["verify"])
            .contains("drift: acme, limit each, user \"carol\": the counter has 10, the ledger 7")
    );
    let worker = world.worker(&["--reconcile-every=1s"]);
    eventually("the drift was reported", async || {
        worker.metric("quota_counter_drift").await == 6.0
    })
    .await;
    worker.kill();

    world.sql("update usage set units = 15").await;
    assert!(
        world
            .findings("verify")
            .contains("behind: acme, limit all: the counter has 10, the ledger 15")
    );
    let worker = world.worker(&[]);
    eventually("both were raised", async || worker.metric("raised_counters_total").await >= 2.0)
        .await;
    assert!(world.run(&["verify"]).ends_with("Below the ledger: 0. Above it: 0."));
}

#[tokio::test]
async fn what_another_enforcer_had_not_posted_at_a_flush_turns_up_in_the_counter() {
    let world = World::new(&daily(100)).await;
    let (first, second) = (world.enforcer(&[]), world.enforcer(&[]));
    first.spend(5).await;
    world.redis.cli("FLUSHALL").unwrap();
    eventually("the counter caught up", async || second.used().await == 5).await;
}

#[tokio::test]
async fn old_quarter_hours_become_days_with_the_same_totals() {
    let catalog = plan("total: {type: quota, max: 999, period: lifetime}")
        .replace("{plan: basic}", "{plan: basic, time_zone: Europe/Berlin}");
    let world = World::new(&catalog).await;
    let server = world.serve(&["--keep-detail=10d"]);
    for now in [
        "2027-03-27T22:59:00Z",
        "2027-03-27T23:00:00Z",
        "2027-03-28T12:00:00Z",
        "2027-03-28T21:59:00Z",
        "2027-03-29T08:00:00Z",
        "2027-03-29T09:00:00Z",
    ] {
        world.at(now).await;
        server.spend(3).await;
    }
    world.posted().await;
    let by = |fields| world.json(&["usage", "acme", "--group-by", fields]);
    let days = by("day,operation,key,user");

    world.at("2027-04-08T12:00:00Z").await;
    let hours = || {
        by("hour")["lines"]
            .as_array()
            .unwrap()
            .iter()
            .map(|line| line["hour"].clone())
            .collect::<Vec<_>>()
    };
    eventually("two days were rolled up", async || hours().len() == 4).await;
    assert_eq!(
        hours(),
        [
            "2027-03-26T23:00:00Z",
            "2027-03-27T23:00:00Z",
            "2027-03-29T08:00:00Z",
            "2027-03-29T09:00:00Z"
        ]
    );
    world.redis.cli("FLUSHALL").unwrap();
    assert_eq!((by("day,operation,key,user"), server.used().await), (days, 18));
}

#[tokio::test]
async fn the_next_days_counter_is_ready_before_midnight() {
    let (world, server) = start(&daily(10)).await;
    world.at("2027-01-04T23:30:00Z").await;
    server.spend(10).await;
    world.posted().await;
    let state = || world.redis_bytes("*:t1");
    let with_one_day = state();
    world.at("2027-01-04T23:55:00Z").await;
    eventually("there was a second counter", async || state() > with_one_day).await;
    eventually("it had its figure", async || {
        world.at("2027-01-05T00:00:00Z").await;
        world
            .run(&["verify", "--test-clock=2027-01-05T00:00:00Z"])
            .contains("Quota counters compared: 1.")
    })
    .await;
}

#[tokio::test]
async fn metrics_and_json_logs_tell_of_each_decision() {
    let world = World::new(&daily(1)).await;
    let server = world.serve(&["--log-format=json", "--log-level=debug", "--region=eu"]);
    server.spend(1).await;
    let refused = server.check(json!({})).await;
    for (name, value) in [
        ("decisions_total{code=\"ok\"}", 1.0),
        ("decisions_total{code=\"quota_exceeded\"}", 1.0),
        ("decision_duration_seconds_count", 2.0),
    ] {
        assert_eq!(server.metric(name).await, value, "{name}");
    }
    let log = server.process.log();
    let line = log
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find(|line| line["request_id"] == refused["request_id"]);
    assert_eq!(
        line.map(|line| (line["code"].clone(), line["tenant"].clone())),
        Some((json!("quota_exceeded"), json!("acme")))
    );

    assert!(!server.get("/metrics").await.text.contains("acme"));
    let rules = include_str!("../../deploy/alerts.yaml")
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in rules.filter(|word| word.starts_with("kontingent_")) {
        eventually(&format!("there was {name}, which an alert uses"), async || {
            let metrics = server.get("/metrics").await.text;
            metrics.lines().any(|line| line.split([' ', '{']).next() == Some(name))
        })
        .await;
    }
}
