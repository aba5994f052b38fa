//! What statements say.

use serde_json::{Value, json};

use super::{PER_UNIT, priced, summary};
use crate::world::*;

const FEBRUARY: &str = "2027-02-01T01:00:00Z";

#[tokio::test]
async fn the_vendors_published_examples_come_out_right() {
    let (world, server) = start(&plan("")).await;
    let vectors: Value = serde_json::from_str(include_str!("../../vectors/prices.json")).unwrap();
    let mut expected = Vec::new();
    for (index, case) in list(&vectors["cases"]).iter().enumerate() {
        server
            .must(
                &format!("PUT plans/p{index}"),
                json!({"pricing": {"currency": "USD", "charges": {"c": case["charge"]}}}),
            )
            .await;
        for (count, total) in case["totals"].as_object().unwrap() {
            let tenant = format!("t{index}-{count}");
            server.must("POST tenants", json!({"name": tenant, "plan": format!("p{index}")})).await;
            server.report("events", &tenant, count.parse().unwrap(), START).await;
            expected.push((tenant, total));
        }
    }
    world.at(FEBRUARY).await;
    assert_eq!(expected.len(), 7);
    for (tenant, total) in expected {
        assert_eq!(server.final_statements(&tenant, 1).await[0]["total"], *total, "{tenant}");
    }
}

