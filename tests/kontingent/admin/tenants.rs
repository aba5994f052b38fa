//! A customer's life.

use futures_util::future::join_all;
use kontingent_domain::Time;
use kontingent_ledger::{
    SegmentContents,
    segments::{self, SegmentName},
};
use serde_json::{Value, json};

use crate::world::*;

const PLANS: &str = "
operations: {search: {}}
plans:
  trial: {ends: {after: 14d, then: small}, limits: {total: {type: quota, max: 5, period: lifetime}}}
  small: {limits: {monthly: {type: quota, max: 10, period: month}}}
  large: {limits: {monthly: {type: quota, max: 100, period: month}}, pricing: {currency: EUR, charges: {c: {model: per_unit, price: '1'}}}}
  prepaid: {limits: {credit: {type: quota, max: 0, period: lifetime}}}
tenants: {acme: {plan: small}}
";

/// No worker runs: all that is due takes effect by the clock alone.
async fn without_worker() -> (World, Server) {
    let world = World::new(PLANS).await;
    let server = world.serve(&["--roles=enforcer,control"]);
    (world, server)
}

#[tokio::test]
async fn from_sign_up_to_deletion_over_http_alone() {
    let world = World::new(PLANS).await;
    let server = world.serve(&["--allow-private-webhooks"]);
    server
        .must(
            "POST webhooks",
            json!({"url": listen(axum::Router::new().fallback(async || ())).await}),
        )
        .await;
    let (provisioner, billing) = (server.token("provisioner").await, server.token("billing").await);
    let provision = async |line: &str, body| {
        let reply = server.api_as(&provisioner, line, body).await;
        assert!(reply.status < 300, "{line}: {}", reply.text);
        reply.body
    };

    let sign_up = json!({"name": "initech", "plan": "trial", "display_name": "Initech Ltd", "billing_reference": "cus_1"});
    let tenant = provision("POST tenants", sign_up.clone()).await;
    assert_eq!(table([&tenant["next_plan_change"]], "at plan"), "2027-01-18T00:00:00Z small");
    let key = provision("POST tenants/initech/keys", json!({"name": "initech-production"})).await;
    let check = json!({"key": key["secret"], "user": "initech-user"});
    assert_eq!(server.admits(7, check.clone()).await, 5);

    let grant = json!({"id": "g1", "limit": "total", "count": 2});
    for status in [201, 200] {
        assert_eq!(
            server.api_as(&billing, "POST tenants/initech/grants", grant.clone()).await.status,
            status
        );
    }
    assert_eq!(server.admits(3, check.clone()).await, 2);

    world.at("2027-01-18T00:00:00Z").await;
    assert_eq!(server.admits(11, check.clone()).await, 10);
    provision("POST tenants/initech/plan-changes", json!({"plan": "large"})).await;
    assert_eq!(provision("POST tenants", sign_up.clone()).await["plan"], "large");
    let rotated = provision("POST tenants/initech/keys/initech-production/rotate", json!({})).await;
    let renewed = json!({"key": rotated["secret"], "user": "initech-user"});
    assert_eq!(
        (server.code(check).await.as_str(), server.admits(3, renewed.clone()).await),
        ("invalid_key", 3)
    );
    assert_eq!(server.left("initech").await, "monthly 13 100");

    world.posted().await;
    provision("DELETE tenants/initech", Value::Null).await;
    assert_eq!(server.code(renewed).await, "invalid_key");
    assert_eq!(server.api("GET tenants/initech", Value::Null).await.status, 404);
    world.at("2027-01-18T01:00:00Z").await;
    let path = format!("statements?status=final&tenant={}", text(&tenant["id"]));
    eventually("the last statement was made", async || !server.items(&path).await.is_empty()).await;
    assert_eq!(
        table(&server.items(&path).await, "tenant billing_reference period_end total"),
        "null cus_1 2027-01-18T00:00:00Z 3.00"
    );
    let traces = "select count(*) from pg_tables, query_to_xml(format('select t::text from %I t', tablename), true, false, '') as content
                  where schemaname = 'public' and content::text ilike '%initech%'";
    assert_eq!(world.number(traces).await, 0);

    let successor = provision("POST tenants", sign_up).await;
    assert_ne!(successor["id"], tenant["id"]);
    assert_eq!(server.left("initech").await, "total 0 5");
}

