//! Usage and statements as files.

use serde_json::{Value, json};

use super::{PER_UNIT, priced};
use crate::world::*;

#[tokio::test]
async fn usage_goes_by_the_tenants_own_periods_and_names_stay_text() {
    let (world, server) = start(
        &plan("").replace("{plan: basic}", "{plan: basic, time_zone: Asia/Tokyo, billing_day: 15}"),
    )
    .await;
    for (now, user) in [
        ("2027-01-14T14:59:59Z", "=1+1"),
        ("2027-01-14T15:00:00Z", "a\",b"),
        ("2027-01-15T15:00:00Z", " @x"),
    ] {
        world.at(now).await;
        server.check(json!({"user": user, "operation": "export"})).await;
    }
    world.posted().await;
    let by_period = server.read("tenants/acme/usage?group_by=period").await;
    assert_eq!(
        table(list(&by_period["lines"]), "period_start units"),
        "2026-12-14T15:00:00Z 5\n2027-01-14T15:00:00Z 10"
    );
    let key = &server.read("tenants/acme/keys/first").await["id"];
    assert_eq!(
        server.read("tenants/acme/usage?group_by=key&from=2027-01-16").await["lines"],
        json!([{"key": key, "requests": 1, "quantity": 1, "units": 5}])
    );

    let csv = server.api("GET tenants/acme/usage?group_by=day,user&format=csv", Value::Null).await;
    assert_eq!(csv.header("Content-Type"), "text/csv; charset=utf-8");
    insta::assert_snapshot!(csv.text.replace('\r', ""), @r#"
    day,user,requests,quantity,units
    "2027-01-14","'=1+1",1,1,5
    "2027-01-15","a"",b",1,1,5
    "2027-01-16","' @x",1,1,5
    "#);
    assert_eq!(world.run(&["usage", "acme", "--group-by=day,user", "--csv"]), csv.text.trim_end());
}

#[tokio::test]
async fn finance_reads_on_from_the_last_number_as_json_or_csv() {
    let (world, server) =
        start(&(priced(PER_UNIT) + "  globex: {plan: basic, billing_day: 15}")).await;
    server.report("events", "acme", 10, START).await;
    for status in [201, 200] {
        let credit = json!({"id": "a1", "amount": "-12.5", "reason": "=HYPERLINK(1)"});
        assert_eq!(server.api("POST tenants/acme/adjustments", credit).await.status, status);
    }
    world.at("2027-01-15T01:00:00Z").await;
    server.final_statements("globex", 1).await;
    world.at("2027-02-01T01:00:00Z").await;
    server.final_statements("acme", 1).await;

    let listed = async |query| {
        table(&server.items(&format!("statements?{query}")).await, "number tenant status total")
    };
    assert_eq!(
        listed("").await,
        "1 globex final 0.00\n2 acme final -2.50\nnull acme open 0.00\nnull globex open 0.00"
    );
    assert_eq!(listed("after_number=1").await, "2 acme final -2.50");
    assert_eq!(listed("tenant=acme").await, "2 acme final -2.50\nnull acme open 0.00");
    assert_eq!(listed("tenant=nobody").await, "");
    assert_eq!(listed("period_end=2027-02-15T00:00:00Z").await, "null globex open 0.00");

    let csv = send(
        server
            .to_api("GET statements?status=final")
            .bearer_auth(&world.credentials.admin)
            .header("Accept", "text/csv"),
    )
    .await
    .text;
    let rows: Vec<std::collections::BTreeMap<String, String>> =
        csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect();
    assert_eq!(
        table(list(&json!(rows)), "number kind description amount"),
        "2 usage Usage on basic 10.00\n2 adjustment '=HYPERLINK(1) -12.50"
    );
}
