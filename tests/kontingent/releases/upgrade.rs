//! The upgrade of docs/guides/production.md, under load.

use serde_json::{Value, json};

use crate::{reservations::settle, world::*};

#[tokio::test]
#[ignore = "needs RELEASED, the binary of the release before"]
async fn two_releases_run_side_by_side() {
    let mut stores = Stores::new().await;
    stores.program = std::env::var("RELEASED").unwrap();
    let catalog = daily(1_000_000).replace(
        "basic: {",
        "basic: {pricing: {currency: EUR, charges: {c: {model: per_unit, price: '1'}}}, ",
    );
    let mut world = World::on(stores, &catalog).await;
    let mut old = world.serve(&[]);
    let reserved_before = old.reserve(json!({"quantity": 10})).await;

    let released = std::mem::replace(&mut world.stores.program, KONTINGENT.into());
    let (mut migration, mut admitted) = (world.spawn(&["migrate"]), 0);
    while migration.is_running() {
        admitted += old.admits(5, json!({})).await as i64;
    }
    assert!(migration.wait().unwrap().success());
    let worker = world.worker(&[]);
    let new = world.serve(&["--roles=enforcer,control"]);
    let both = [&old, &new];

    // Each takes what the other has made.
    assert_eq!(settle(&new, &reserved_before, 3).await.status, 200);
    for (index, (first, second)) in [(&old, &new), (&new, &old)].into_iter().enumerate() {
        let check = json!({"idempotency_key": format!("check{index}")});
        first.check(check.clone()).await;
        assert_eq!(second.check(check).await["replayed"], true);
        let job = json!({"idempotency_key": format!("job{index}"), "quantity": 10});
        let reservation = first.reserve(job.clone()).await;
        assert_eq!(second.reserve(job).await, reservation);
        assert_eq!(settle(second, &reservation, 4).await.status, 200);
        first.must("POST tenants/acme/keys", json!({"name": index.to_string()})).await;
        second.must(&format!("POST tenants/acme/keys/{index}/rotate"), json!({})).await;
        first.must("POST tenants/acme/grants", json!({"limit": "daily", "count": 1})).await;
    }
    let used = admitted + 3 + 2 * (1 + 4);
    let cap = json!({"period": "day", "max": used + 100});
    new.must("POST tenants/acme/caps", cap).await;
    world.apply("").await;
    assert_eq!(at_once(300, |index| both[index % 2].check(json!({}))).await, 100);
    assert_eq!(
        (old.left("acme").await, world.billed("acme").await),
        (new.left("acme").await, used + 100)
    );

    drop(worker);
    world.at("2027-02-01T01:00:00Z").await;
    eventually("the old worker gave up", async || {
        old.process.log().contains("cannot close statements")
    })
    .await;
    assert_eq!(new.items("statements?status=final").await, Vec::<Value>::new());
    assert!(old.process.stop().unwrap().success());
    drop(old);
    let _worker = world.worker(&["--test-clock=2027-02-01T01:00:00Z"]);
    assert_eq!(new.final_statements("acme", 1).await[0]["total"], format!("{}.00", used + 100));
    world.run(&["verify"]);

    world.stores.program = released;
    assert!(world.fail(&["serve", "--no-migrate"]).contains("migrated by a later release"));
}
