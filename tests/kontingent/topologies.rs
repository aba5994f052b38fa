//! Beyond one Redis: a cluster, sentinels, Valkey, and TLS to both stores.

use std::{fs, os::unix::fs::MetadataExt, path::Path, process::Command};

use kontingent_servers::{Cluster, Durability, Postgres, Redis, Scratch, Sentinels, free_port};
use serde_json::json;

use crate::{
    deciding::exactly_100_of_500_over_five_keys_and_two_enforcers as exactly_100,
    reservations::settle, world::*,
};

async fn on_a_cluster(catalog: &str) -> (Cluster, World) {
    let mut stores = Stores::new().await;
    let cluster = Cluster::start(&stores.scratch.join("cluster")).unwrap();
    stores.set("REDIS_URL", &cluster.nodes[0].url());
    (cluster, World::on(stores, catalog).await)
}

fn tenants(count: usize) -> String {
    (0..count).map(|index| format!("  t{index}: {{plan: basic}}\n")).collect()
}

#[tokio::test]
async fn a_cluster_is_exact_whatever_a_user_id_contains() {
    let limits = "daily: {type: quota, max: 100, period: day}, each: {type: sliding_log, max: 999, window: 1h, per: user}";
    let catalog = plan(limits)
        + "guards: {capacity: {type: token_bucket, max: 9999, window: 1s, per: service}}";
    let (_cluster, world) = on_a_cluster(&catalog).await;
    exactly_100(&world, "}{a}{b}").await;
}

#[tokio::test]
async fn a_dead_enforcers_segment_is_recovered_from_every_shard() {
    let (cluster, world) = on_a_cluster(&(plan("") + &tenants(20))).await;
    let (proxy, through_proxy) = world.postgres_proxy();
    let enforcer = world.enforcer(&[&through_proxy, "--deadline=8s"]);
    proxy.cut();
    assert_eq!(at_once(20, |i| enforcer.check(json!({"tenant": format!("t{i}")}))).await, 20);
    enforcer.kill();
    let segments = || cluster.nodes.iter().map(|node| node.cli("KEYS *:segment*").unwrap());
    assert!(segments().all(|keys| !keys.is_empty()));
    let _worker = world.worker(&[]);
    eventually("no segment was left", async || segments().all(|keys| keys.is_empty())).await;
    assert_eq!(world.units().await, 20);
}

#[tokio::test]
async fn resharding_under_load_changes_no_count() {
    let limits = "daily: {type: quota, max: 999999, period: day}, slots: {type: concurrency, max: 1, operations: [job]},
        each: {type: fixed_window, max: 999999, window: 1d, per: user}";
    let (cluster, world) = on_a_cluster(&plan(limits)).await;
    let server = world.serve(&[]);
    let reservation = server.reserve(json!({})).await;
    let has_tenant = |node: &Redis| !node.cli("KEYS *:t1").unwrap().is_empty();
    let owner = cluster.nodes.iter().position(has_tenant).unwrap();
    let [from, to] = [owner, (owner + 1) % 3].map(|index| &cluster.nodes[index]);
    let slot = from.cli("CLUSTER KEYSLOT {1}").unwrap();
    let load = || at_once(30, |i| server.check(json!({"user": format!("u{i}")})));
    let mut admitted = load().await;

    // By hand, so that checks are sure to arrive while half of the keys have moved.
    let [from_id, to_id] = [from, to].map(|node| node.cli("CLUSTER MYID").unwrap());
    to.cli(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}")).unwrap();
    from.cli(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}")).unwrap();
    let migrate = async {
        while let Some(keys) = Some(from.cli(&format!("CLUSTER GETKEYSINSLOT {slot} 3")).unwrap())
            .filter(|keys| !keys.is_empty())
        {
            from.cli(&format!(
                "MIGRATE 127.0.0.1 {} \"\" 0 5000 AUTH {} KEYS {keys}",
                to.port, to.password
            ))
            .unwrap();
            server.get("/healthz").await;
        }
        for node in [to, from] {
            node.cli(&format!("CLUSTER SETSLOT {slot} NODE {to_id}")).unwrap();
        }
    };
    admitted += tokio::join!(load(), migrate).0 + load().await;

    assert_eq!(
        server.check(json!({"user": "u7", "dry_run": true})).await["limits"][1]["remaining"],
        999_999 - 3
    );
    assert_eq!(server.code(json!({"operation": "job"})).await, "too_many_concurrent");
    settle(&server, &reservation, 10).await;
    assert_eq!((admitted, server.used().await, world.billed("acme").await), (90, 100, 100));
}

