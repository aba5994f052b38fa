//! Makes a release's files, with that release's own binary.

use std::fs;

use serde_json::{Value, json};

use super::{Clients, SAVED_AT, answers, dump, file, restore};
use crate::world::*;

pub const MEMBER: &str = "finance@example.com";

pub fn keyed_check() -> Value {
    json!({"idempotency_key": "order-1", "quantity": 3, "user": "ada"})
}

pub fn event() -> Value {
    json!({"events": [{"id": "job-1", "tenant": "acme", "operation": "export", "quantity": 1200, "user": "ada"}]})
}

/// Admits a check at an enforcer that dies before it can post.
async fn leave_unposted(world: &World, quantity: i64) {
    let (postgres, flag) = world.postgres_proxy();
    let (enforcer, check) =
        (world.enforcer(&[&flag]), json!({"quantity": quantity, "user": "ada"}));
    enforcer.check(json!({"user": "ada", "dry_run": true})).await;
    postgres.cut();
    enforcer.sees("postgres", false).await;
    assert_eq!(enforcer.code(check).await, "ok");
    enforcer.kill();
}

async fn five_months(world: &World) {
    let server = world.serve(&[]);
    server.spend(1).await;
    assert_eq!(server.code(json!({"quantity": 100})).await, "quota_exceeded");
    server.must("POST tenants/initech/grants", json!({"limit": "credit", "count": 1000})).await;
    world.at("2027-01-10T09:30:00Z").await;
    server.change_plan("acme", json!({"plan": "team"})).await;
    server.spend(9000).await;
    for tenant in ["globex", "initech", "gone"] {
        server.report("events", tenant, 400, "2027-01-10T09:30:00Z").await;
    }
    // Credit paid for what was used before it, so the grant was made that much larger.
    server.report("events", "umbrella", 90, "2027-01-10T09:30:00Z").await;
    server.change_plan("umbrella", json!({"plan": "prepaid"})).await;
    server.must("POST tenants/umbrella/grants", json!({"limit": "credit", "count": 590})).await;
    server.report("refunds", "globex", 30, "2027-01-10T09:30:00Z").await;
    let credit = json!({"amount": "-10.00", "reason": "Outage"});
    server.must("POST tenants/acme/adjustments", credit.clone()).await;
    server.must("DELETE tenants/gone", Value::Null).await;
    server.change_plan("initech", json!({"plan": "prepaid", "reset_usage": true})).await;
    world.posted().await;
    world.at(SAVED_AT).await;
    server.final_statements("acme", 5).await;
    server.final_statements("globex", 6).await;
    server.final_statements("initech", 5).await;
    server.final_statements("umbrella", 5).await;
    eventually("it was rolled up", async || world.number("select count(*) from rollups").await > 0)
        .await;
    server.must("POST tenants/acme/adjustments", credit).await;
    server.change_plan("globex", json!({"plan": null, "at": "2027-09-01T00:00:00Z"})).await;
}

async fn the_last_day(world: &World) -> Clients {
    let server = world.serve(&["--roles=enforcer,control", "--allow-private-webhooks"]);
    server.must("POST webhooks", json!({"url": listen(axum::Router::new()).await})).await;
    server.member(MEMBER, "billing").await;
    server.session(MEMBER).await;
    server.must("POST tenants/acme/portal-sessions", json!({})).await;
    let rotated_key =
        text(&server.must("POST tenants/acme/keys", json!({"name": "old"})).await["secret"]);
    server.must("POST tenants/acme/keys/old/rotate", json!({"grace": "60d"})).await;
    server.must("POST tenants/acme/grants", json!({"limit": "monthly", "count": 5000})).await;
    server.must("POST tenants/acme/caps", json!({"period": "month", "max": 70_000})).await;
    server.check(keyed_check()).await;
    server.post("/v1/events", event()).await;
    // Late, and not yet on a statement.
    server.report("events", "globex", 1000, "2027-02-01T00:00:00Z").await;
    let settled = server.reserve(json!({"quantity": 20})).await;
    server.post(&format!("{settled}/settle"), json!({"quantity": 15})).await;
    server.reserve(json!({"tenant": "initech", "quantity": 50})).await;
    let reservation = server.reserve(json!({"quantity": 100, "user": "ada"})).await;
    eventually("it alerted", async || world.number("select count(*) from quota_alerts").await > 0)
        .await;
    world.posted().await;
    Clients { credentials: world.credentials.clone(), reservation, rotated_key }
}

#[tokio::test]
#[ignore = "writes the files of the release RELEASE, whose binary is RELEASED"]
async fn record() {
    let [release, program] = ["RELEASE", "RELEASED"].map(|name| std::env::var(name).unwrap());
    let mut stores = Stores::new().await;
    stores.program = program.clone();
    let mut world = World::on(stores, &fs::read_to_string(file("", "catalog.yaml")).unwrap()).await;
    five_months(&world).await;
    world.stores.set("TEST_CLOCK", SAVED_AT);

    // One segment is too old to bill, and is set aside. The other is recovered.
    leave_unposted(&world, 2).await;
    dump::date_segments(&world, 40);
    leave_unposted(&world, 4).await;
    let worker = world.worker(&[]);
    world.until_redis_has_no("*:segment:*").await;
    drop(worker);
    let clients = the_last_day(&world).await;
    leave_unposted(&world, 7).await;

    let empty = "select count(*) from pg_tables where schemaname = 'public'
        and query_to_xml(format('select 1 from %I limit 1', tablename), false, true, '')::text = ''";
    assert_eq!(world.number(empty).await, 0, "a table is empty");
    dump::save(&world, &release);
    fs::write(file(&release, "clients.json"), serde_json::to_string_pretty(&clients).unwrap())
        .unwrap();

    let (world, clients) = restore(&release, &program).await;
    let lines: Vec<_> = (answers(&world, &clients).await.as_object().unwrap().iter())
        .map(|(question, answer)| format!("{}: {answer}", json!(question)))
        .collect();
    fs::write(file(&release, "answers.json"), format!("{{\n{}\n}}\n", lines.join(",\n"))).unwrap();
}