#[tokio::test]
async fn users_are_erased_from_a_segment_that_was_too_old_to_bill() {
    let (world, server) = without_worker().await;
    let pool = sqlx::PgPool::connect(&world.database_url).await.unwrap();
    let recover = async |serial| {
        let mut contents = SegmentContents::default();
        for user in ["ada", "bob"] {
            let usage = json!({
                "account": {"tenant": 1, "subscription": 1, "user": user},
                "at": 0,
                "items": [{"operation": 1, "amount": {"requests": 1, "quantity": 1, "units": 1}}],
            });
            contents.add_checked(&serde_json::from_value(usage).unwrap());
        }
        let name = SegmentName { writer: 1, serial, end: Time::EPOCH };
        segments::recover(&pool, name, 0, contents, START.parse().unwrap()).await.unwrap();
    };
    let named = "select count(*) from set_aside where content::text ~ 'ada|bob'";
    recover(1).await;
    assert_eq!(world.number(named).await, 2);
    server.must("DELETE tenants/acme", Value::Null).await;
    assert_eq!(world.number(named).await, 0);

    recover(2).await;
    let _worker = world.worker(&[]);
    eventually("the late ones were erased", async || world.number(named).await == 0).await;
    assert_eq!(world.number("select count(*) from set_aside").await, 4);
}

#[tokio::test]
async fn a_downgrade_waits_for_the_periods_end_and_can_be_cancelled_until_then() {
    let (world, server) = without_worker().await;
    server.must("POST tenants/acme/plan-changes", json!({"plan": "large"})).await;
    let downgrade = json!({"id": "down", "plan": "small", "at": "period_end"});
    server.must("POST tenants/acme/plan-changes", downgrade.clone()).await;
    server.must("DELETE tenants/acme/plan-changes/down", Value::Null).await;
    assert_eq!(server.read("tenants/acme").await["next_plan_change"], Value::Null);
    for status in [201, 200] {
        assert_eq!(
            server.api("POST tenants/acme/plan-changes", downgrade.clone()).await.status,
            status
        );
    }

    world.at("2027-01-31T23:59:59.999Z").await;
    server.spend(50).await;
    world.at("2027-02-01T00:00:00Z").await;
    assert_eq!(server.admits(11, json!({})).await, 10);
    assert_eq!(server.api("DELETE tenants/acme/plan-changes/down", Value::Null).await.status, 409);
    assert_eq!(
        table(&server.items("tenants/acme/plan-changes").await, "cause plan status"),
        "start small applied\nplan_change large applied\nplan_change small applied"
    );
    assert_eq!(world.apply(PLANS).await, "Nothing to change.");
}

#[tokio::test]
async fn an_upgrade_during_a_trial_does_away_with_its_end() {
    let (world, server) = without_worker().await;
    world
        .apply("plans: {brief: {ends: {after: 1d}}}\ntenants: {a: {plan: brief}, b: {plan: brief}}")
        .await;
    server.must("POST tenants/b/plan-changes", json!({"plan": "large"})).await;
    world.at("2027-01-05T00:00:00Z").await;
    assert_eq!(
        [server.code(json!({"tenant": "a"})).await, server.code(json!({"tenant": "b"})).await],
        ["no_plan", "ok"]
    );
}