#[tokio::test]
async fn usage_on_either_side_of_an_upgrade_stands_under_its_own_plan() {
    let tiers = |price| {
        format!(
            "{{limits: {{monthly: {{type: quota, max: 99, period: month}}}}, pricing: {{currency: EUR, charges: {{usage: {{model: graduated, tiers: [{{up_to: 40, price: '{price}'}}, {{price: '0.1'}}]}}}}}}}}"
        )
    };
    let (world, server) = start(&format!("operations: {{search: }}\nplans: {{basic: {}, pro: {}}}\ntenants: {{acme: {{plan: basic}}}}", tiers(2), tiers(1))).await;
    server.spend(30).await;
    server.must("POST tenants/acme/plan-changes", json!({"plan": "pro"})).await;
    server.spend(20).await;
    assert_eq!(server.used().await, 50);
    world.posted().await;
    let open = server.items("tenants/acme/statements").await;
    insta::assert_snapshot!(summary(&open), @"
    2027-01-01 2027-02-01 EUR 71.00
      usage basic 30 60.00
      usage pro 20 11.00
    ");
    assert_eq!(
        table(list(&open[0]["lines"][1]["tiers"]), "up_to count price"),
        "40 10 1\nnull 10 0.1"
    );
    assert_eq!(open[0]["lines"][1]["days"], json!([{"day": "2027-01-04", "count": 20}]));

    world.at(FEBRUARY).await;
    let closed = server.final_statements("acme", 1).await;
    assert_eq!(
        (summary(&closed), &closed[0]["id"], &closed[0]["number"]),
        (summary(&open), &open[0]["id"], &json!(1))
    );
}

/// The one that docs/how-it-works/billing.md works through.
#[tokio::test]
async fn the_documented_statement() {
    let page = include_str!("../../../docs/how-it-works/billing.md");
    let (world, server) =
        start(page.split("```yaml").nth(1).unwrap().split("```").next().unwrap()).await;
    world.at("2027-04-10T00:00:00Z").await;
    server.final_statements("acme", 3).await;
    server.report("events", "acme", 12_000, "2027-04-09T00:00:00Z").await;
    world.at("2027-04-11T00:00:00Z").await;
    server.must("POST tenants/acme/plan-changes", json!({"plan": "pro"})).await;
    world.at("2027-04-20T00:00:00Z").await;
    server.report("events", "acme", 50_003, "2027-04-19T00:00:00Z").await;
    server
        .must(
            "POST tenants/acme/adjustments",
            json!({"amount": "-10", "reason": "Credit for an outage"}),
        )
        .await;
    world.at("2027-05-01T01:00:00Z").await;
    insta::assert_snapshot!(summary(&server.final_statements("acme", 4).await[3..]), @"
    2027-04-01 2027-05-01 EUR 161.00
      fee starter null 16.33
      fee pro null 132.67
      usage starter 12000 4.00
      usage pro 50003 18.00
      adjustment null null -10.00
    ");
    assert!(page.contains("**161.00**"));
}

#[tokio::test]
async fn each_line_is_rounded_once_to_its_currencys_minor_unit() {
    let (world, server) = start(&plan("")).await;
    for currency in ["JPY", "EUR", "KWD"] {
        let pricing = json!({"currency": currency, "fee": "10", "charges": {"c": {"model": "per_unit", "price": "1.0005", "per": 2}}});
        server.must("POST tenants", json!({"name": currency})).await;
        server
            .must(
                &format!("POST tenants/{currency}/plan-changes"),
                json!({"plan": "basic", "pricing": pricing}),
            )
            .await;
        server.report("events", currency, 10, START).await;
    }
    world.at(FEBRUARY).await;
    for (currency, amounts) in [("JPY", "9\n5"), ("EUR", "9.03\n5.00"), ("KWD", "9.032\n5.003")] {
        assert_eq!(
            table(list(&server.final_statements(currency, 1).await[0]["lines"]), "amount"),
            amounts
        );
    }
}

#[tokio::test]
async fn late_usage_and_refunds_bill_the_difference_that_they_make() {
    let (world, server) = start(&priced("minimum: '15', charges: {usage: {model: volume, tiers: [{up_to: 10, price: '2'}, {price: '1'}]}}")).await;
    server.report("events", "acme", 10, START).await;
    world.at("2027-02-01T00:59:59Z").await;
    assert_eq!(table(&server.items("tenants/acme/statements").await, "status"), "open\nopen");
    world.at(FEBRUARY).await;
    let january = server.final_statements("acme", 1).await;
    server.report("events", "acme", 2, START).await;
    world.at("2027-03-01T01:00:00Z").await;
    server.final_statements("acme", 2).await;
    server.report("refunds", "acme", 99, START).await;
    world.at("2027-04-01T01:00:00Z").await;
    let statements = server.final_statements("acme", 3).await;
    assert_eq!(statements[0], january[0]);
    insta::assert_snapshot!(summary(&statements), @"
    2027-01-01 2027-02-01 EUR 20.00
      usage basic 10 20.00
    2027-02-01 2027-03-01 EUR 10.00
      late_usage basic 2 -8.00
      late_usage basic null 3.00
      minimum basic null 15.00
    2027-03-01 2027-04-01 EUR 15.00
      late_usage basic -12 -12.00
      late_usage basic null 12.00
      minimum basic null 15.00
    ");
    assert_eq!(table(list(&statements[1]["usage"]), "day units late"), "2027-01-04 2 true");
    assert!(world.run(&["verify"]).contains("Statements priced again: 3. Faults: 0."));
}

#[tokio::test]
async fn a_fee_in_advance_is_billed_ahead_and_credited_on_leaving() {
    let (world, server) = start(&priced("fee: '280', fee_in_advance: true")).await;
    world.at("2027-02-08T00:00:00Z").await;
    server.final_statements("acme", 2).await;
    server.must("POST tenants/acme/plan-changes", json!({"plan": null})).await;
    world.at("2027-06-01T01:00:00Z").await;
    insta::assert_snapshot!(summary(&server.final_statements("acme", 3).await), @"
    2027-01-01 2027-02-01 EUR 280.00
      fee basic null 280.00
    2027-01-01 2027-02-01 EUR 280.00
      fee basic null 280.00
    2027-02-01 2027-02-08 EUR -210.00
      fee basic null -210.00
    ");
}

#[tokio::test]
async fn a_yearly_fee_comes_once_in_twelve_periods_and_usage_every_month() {
    let (world, server) =
        start(&priced(&format!("fee: '1200', fee_every: year, {PER_UNIT}"))).await;
    server.report("events", "acme", 7, START).await;
    world.at("2028-02-01T01:00:00Z").await;
    let totals = table(&server.final_statements("acme", 14).await, "total").replace('\n', " ");
    assert_eq!(totals, format!("1200.00 7.00 {}1200.00 0.00", "0.00 ".repeat(10)));
    world.run(&["verify"]);
}

#[tokio::test]
async fn without_proration_a_period_pays_its_highest_fee() {
    let (world, server) = start(&priced("fee: '31'")).await;
    world.apply("plans: {pro: {pricing: {currency: EUR, fee: '100', prorate: false}}}").await;
    world.at("2027-01-30T00:00:00Z").await;
    server.must("POST tenants/acme/plan-changes", json!({"plan": "pro"})).await;
    world.at(FEBRUARY).await;
    assert_eq!(
        table(list(&server.final_statements("acme", 1).await[0]["lines"]), "plan amount"),
        "pro 100.00"
    );
}

#[tokio::test]
async fn one_who_moves_in_brings_usage_that_counts_but_is_not_billed() {
    let (world, server) = start(&priced("fee: '31', charges: {usage: {model: graduated, tiers: [{up_to: 10, price: '0'}, {price: '1'}]}}")).await;
    let limits = json!({"monthly": {"type": "quota", "max": 20, "period": "month"}});
    server.must("POST tenants", json!({"name": "new", "plan": "basic", "starts_at": "2026-12-01T00:00:00Z", "limits": limits})).await;
    server.report("events", "new", 12, "2027-01-03T23:59:59Z").await;
    assert_eq!(server.admits(10, json!({"tenant": "new"})).await, 8);
    world.posted().await;
    world.at(FEBRUARY).await;
    insta::assert_snapshot!(summary(&server.final_statements("new", 1).await), @"
    2027-01-01 2027-02-01 EUR 36.00
      fee basic null 28.00
      usage basic 8 8.00
    ");
}

#[tokio::test]
async fn another_currency_and_another_billing_day_wait_for_the_periods_end() {
    let (world, server) = start(&priced("fee: '31'")).await;
    let dollars = json!({"plan": "basic", "pricing": {"currency": "USD", "fee": "62"}});
    assert_eq!(
        server.must("POST tenants/acme/plan-changes", dollars).await["at"],
        "2027-02-01T00:00:00Z"
    );
    server.must("PATCH tenants/acme", json!({"billing_day": 11})).await;
    world.at("2027-03-11T01:00:00Z").await;
    assert_eq!(
        table(&server.final_statements("acme", 3).await, "period_end currency total"),
        "2027-02-01T00:00:00Z EUR 31.00\n2027-02-11T00:00:00Z USD 20.00\n2027-03-11T00:00:00Z USD 62.00"
    );
}
