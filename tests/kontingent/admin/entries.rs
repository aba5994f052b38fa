//! The catalog over HTTP, and as code.

use serde_json::{Value, json};

use crate::world::*;

#[tokio::test]
async fn two_people_cannot_overwrite_each_others_plan_unseen() {
    let (world, server) = start(&daily(10)).await;
    let read = server.api("GET plans/basic", Value::Null).await;
    let put = async |max, tag: Option<&str>| {
        let mut plan = read.body.clone();
        plan["limits"]["daily"]["max"] = json!(max);
        let request =
            server.to_api("PUT plans/basic").bearer_auth(&world.credentials.admin).json(&plan);
        send(tag.into_iter().fold(request, |request, tag| request.header("If-Match", tag))).await
    };
    assert_eq!(put(20, None).await.outcome(), (428, "precondition_required"));
    let first = put(20, Some(read.header("ETag"))).await;
    assert_eq!((first.status, &first.body["version"]), (200, &json!(2)));
    assert_eq!(put(30, Some(read.header("ETag"))).await.outcome(), (412, "precondition_failed"));
    assert_eq!(put(30, Some(first.header("ETag"))).await.body["version"], 3);
    assert_eq!(
        table(&server.items("plans/basic/versions").await, "version tenant_count"),
        "1 1\n2 0\n3 0"
    );
}

#[tokio::test]
async fn a_few_tenants_move_to_a_new_version_and_back() {
    let (world, server) = start(&(daily(10) + "  globex: {plan: basic}")).await;
    server.spend(4).await;
    world.apply("plans: {basic: {limits: {tight: {type: quota, max: 5, period: day}}}}").await;
    let left = async |tenant| {
        table(
            list(&server.read(&format!("tenants/{tenant}/quota")).await["limits"]),
            "name remaining",
        )
    };

    assert_eq!(
        server.must("POST plans/basic/migrate", json!({"tenants": ["acme"]})).await["moved"],
        1
    );
    assert_eq!([left("acme").await, left("globex").await], ["tight 1", "daily 10"]);
    let wrong =
        server.api("POST plans/basic/migrate", json!({"tenants": ["globex", "nobody"]})).await;
    assert_eq!(wrong.body["detail"], "tenants: these are not on the plan `basic` then: `nobody`");
    assert_eq!(table(&server.items("tenants?plan=basic&plan_version=2").await, "name"), "acme");
    assert_eq!(server.must("POST plans/basic/migrate", json!({"version": 1})).await["moved"], 1);
    assert_eq!(left("acme").await, "daily 6");
}

#[tokio::test]
async fn entries_are_made_once_and_deleted_unless_they_are_in_use() {
    let (_world, server) = start(&daily(10)).await;
    let guard =
        json!({"name": "strangers", "type": "fixed_window", "max": 1, "window": "1h", "per": "ip"});
    for status in [201, 200] {
        assert_eq!(server.api("POST guards", guard.clone()).await.status, status);
    }
    let stranger = async || server.code(json!({"key": "none", "ip": "203.0.113.9"})).await;
    assert_eq!([stranger().await, stranger().await], ["invalid_key", "rate_limited"]);
    server.must("DELETE guards/strangers", Value::Null).await;
    assert_eq!(stranger().await, "invalid_key");

    assert_eq!(
        server.api("POST operations", json!({"name": "search", "cost": 9})).await.outcome(),
        (409, "conflict")
    );
    assert_eq!(server.api("PUT plans/spare", json!({})).await.status, 201);
    assert_eq!(server.api("DELETE plans/spare", Value::Null).await.status, 204);
    assert_eq!(server.api("DELETE plans/basic", Value::Null).await.outcome(), (409, "conflict"));
    assert_eq!(table(&server.items("operations?search=EX").await, "name cost"), "export 5");
}

