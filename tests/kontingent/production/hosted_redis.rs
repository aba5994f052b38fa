//! Hosted services, imitated with Redis's own settings. Each test names the rule that it imitates.

use kontingent_servers::{Launch, Redis, free_port};
use serde_json::json;

use crate::{
    deciding::exactly_100_of_500_over_five_keys_and_two_enforcers as exactly_100, doctor::faults,
    reservations::settle, topologies::certificate, world::*,
};

/// A cluster whose one node has all slots.
async fn one_shard(stores: &Stores, settings: &str) -> Redis {
    let settings = || format!("cluster-enabled yes\ncluster-port {}\n{settings}", free_port());
    let node =
        Redis::start_with(&Redis::program().unwrap(), &stores.scratch.join("shard"), settings)
            .unwrap();
    node.cli("CLUSTER ADDSLOTSRANGE 0 16383").unwrap();
    eventually("it served", async || node.cli("CLUSTER INFO").unwrap().contains("state:ok")).await;
    node
}

/// Redis Enterprise, and Azure's Enterprise policy, have one address without `CLUSTER`, and still keep a
/// script to one slot: <https://github.com/BerriAI/litellm/issues/30065>.
#[tokio::test]
async fn shards_behind_a_proxy_are_found_out() {
    let mut stores = Stores::new().await;
    let node = one_shard(&stores, "").await;
    node.cli("ACL SETUSER default -cluster").unwrap();
    stores.set("REDIS_URL", &node.url());
    let world = World::on(stores, &daily(100)).await;
    assert_eq!(faults(&world), "");
    exactly_100(&world, "u").await;
}

/// Azure's nodes announce IP addresses, and have a certificate for the cache's name:
/// <https://github.com/redis/node-redis/issues/2903>.
#[tokio::test]
async fn a_node_that_announces_an_address_may_have_a_certificate_for_the_name() {
    let (mut stores, port) = (Stores::new().await, free_port());
    let (trusted, key) = certificate(&stores.scratch, "cache", "DNS:localhost");
    let tls = format!(
        "tls-port {port}\ntls-cert-file {trusted}\ntls-key-file {key}\ntls-ca-cert-file {trusted}\n\
         tls-auth-clients no\ntls-cluster yes\ncluster-announce-ip 127.0.0.1"
    );
    let node = one_shard(&stores, &tls).await;
    stores.environment.push(("SSL_CERT_FILE".into(), trusted));
    stores.set("REDIS_URL", &format!("rediss://:{}@127.0.0.1:{port}", node.password));
    assert!(stores.fail(&["serve"]).contains("certificate"));
    stores.set("REDIS_URL", &format!("rediss://:{}@localhost:{port}", node.password));
    let world = World::on(stores, &daily(3)).await;
    assert_eq!(world.enforcer(&[]).admits(5, json!({})).await, 3);
}

/// ElastiCache Serverless wants a key in every script's call, and Dragonfly all that it uses:
/// <https://github.com/dragonflydb/dragonfly/issues/3212>.
#[tokio::test]
async fn every_script_declares_a_key_and_all_that_it_uses() {
    let limits = "daily: {type: quota, max: 999, period: day}, each: {type: quota, max: 99, period: day, per: user},
        log: {type: sliding_log, max: 99, window: 1m, settles: true}, slots: {type: concurrency, max: 9, operations: [job]}";
    let world = World::new(&plan(limits)).await;
    let monitor = Launch::new("redis-cli", &world.scratch.join("monitor.log"))
        .args(["-p", &world.redis.port.to_string(), "monitor"])
        .envs([("REDISCLI_AUTH".into(), world.redis.password.clone())]);
    let monitor = monitor.spawn_until("OK").unwrap();
    let server = world.serve(&[]);
    server.admits(2, json!({"user": "ada", "idempotency_key": "once"})).await;
    let reservation = server.reserve(json!({"user": "ada", "quantity": 5})).await;
    assert_eq!(
        server.post(&format!("{reservation}/extend"), json!({"reserve": "40s"})).await.status,
        200
    );
    assert_eq!(settle(&server, &reservation, 7).await.status, 200);
    server.reserve(json!({"user": "bob"})).await;
    world.at_ms(120_000).await;
    server.spend(1).await;
    world.until_redis_has_no("*holds").await;
    assert_eq!(world.billed("acme").await, 10);

    // The monitor writes behind Redis, and goes on writing.
    world.redis.cli("ECHO the-end").unwrap();
    eventually("the monitor had it all", async || monitor.log().contains("the-end")).await;
    let written = monitor.log();
    let (log, mut declared, mut used) = (written.split("the-end").next().unwrap(), Vec::new(), 0);
    for line in log.lines().skip(1) {
        let words = Vec::from_iter(
            line.split_once("] \"")
                .unwrap_or_default()
                .1
                .split("\" \"")
                .map(|word| word.trim_end_matches('"')),
        );
        if line.contains(" lua] ") {
            let keys =
                if words[0] == "MGET" { &words[1..] } else { words.get(1..2).unwrap_or_default() };
            assert!(keys.iter().all(|key| declared.contains(key)), "{line} after {declared:?}");
            used += keys.len();
        } else if let ["EVAL" | "EVALSHA", _, count, rest @ ..] = &words[..] {
            declared = rest.iter().take(count.parse().unwrap()).copied().collect();
            assert!(!declared.is_empty(), "{line}");
        }
    }
    assert!(used > 50 && ["RPUSH", "ZADD", "HDEL"].iter().all(|command| log.contains(command)));
}

#[tokio::test]
async fn an_error_that_fails_every_check_is_logged_once_and_fails_doctor() {
    let world = World::new(&daily(9)).await;
    world.redis.cli("ACL SETUSER default -mget").unwrap();
    let server = world.enforcer(&[]);
    for _ in 0..5 {
        assert_eq!(server.code(json!({})).await, "unavailable");
    }
    assert_eq!(server.process.log().matches("has refused a call").count(), 1);
    let found = faults(&world);
    let has_cause =
        ["can't run this command", "no permissions to run"].map(|own| found.contains(own));
    assert!(found.contains("A trial check has failed") && has_cause.contains(&true), "{found}");
    world.redis.cli("ACL SETUSER default +mget").unwrap();
    assert_eq!((&*faults(&world), world.number("select count(*) from usage").await), ("", 0));
}