#[tokio::test]
async fn prepaid_credit_lasts_and_its_unspent_part_survives_a_reset_and_a_flush() {
    let (world, server) = without_worker().await;
    server.must("POST tenants/acme/plan-changes", json!({"plan": "prepaid"})).await;
    assert_eq!(server.code(json!({})).await, "quota_exceeded");
    server.must("POST tenants/acme/grants", json!({"limit": "credit", "count": 10})).await;
    server.spend(4).await;
    world.at("2027-06-01T00:00:00Z").await;
    server.must("POST tenants/acme/grants", json!({"limit": "credit", "count": -1})).await;
    server
        .must("POST tenants/acme/plan-changes", json!({"plan": "prepaid", "reset_usage": true}))
        .await;
    server.spend(2).await;
    world.redis.cli("FLUSHALL").unwrap();
    assert_eq!(server.admits(5, json!({})).await, 3);
}

#[tokio::test]
async fn a_grant_ends_with_its_period_and_raises_no_cap() {
    let (world, server) = without_worker().await;
    server.spend(3).await;
    server.must("POST tenants/acme/grants", json!({"limit": "monthly", "count": 90})).await;
    server.must("POST tenants/acme/caps", json!({"period": "month", "max": 20})).await;
    assert_eq!(server.left("acme").await, "monthly 3 100\ncap.month.units 3 20");
    assert_eq!(server.check(json!({"quantity": 18})).await["violated"], json!(["cap.month.units"]));
    server.must("DELETE tenants/acme/caps/cap.month.units", Value::Null).await;
    server.spend(18).await;
    world.at("2027-02-01T00:00:00Z").await;
    assert_eq!(server.left("acme").await, "monthly 0 10");
}

#[tokio::test]
async fn negotiated_limits_suspension_and_a_new_calendar() {
    let (world, server) = without_worker().await;
    let limits = json!({"monthly": {"type": "quota", "max": 50, "period": "month"}});
    server.must("POST tenants/acme/plan-changes", json!({"plan": "small", "limits": limits})).await;
    server.spend(40).await;
    for (status, code) in [("suspended", "tenant_suspended"), ("active", "ok")] {
        server.must("PATCH tenants/acme", json!({"status": status})).await;
        assert_eq!(server.code(json!({})).await, code);
    }
    server.must("PATCH tenants/acme", json!({"time_zone": "Asia/Tokyo", "billing_day": 15})).await;
    assert_eq!(server.left("acme").await, "monthly 41 50");
    world.at("2027-02-01T00:00:00Z").await;
    assert_eq!(
        table([&server.read("tenants/acme").await], "period_start period_end"),
        "2027-02-01T00:00:00Z 2027-02-14T15:00:00Z"
    );
    assert_eq!(server.left("acme").await, "monthly 0 50");

    let entry = &server.items("audit?tenant=acme&kind=tenant&limit=1").await[0];
    assert_eq!([&entry["before"]["billing_day"], &entry["after"]["billing_day"]], [1, 15]);
    assert!(entry["id"].is_string());
    assert!(text(&entry["actor"]).starts_with("token tok_"));
}

#[tokio::test]
async fn sign_ups_at_once_make_one_tenant_and_pages_have_each_once() {
    let (_world, server) = without_worker().await;
    let sign_ups = (0..24).map(|index| {
        server.api("POST tenants", json!({"name": format!("t{}", index % 8), "plan": "large"}))
    });
    let statuses: Vec<_> = join_all(sign_ups).await.into_iter().map(|reply| reply.status).collect();
    assert_eq!(
        [201, 200].map(|wanted| statuses.iter().filter(|status| **status == wanted).count()),
        [8, 16]
    );
    assert_eq!(
        server.api("POST tenants", json!({"name": "t0", "plan": "small"})).await.outcome(),
        (409, "conflict")
    );

    let (mut pages, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor {
        let page = server.read(&format!("tenants?plan=large&limit=3{after}")).await;
        pages.push(table(list(&page["items"]), "name").replace('\n', ","));
        cursor = page["next"].as_str().map(|next| format!("&cursor={next}"));
    }
    assert_eq!(pages, ["t0,t1,t2", "t3,t4,t5", "t6,t7"]);
    assert_eq!(table(&server.items("tenants?search=CM").await, "name"), "acme");
    assert_eq!(server.items("tenants?search=%25").await.len(), 0);
}
