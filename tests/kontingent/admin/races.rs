//! Requests that have passed their checks when another takes the ground from under them.

use serde_json::{Value, json};

use crate::world::*;

const MEMBER: &str = "ada@example.com";

#[tokio::test]
async fn nothing_that_needs_the_password_outlives_its_reset() {
    let (world, server) = start(&plan("")).await;
    server.member(MEMBER, "viewer").await;
    for (route, body) in [
        ("POST me/password", json!({"password": PASSWORD, "new_password": "the intruder's own"})),
        ("POST me/totp", json!({"password": PASSWORD})),
        ("POST me/totp/disable", json!({"password": PASSWORD})),
    ] {
        let session = server.session(MEMBER).await;
        // The reset has changed the member, and waits to write its audit entry.
        let audit = world.locking("lock audit").await;
        let (reset, raced) =
            tokio::join!(server.must("POST members/ada@example.com/reset", Value::Null), async {
                world.until_waiting_for_locks(1).await;
                let release = async {
                    world.until_waiting_for_locks(2).await;
                    drop(audit);
                };
                tokio::join!(server.api_as(&session, route, body), release).0
            });
        assert_eq!((raced.status, &raced.body["field"]), (400, &json!("password")), "{route}");
        let untouched =
            "select count(*) from members where password_hash is null and totp_secret is null";
        assert_eq!(world.number(untouched).await, 1);
        let acceptance = json!({"invitation": reset["invitation"], "password": PASSWORD});
        server.must("POST invitations/accept", acceptance).await;
    }
}

#[tokio::test]
async fn accepting_an_invitation_ends_any_older_session() {
    let (world, server) = start(&plan("")).await;
    server.member(MEMBER, "viewer").await;
    let session = server.session(MEMBER).await;
    world.sql("create table earlier as table sessions").await;
    let reset = server.must("POST members/ada@example.com/reset", Value::Null).await;
    world.sql("insert into sessions (secret_hash, member_id, expires_at) table earlier").await;
    let acceptance = json!({"invitation": reset["invitation"], "password": PASSWORD});
    server.must("POST invitations/accept", acceptance).await;
    assert_eq!(server.api_as(&session, "GET me", Value::Null).await.status, 401);
}

#[tokio::test]
async fn what_arrives_while_a_tenant_is_being_deleted_is_erased_too() {
    let world = World::new(&daily(1)).await;
    let (control, enforcer) = (world.serve(&["--roles=control"]), world.enforcer(&[]));
    // Its last step, after it has erased the ledger's part.
    let last_step = world.locking("lock adjustments").await;
    tokio::join!(control.must("DELETE tenants/acme", Value::Null), async {
        world.until_waiting_for_locks(1).await;
        assert_eq!(enforcer.code(json!({"quantity": 2})).await, "never_fits");
        tokio::join!(enforcer.report("events", "acme", 1, START), async {
            world.until_waiting_for_locks(2).await;
            drop(last_step);
        })
    });
    world.posted().await;
    let left = "select (select count(*) from events) + (select count(*) from refusals)";
    assert_eq!(world.number(left).await, 2);
    let _worker = world.worker(&[]);
    eventually("they were erased", async || world.number(left).await == 0).await;
    assert_eq!(world.units().await, 1);
}