#[tokio::test]
async fn sentinels_lead_to_the_new_primary_where_the_quota_resumes() {
    let mut stores = Stores::new().await;
    let mut group = Sentinels::start(&stores.scratch.join("sentinels")).unwrap();
    stores.set("REDIS_URL", &group.urls());
    stores.set("REDIS_SENTINEL_PRIMARY", Sentinels::PRIMARY);
    stores.set("REDIS_SENTINEL_PASSWORD", &group.nodes[0].password);
    let world = World::on(stores, &daily(10)).await;
    let server = world.enforcer(&[]);
    server.spend(2).await;

    // The replica falls behind, and then the primary dies, with the first sentinel.
    group.nodes[1].cli("CONFIG SET masterauth wrong").unwrap();
    group.nodes[0].cli("CLIENT KILL TYPE replica").unwrap();
    server.spend(5).await;
    group.sentinels[0].process.stop().unwrap();
    group.nodes[0].process.stop().unwrap();
    eventually("the replica took over", async || {
        server.code(json!({"dry_run": true})).await == "ok"
    })
    .await;
    assert_eq!(server.admits(10, json!({})).await, 3);

    // The replica still has a segment that was posted since. A worker must not bill it again.
    let _worker = world.worker(&[]);
    assert_eq!(world.billed("acme").await, 10);
}

#[tokio::test]
async fn valkey_serves_as_well() {
    let Ok(valkey) = Redis::valkey() else { return skip("valkey-server") };
    let mut stores = Stores::new().await;
    let server = Redis::start_with(&valkey, &stores.scratch.join("valkey"), String::new).unwrap();
    stores.set("REDIS_URL", &server.url());
    let limits = "daily: {type: quota, max: 100, period: day}, log: {type: sliding_log, max: 999, window: 1h}, slots: {type: concurrency, max: 1, operations: [job]}";
    let world = World::on(stores, &plan(limits)).await;
    let enforcer = world.enforcer(&[]);
    assert_eq!(settle(&enforcer, &enforcer.reserve(json!({})).await, 0).await.status, 200);
    exactly_100(&world, "u").await;
}

/// A certificate that vouches for itself, for a `host` such as `IP:127.0.0.1`.
pub fn certificate(directory: &Path, name: &str, host: &str) -> (String, String) {
    let [certificate, key] = ["crt", "key"]
        .map(|ending| directory.join(format!("{name}.{ending}")).display().to_string());
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext basicConstraints=CA:FALSE";
    let made = Command::new("openssl")
        .args(request.split(' '))
        .args(["-addext", &format!("subjectAltName={host}")])
        .args(["-out", &certificate, "-keyout", &key])
        .output()
        .unwrap();
    assert!(made.status.success(), "{made:?}");
    (certificate, key)
}

#[tokio::test]
async fn both_stores_are_reached_over_tls_if_their_certificates_are_trusted() {
    let scratch = Scratch::new().unwrap();
    let mut postgres = Postgres::start(&scratch.join("postgres"), Durability::Disposable).unwrap();
    let data = scratch.join("postgres/data");
    let ((trusted, key), (other, _)) = (
        certificate(&data, "server", "IP:127.0.0.1"),
        certificate(&scratch, "other", "IP:127.0.0.1"),
    );
    std::os::unix::fs::chown(&key, Some(data.metadata().unwrap().uid()), None).unwrap();
    fs::write(data.join("postgresql.auto.conf"), "ssl = on").unwrap();
    fs::write(data.join("pg_hba.conf"), "hostssl all all 127.0.0.1/32 scram-sha-256").unwrap();
    postgres.process.stop().unwrap();
    postgres.resume().unwrap();
    let port = free_port();
    let tls = || {
        format!("tls-port {port}\ntls-cert-file {trusted}\ntls-key-file {key}\ntls-auth-clients no")
    };
    let redis = Redis::start_with(&Redis::program().unwrap(), &scratch.join("redis"), tls).unwrap();

    let mut stores = Stores::on(&postgres).await;
    let verifying =
        |root: &str| format!("{}?sslmode=verify-full&sslrootcert={root}", stores.database_url);
    let (with_trusted, with_other) = (verifying(&trusted), verifying(&other));
    assert!(stores.fail(&["migrate", "--database-url", &with_other]).contains("certificate"));
    stores.set("DATABASE_URL", &with_trusted);
    stores.set("REDIS_URL", &format!("rediss://:{}@127.0.0.1:{port}", redis.password));
    assert!(stores.fail(&["serve"]).contains("certificate"));
    let with_system = format!("{}?sslrootcert=system", stores.database_url);
    assert!(stores.fail(&["migrate", "--database-url", &with_system]).contains("certificate"));
    stores.environment.push(("SSL_CERT_FILE".into(), trusted.clone()));
    // Each new connection to Postgres reads all the system's certificates, which is slow.
    stores.environment.push(("SSL_CERT_DIR".into(), String::new()));
    stores.run(&["migrate", "--database-url", &with_system]);
    let world = World::on(stores, &daily(3)).await;
    let server = world.serve(&[]);
    eventually("it had connected", async || server.code(json!({"dry_run": true})).await == "ok")
        .await;
    assert_eq!((server.admits(5, json!({})).await, world.billed("acme").await), (3, 3));
}