#[tokio::test]
async fn a_wrong_request_names_the_field_and_changes_nothing() {
    let (world, server) = start(&daily(10)).await;
    let revision = world.number("select revision from installation").await;
    let charge = |charge| json!({"pricing": {"currency": "EUR", "charges": {"c": charge}}});
    let mut details = Vec::new();
    for (line, body) in [
        ("POST tenants", json!({"plan": "basic"})),
        ("POST tenants", json!({"name": "a b"})),
        ("POST tenants", json!({"name": "new", "plan": "basik"})),
        ("POST tenants", json!({"name": "new", "billing_day": 0})),
        ("POST tenants", json!({"name": "new", "starts_at": "2030-01-01T00:00:00Z"})),
        ("POST tenants", json!({"name": "new", "metadata": {"a": "\u{0}"}})),
        ("PATCH tenants/acme", json!({"display_name": "Acme", "name": "other"})),
        ("PATCH tenants/acme", json!({"stripe": "invoice_items"})),
        ("POST tenants/acme/plan-changes", json!({"at": "now"})),
        ("POST tenants/acme/plan-changes", json!({"plan": "basic", "at": "2020-01-01T00:00:00Z"})),
        ("POST tenants/acme/keys", json!({"operations": ["serch"]})),
        ("POST tenants/acme/keys", json!({"expires_at": START})),
        ("POST tenants/acme/grants", json!({"limit": "weekly", "count": 5})),
        ("POST members", json!({"email": "gateway@example.com", "role": "gateway"})),
        ("PUT plans/new", json!({"pricing": {"currency": "XYZ"}})),
        ("PUT plans/new", json!({"pricing": {"currency": "EUR", "fee": 49}})),
        ("PUT plans/new", charge(json!({"model": "per_unit", "price": "-1"}))),
        (
            "PUT plans/new",
            charge(
                json!({"model": "volume", "tiers": [{"up_to": 9, "price": "1"}, {"up_to": 5, "price": "1"}, {"price": "1"}]}),
            ),
        ),
        ("PUT plans/new", json!({"ends": {"after": "1d", "then": "new"}})),
        ("POST catalog", json!({"operations": {"new": {}}, "tenants": {"new": {"plan": "none"}}})),
        ("POST catalog?dryrun=true", json!({"operations": {"new": {}}})),
        ("GET tenants?limit=1001", Value::Null),
        ("GET tenants?status=gone", Value::Null),
        ("GET audit?cursor=x", Value::Null),
        ("GET tenants/acme/usage?group_by=colour", Value::Null),
    ] {
        let reply = server.api(line, body).await;
        assert_eq!(reply.outcome(), (400, "invalid_request"), "{line}: {}", reply.text);
        details.push(text(&reply.body["detail"]));
    }
    insta::assert_snapshot!("problems", details.join("\n"));
    assert_eq!(world.number("select revision from installation").await, revision);
}

#[tokio::test]
async fn an_export_finds_nothing_to_change_here_and_makes_the_same_catalog_elsewhere() {
    let (world, server) = start(&daily(10)).await;
    for example in ["tiered-rest", "protected-login"] {
        world.run(&["apply", &format!("{}/examples/{example}.yaml", env!("CARGO_MANIFEST_DIR"))]);
    }
    let odd = json!({
        "name": "007", "plan": "basic", "display_name": "no", "billing_reference": "1e3", "time_zone": "Asia/Tokyo",
        "metadata": {"a": ["true", true, null, 1.5], "b: c": "~"}, "limits": {"daily": null}, "stripe": "meter_events",
    });
    server.must("POST tenants", odd).await;
    server.must("POST tenants/acme/plan-changes", json!({"plan": null, "at": "period_end"})).await;
    let exported = world.run(&["export"]);
    assert_eq!(world.apply(&exported).await, "Nothing to change.");
    assert_eq!(
        server.must("POST catalog", server.read("catalog").await).await["changes"],
        json!([])
    );

    let elsewhere = Stores::new().await;
    elsewhere.run(&["migrate"]);
    elsewhere.apply(&exported).await;
    assert_eq!(elsewhere.run(&["export"]), exported);
}

#[tokio::test]
async fn a_dry_run_warns_of_what_a_priced_plan_would_give_away() {
    let (world, server) = start(&daily(10)).await;
    let file = "operations: {odd: {routes: [GTE /x]}}\nplans: {paid: {operations: [search, export, status], pricing: {currency: EUR, charges: {c: {model: per_unit, price: '1', operations: [search]}}}}}";
    let applied = send(
        server.to_api("POST catalog?dry_run=true").bearer_auth(&world.credentials.admin).body(file),
    )
    .await
    .body;
    assert_eq!(table(list(&applied["changes"]), "kind name"), "operation odd\nplan paid");
    assert_eq!(
        applied["warnings"],
        json!([
            "the route `GTE /x` has an unusual method",
            "the plan `paid` gives away `export`: none of its charges covers that"
        ])
    );
    assert_eq!(server.api("GET plans/paid", Value::Null).await.status, 404);
}
