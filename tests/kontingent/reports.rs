//! Settlements, events and refunds that arrive together are recorded together.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::{reservations::settle, world::*};

async fn two_tenants() -> (World, Server) {
    start(&(daily(1_000_000) + "  other: {plan: basic}")).await
}

async fn send_event(server: &Server, tenant: &str, id: &str, quantity: i64) -> Reply {
    let event: Value =
        json!({"id": id, "tenant": tenant, "operation": "search", "quantity": quantity});
    server.post("/v1/events", json!({"events": [event]})).await
}

#[tokio::test]
async fn they_share_transactions_and_each_gets_its_own_answer() {
    let (world, server) = two_tenants().await;
    let reservations = join_all((0..20).map(|_| server.reserve(json!({"quantity": 9})))).await;
    let lock = world.locking("lock table events").await;
    // Each id and each reservation comes three times: twice alike, and once with another quantity.
    let quantity = |index: usize| if index < 40 { 1 } else { 2 };
    let events = join_all((0..60).map(async |index| {
        send_event(&server, "acme", &(index % 20).to_string(), quantity(index)).await
    }));
    let settlements =
        join_all((0..60).map(|index| settle(&server, &reservations[index % 20], quantity(index))));
    let unlock = async {
        world.until_waiting_for_locks(1).await;
        server.check(json!({"dry_run": true})).await;
        drop(lock);
    };
    let (events, settlements, ()) = tokio::join!(events, settlements, unlock);

    let mut billed = 0;
    for (replies, is_new) in
        [(events, ("recorded", json!(1))), (settlements, ("replayed", json!(false)))]
    {
        for first in 0..20 {
            let own = [first, first + 20, first + 40];
            let [winner] = own
                .iter()
                .filter(|index| replies[**index].body[is_new.0] == is_new.1)
                .collect::<Vec<_>>()[..]
            else {
                panic!("{replies:?}")
            };
            assert_eq!(
                own.map(|index| replies[index].status),
                own.map(|index| if quantity(index) == quantity(*winner) { 200 } else { 409 })
            );
            billed += quantity(*winner);
        }
    }
    assert_eq!((world.units().await, server.used().await), (billed, billed));
    assert!(world.number("select count(distinct xmin::text) from events").await < 15);
}

#[tokio::test]
async fn one_that_postgres_rejects_fails_alone() {
    let (world, server) = two_tenants().await;
    world.sql("alter table events add check (id <> '7')").await;
    let replies = join_all((0..40).map(async |index| {
        send_event(&server, ["acme", "other"][index % 2], &index.to_string(), 1).await.status
    }))
    .await;
    let failed: Vec<_> = (0..40).filter(|index| replies[*index] != 200).collect();
    assert_eq!((failed, world.units().await), (vec![7], 39));
}

#[tokio::test]
async fn a_tenant_whose_ledger_is_locked_holds_up_no_other() {
    let (world, server) = two_tenants().await;
    let lock = world
        .locking("select pg_advisory_xact_lock(7400, id::int) from tenants where name = 'acme'")
        .await;
    let of = async |tenant| {
        join_all((0..20).map(async |index: i32| {
            send_event(&server, tenant, &index.to_string(), 1).await.status
        }))
        .await
    };
    let others = async {
        assert_eq!((of("other").await, world.units().await), (vec![200; 20], 20));
        drop(lock);
    };
    assert_eq!(tokio::join!(of("acme"), others).0, [200; 20]);
}
