//! Moving a tenant, and leaving a region.

use std::cell::Cell;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::*;
use crate::{pages::visitor::Tab, reservations::settle};

#[tokio::test]
async fn a_tenant_who_comes_back_does_not_find_its_old_count() {
    let globe = Globe::new(&with_quota(30)).await;
    let server = globe.serve(ASIA, &["--roles=enforcer"]);
    for (to, used) in [("eu", 10), ("us", 20), ("null", 30)] {
        server.spend(10).await;
        globe.move_acme(to).await;
        assert_eq!(server.used().await, used);
    }
    assert_eq!(server.code(json!({})).await, "quota_exceeded");
    // This is no move, since `eu` is the first region.
    globe.move_acme("eu").await;
    assert_eq!(
        globe.world.number("select moves::bigint from tenants where name = 'acme'").await,
        3
    );
}

#[tokio::test]
async fn moves_under_load_refuse_nothing_and_bill_each_admission_once() {
    let globe = Globe::new(&with_quota(1_000_000)).await;
    let servers = [EU, US, ASIA].map(|region| globe.serve(region, &[]));
    let (admitted, is_over) = (Cell::new(0), Cell::new(false));
    let client = async |index: usize| {
        while !is_over.get() {
            servers[index % 3].spend(1).await;
            admitted.set(admitted.get() + 1);
        }
    };
    let operator = async {
        for region in ["eu", "asia", "us", "eu"] {
            let enough = admitted.get() + 100;
            servers[EU].must("PATCH tenants/acme", json!({"region": region})).await;
            eventually("more were admitted", async || admitted.get() > enough).await;
        }
        is_over.set(true);
    };
    tokio::join!(join_all((0..9).map(client)), operator);
    assert_eq!(globe.world.billed("acme").await, admitted.get());
}

#[tokio::test]
async fn reservations_outlast_a_move() {
    let globe = Globe::new(&with_quota(100)).await;
    let server = globe.serve(EU, &[]);
    let job = |quantity| server.reserve(json!({"quantity": quantity}));
    let (settled, extended, _abandoned) = (job(10).await, job(20).await, job(30).await);
    globe.move_acme("asia").await;
    settle(&server, &settled, 1).await;
    assert_eq!(
        server.post(&format!("{extended}/extend"), json!({"reserve": "1m"})).await.status,
        200
    );
    globe.world.at_ms(30_000).await;
    eventually("one expired", async || server.used().await == 31).await;
    globe.world.at_ms(60_000).await;
    eventually("the old home held nothing", async || globe.having("*holds").is_empty()).await;
    assert_eq!((globe.world.billed("acme").await, server.used().await), (51, 51));
}

#[tokio::test]
async fn a_lost_regions_holds_do_not_keep_anothers_from_being_freed() {
    let globe = Globe::new(&with_quota(10)).await;
    let server = globe.serve(EU, &[]);
    globe.redis(US).cli("SHUTDOWN NOSAVE").unwrap();
    sees_region(&server, "us", false).await;
    let ended = "insert into reservations (id, tenant_id, billed, is_final, keep_until)
        select decode(md5(name || n), 'hex'), id, '[]'::jsonb, true, '2100-01-01'::timestamptz
        from tenants, generate_series(1, 2500) n order by name";
    globe.world.sql(ended).await;
    eventually("only acme's were left", async || {
        globe.world.number("select count(*) from reservations where not freed").await == 2500
    })
    .await;
}

#[tokio::test]
async fn a_lost_first_region_is_left_through_the_api() {
    let globe = Globe::new(&with_quota(10)).await;
    let server = globe.serve(US, &[]);
    let globex = json!({"tenant": "globex"});
    assert_eq!(server.admits(6, globex.clone()).await, 6);
    globe.redis(EU).cli("SHUTDOWN NOSAVE").unwrap();
    sees_region(&server, "eu", false).await;
    for (line, to, outcome) in [
        ("POST regions/eu/leave", "eu", (400, "invalid_request")),
        ("POST regions/eu/leave", "mars", (400, "invalid_request")),
        ("POST regions/mars/leave", "us", (404, "not_found")),
    ] {
        assert_eq!(server.api(line, json!({"to": to})).await.outcome(), outcome);
    }
    assert_eq!(
        server.must("POST regions/eu/leave", json!({"to": "us"})).await,
        json!({"moved": 1})
    );
    assert_eq!(server.admits(6, globex).await, 4);
    assert_eq!(server.must("POST tenants", json!({"name": "initech"})).await["region"], "us");
    assert_eq!(table(&server.items("tenants?region=us").await, "name"), "acme\nglobex\ninitech");
    for (region, status) in [("eu", 409), ("us", 409), ("asia", 204), ("asia", 404)] {
        assert_eq!(
            server.api(&format!("DELETE regions/{region}"), Value::Null).await.status,
            status
        );
    }
    let regions = server.items("regions").await;
    assert_eq!(table(&regions, "name first default tenants"), "eu true false 0\nus false true 3");
    assert_eq!(globe.world.billed("globex").await, 10);
}

#[tokio::test]
async fn the_console_shows_where_checks_arrive_and_moves_tenants() {
    let globe = Globe::new(&with_quota(2)).await;
    for (region, checks) in [(ASIA, 3), (US, 1)] {
        let mut enforcer = globe.serve(region, &["--roles=enforcer"]);
        enforcer.admits(checks, json!({})).await;
        assert!(enforcer.process.stop().unwrap().success());
    }
    let server = globe.serve(EU, &[]);
    assert_eq!(
        table(&server.items("tenants/acme/arrivals").await, "region checks"),
        "asia 3\nus 1"
    );
    let mut tab = Tab::admin(&server).await;
    tab.go("/tenants/acme/settings")
        .await
        .shows("asia 3 75% Move to asia us 1 25% Its home eu 0 0%");
    tab.press("Move to asia", "")
        .await
        .shows("Move acme to asia?")
        .confirm()
        .await
        .shows("Its home is asia.");
    tab.press("Save settings", "").await.shows("They are decided in asia.");

    globe.regions[ASIA].far.cut();
    sees_region(&server, "asia", false).await;
    tab.go("/regions").await.shows("asia Away 1");
    tab.press("From eu to asia", "").await.shows("The Redis of asia does not answer here.");
    tab.go("/regions").await;
    tab.press("From asia to eu", "")
        .await
        .lacks("does not answer")
        .confirm()
        .await
        .shows("Moved 1 tenant to eu.");
    tab.go("/new/tenant").await.press("Create tenant", "name=initech&region=us").await;
    tab.go("/tenants?region=us").await.shows("initech").lacks("globex");
}
