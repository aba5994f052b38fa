//! Checks are decided at home, wherever they arrive.

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::reservations::settle;

#[tokio::test]
async fn clients_in_three_regions_race_for_one_quota_and_one_budget() {
    let catalog = "
operations: {search: }
plans:
  counted: {limits: {daily: {type: quota, max: 500, period: day}}}
  priced:
    limits: {spend: {type: budget, amount: '4.00', period: month}}
    pricing: {currency: EUR, charges: {all: {model: per_unit, price: '0.01'}}}
tenants: {acme: {plan: counted, region: us}, globex: {plan: priced, region: asia}}";
    let globe = Globe::new(catalog).await;
    let servers = [EU, US, ASIA].map(|region| globe.serve(region, &[]));
    let client = async |tenant: &str, index: usize| {
        let mut admitted = 0;
        for quantity in [1 + index % 7, 1] {
            let check = json!({"tenant": tenant, "quantity": quantity});
            // Those at home would otherwise take it all before the first answer has crossed the ocean.
            while servers[index % 3].check(check.clone()).await["allowed"] == true {
                admitted += quantity;
                servers[(index + 1) % 3].check(json!({"tenant": tenant, "dry_run": true})).await;
            }
        }
        admitted
    };
    let race = async |tenant| {
        let admitted = join_all((0..24).map(|index| client(tenant, index))).await;
        let by_region =
            [0, 1, 2].map(|region| admitted.iter().skip(region).step_by(3).sum::<usize>());
        assert!(!by_region.contains(&0), "{by_region:?}");
        by_region.iter().sum::<usize>()
    };
    assert_eq!(tokio::join!(race("acme"), race("globex")), (500, 400));
    let world = &globe.world;
    assert_eq!((world.billed("acme").await, world.billed("globex").await), (500, 400));
    assert_eq!([globe.having("*:t1"), globe.having("*:t2")], [["us"], ["asia"]]);
    assert!(world.run(&["verify"]).ends_with("compared: 2. Below the ledger: 0. Above it: 0."));
    let report = world.run(&["doctor"]);
    assert_eq!(report.matches(": A check in each partition was decided").count(), 3, "{report}");
}

#[tokio::test]
async fn a_reservation_is_made_extended_settled_and_expired_from_other_regions() {
    let globe = Globe::new(&with_quota(100)).await;
    let (eu, asia) = (globe.serve(EU, &[]), globe.serve(ASIA, &["--roles=enforcer"]));
    let job = json!({"operation": "job", "quantity": 40});
    let (first, second) = (eu.reserve(job.clone()).await, asia.reserve(job.clone()).await);
    assert_eq!(eu.code(job).await, "quota_exceeded");
    assert_eq!(eu.post(&format!("{second}/extend"), json!({"reserve": "1m"})).await.status, 200);
    settle(&asia, &first, 5).await;
    eu.report("events", "acme", 7, START).await;
    assert_eq!(asia.used().await, 52);
    globe.world.at_ms(60_000).await;
    eventually("the hold expired", async || globe.having("*holds").is_empty()).await;
    assert_eq!((globe.world.billed("acme").await, eu.used().await), (52, 52));
}

#[tokio::test]
async fn a_worker_elsewhere_recovers_a_dead_enforcers_usage_in_every_region() {
    let globe = Globe::new(&with_quota(100)).await;
    let enforcer = globe.serve(EU, &["--roles=enforcer", "--deadline=2s"]);
    let dry_run = |tenant| json!({"tenant": tenant, "dry_run": true});
    for tenant in ["acme", "globex"] {
        eventually("its counter was loaded", async || enforcer.code(dry_run(tenant)).await == "ok")
            .await;
    }
    let lock = globe.world.locking("lock table segments").await;
    assert_eq!(enforcer.admits(3, json!({"tenant": "acme"})).await, 3);
    assert_eq!(enforcer.admits(4, json!({"tenant": "globex"})).await, 4);
    enforcer.kill();
    drop(lock);
    let _worker = globe.serve(ASIA, &["--roles=worker"]);
    eventually("all was recovered", async || globe.having("*segments").is_empty()).await;
    assert_eq!((globe.world.billed("acme").await, globe.world.billed("globex").await), (3, 4));
}

#[tokio::test]
async fn a_frozen_region_holds_up_no_other_tenants_checks_loads_or_settlements() {
    let globe = Globe::new(&with_quota(100)).await;
    let server = globe.serve(EU, &[]);
    let theirs = server.reserve(json!({})).await;
    globe.redis(US).process.signal(Signal::STOP).unwrap();
    // These wait until Redis wakes, which is long before their deadline.
    let waiting = async {
        tokio::join!(at_once(50, |_| server.check(json!({}))), settle(&server, &theirs, 2)).0
    };
    let at_home = async {
        let globex = json!({"tenant": "globex"});
        assert_eq!(server.admits(5, globex.clone()).await, 5);
        settle(&server, &server.reserve(globex).await, 3).await;
        eventually("its usage was posted", async || globe.world.units().await == 10).await;
        globe.redis(US).process.signal(Signal::CONT).unwrap();
    };
    assert_eq!(tokio::join!(waiting, at_home).0, 50);
    assert_eq!(globe.world.billed("acme").await, 52);
}

#[tokio::test]
async fn while_a_home_is_cut_off_its_tenants_get_on_outage_elsewhere() {
    let globe = Globe::new(&with_quota(100)).await;
    globe.regions[US].far.cut();
    let (eu, us) = (globe.serve(EU, &[]), globe.serve(US, &[]));
    let ready = eu.get("/readyz").await;
    assert_eq!(
        (ready.status, &ready.body["regions"]),
        (200, &json!({"eu": true, "us": false, "asia": true}))
    );
    assert_eq!(eu.metric("region_up{region=\"us\"}").await, 0.0);
    for _ in 0..2 {
        assert_eq!(eu.code(json!({})).await, "unavailable");
        let lenient = eu.check(json!({"operation": "lenient"})).await;
        assert_eq!(table([&lenient], "code degraded"), "ok true");
        assert_eq!(
            [us.code(json!({})).await, eu.code(json!({"tenant": "globex"})).await],
            ["ok", "ok"]
        );
        globe.regions[US].far.restore();
        sees_region(&eu, "us", true).await;
        assert_eq!(eu.code(json!({})).await, "ok");
        globe.regions[US].far.cut();
        sees_region(&eu, "us", false).await;
    }
    assert_eq!(globe.world.billed("acme").await, 6);
    let verified = String::from_utf8(globe.world.try_run(&["verify"]).stdout).unwrap();
    assert!(
        verified.contains("not compared: the region us: Redis cannot be reached"),
        "{verified}"
    );
}

#[tokio::test]
async fn guards_count_in_the_region_where_the_check_arrives() {
    let guards = "guards:
  address: {type: fixed_window, max: 2, window: 1h, per: ip}
  capacity: {type: fixed_window, max: 3, window: 1h, per: service}";
    let globe = Globe::new(&(with_quota(100) + guards)).await;
    for server in [EU, ASIA].map(|region| globe.serve(region, &["--roles=enforcer"])) {
        let mut codes = Vec::new();
        for check in [json!({"key": "ktg_unknown", "ip": "203.0.113.1"}), json!({})] {
            for _ in 0..4 {
                codes.push(server.code(check.clone()).await);
            }
        }
        assert_eq!(
            codes.join(" "),
            "invalid_key invalid_key rate_limited rate_limited ok ok ok over_capacity"
        );
    }
}
