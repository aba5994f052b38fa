//! Where a quota's period starts and ends, in each time zone and calendar.

use kontingent_domain::Time;
use serde_json::{Value, json};

use crate::world::*;

const MONTHLY: &str = "monthly: {type: quota, max: 10, period: month}";

#[tokio::test]
async fn every_period_starts_and_ends_where_the_zone_database_says() {
    let vectors: Value = serde_json::from_str(include_str!("../vectors/periods.json")).unwrap();
    let cases = vectors["cases"].as_array().unwrap();
    let mut catalog = plan("");
    for (index, case) in cases.iter().enumerate() {
        let tenant = json!({
            "plan": "basic", "time_zone": case["time_zone"], "billing_day": case["billing_day"], "week_start": case["week_start"],
            "limits": {"quota": {"type": "quota", "max": 1, "period": case["period"]}},
        });
        catalog += &format!("  t{index}: {tenant}\n");
    }
    let (world, server) = start(&catalog).await;
    for (index, case) in cases.iter().enumerate() {
        let [start, at, end] = ["start", "at", "end"]
            .map(|field| case[field].as_str().unwrap().parse::<Time>().unwrap().0);
        let check_at = async |ms| {
            world.at(&Time(ms).to_string()).await;
            server.check(json!({"tenant": format!("t{index}")})).await
        };
        assert_eq!(check_at(start - 1).await["limits"][0]["reset_ms"], 1, "{case}");
        assert_eq!(check_at(start).await["allowed"], true, "{case}");
        assert_eq!(check_at(at).await["retry_after_ms"], end - at, "{case}");
        assert_eq!(check_at(end - 1).await["retry_after_ms"], 1, "{case}");
        assert_eq!(check_at(end).await["allowed"], true, "{case}");
    }
}

#[tokio::test]
async fn a_new_month_needs_no_worker_and_leaves_the_last_alone() {
    let world = World::new(&plan(MONTHLY)).await;
    let enforcer = world.enforcer(&[]);
    world.at("2027-05-31T23:59:59Z").await;
    assert_eq!(enforcer.admits(12, json!({})).await, 10);
    world.at("2027-06-01T00:00:00Z").await;
    enforcer.spend(1).await;
    assert_eq!(world.billed("acme").await, 11);
    assert_eq!(
        world.json(&["usage", "acme", "--from", "2027-05-01", "--to", "2027-06-01"])["total"]["units"],
        10
    );
}

#[tokio::test]
async fn a_month_has_its_31st_day() {
    let (world, server) = start(&plan(MONTHLY)).await;
    world.at("2027-01-01T00:00:00Z").await;
    server.spend(10).await;
    world.at("2027-01-31T12:00:00Z").await;
    let reply =
        send(server.forward("GET /v1/search").header("X-Api-Key", &world.credentials.key)).await;
    assert_eq!((reply.outcome(), reply.header("Retry-After")), ((429, "quota_exceeded"), "43200"));
}

#[tokio::test]
async fn a_lifetime_quota_never_comes_back() {
    let (world, server) = start(&plan("total: {type: quota, max: 2, period: lifetime}")).await;
    server.spend(2).await;
    world.at("2031-01-01T00:00:00Z").await;
    let decision = server.check(json!({})).await;
    assert_eq!(
        (&decision["code"], &decision["retry_after_ms"]),
        (&json!("quota_exceeded"), &json!(null))
    );
    assert_eq!(
        decision["headers"],
        json!({"RateLimit": "\"total\";r=0", "RateLimit-Policy": "\"total\";q=2"})
    );
}

#[tokio::test]
async fn a_new_billing_day_waits_for_the_end_of_the_month() {
    let (world, server) = start(&plan(MONTHLY)).await;
    server.spend(10).await;
    world.apply("tenants: {acme: {billing_day: 15, time_zone: Asia/Tokyo}}").await;
    let quota_at = async |now| {
        world.at(now).await;
        let limit = server.quota(&world.credentials.key).await["limits"][0].take();
        (limit["remaining"].clone(), limit["resets_at"].clone())
    };
    assert_eq!(quota_at("2027-01-20T00:00:00Z").await, (json!(0), json!("2027-02-01T00:00:00Z")));
    assert_eq!(quota_at("2027-02-01T00:00:00Z").await, (json!(10), json!("2027-02-14T15:00:00Z")));
}
