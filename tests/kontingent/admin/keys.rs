//! A key's rotation, expiry and restrictions.

use serde_json::{Value, json};

use crate::world::*;

#[tokio::test]
async fn both_secrets_work_on_one_counter_during_a_rotations_grace() {
    let (world, server) = start(&plan("own: {type: quota, max: 10, period: day, per: key}")).await;
    let rotated = server.must("POST tenants/acme/keys/first/rotate", json!({"grace": "60s"})).await;
    let (old, new) = (json!({"key": world.credentials.key}), json!({"key": rotated["secret"]}));
    world.at_ms(59_000).await;
    let decisions = [server.check(old.clone()).await, server.check(new.clone()).await];
    assert_eq!(
        decisions.each_ref().map(|one| (&one["key_id"], &one["limits"][0]["remaining"])),
        [(&rotated["id"], &json!(9)), (&rotated["id"], &json!(8))]
    );
    world.at_ms(61_000).await;
    assert_eq!([server.code(old).await, server.code(new.clone()).await], ["invalid_key", "ok"]);

    let newest = world.change(&["keys", "rotate", "acme", "first"]).await;
    world.at_ms(0).await;
    assert_eq!(
        [server.code(new).await, server.code(json!({"key": newest})).await],
        ["invalid_key", "ok"]
    );
}

#[tokio::test]
async fn a_key_expires_keeps_to_its_operations_and_shows_its_last_use() {
    let (world, server) = start(&plan("")).await;
    let new = json!({"name": "ci", "operations": ["search"], "expires_at": "2027-01-05T00:00:00Z"});
    let (made, repeat) = (
        server.api("POST tenants/acme/keys", new.clone()).await,
        server.api("POST tenants/acme/keys", new).await,
    );
    assert_eq!(
        (made.status, repeat.status, &repeat.body["id"], repeat.body.get("secret")),
        (201, 200, &made.body["id"], None)
    );
    assert_eq!(made.header("Cache-Control"), "no-store");
    let ask = async |operation| {
        server.code(json!({"key": made.body["secret"], "operation": operation})).await
    };

    world.at("2027-01-04T10:20:00Z").await;
    assert_eq!([ask("search").await, ask("export").await], ["ok", "operation_not_allowed"]);
    world.posted().await;
    assert_eq!(
        table(&server.items("tenants/acme/keys").await, "name last_used_at"),
        "first null\nci 2027-01-04T10:15:00Z"
    );
    world.at("2027-01-05T00:00:00Z").await;
    assert_eq!(ask("search").await, "invalid_key");
    assert_eq!(table(&server.items("tenants/acme/keys?active=true").await, "name"), "first");
    assert_eq!(
        server.api("POST tenants/acme/keys/ci/rotate", Value::Null).await.outcome(),
        (409, "conflict")
    );
}
