//! Making statements final, and proving them.

use serde_json::json;

use super::{PER_UNIT, priced};
use crate::world::*;

#[tokio::test]
async fn workers_that_come_late_and_die_make_each_statement_once() {
    let tenants: String = (0..40).map(|index| format!("  t{index}: {{plan: basic}}\n")).collect();
    let world = World::new(&(priced("fee: '31'") + &tenants)).await;
    let later = "--test-clock=2027-07-01T01:00:00Z";
    let count = async || world.number("select count(*) from statements").await;
    let first = world.worker(&[later]);
    eventually("closing began", async || count().await > 0).await;
    first.kill();
    let _others = [world.worker(&[later]), world.worker(&[later])];
    eventually("all were closed", async || count().await >= 41 * 6).await;
    assert_eq!(world.number("select max(number) from statements").await, 41 * 6);
    assert_eq!(
        world.number("select count(distinct (tenant_id, period_end)) from statements").await,
        41 * 6
    );
    assert!(world.run(&["verify"]).contains("Statements priced again: 246. Faults: 0."));
}

#[tokio::test]
async fn usage_that_the_ledger_takes_back_after_closing_comes_off_the_next_statement() {
    let (world, server) = start(&priced(PER_UNIT)).await;
    server.report("events", "acme", 10, START).await;
    world.at("2027-02-01T01:00:00Z").await;
    server.final_statements("acme", 1).await;
    // As when a writer replaces the recovered copy of its segment.
    world.sql("update usage set units = 6, quantity = 6").await;
    server.report("events", "acme", 7, "2027-02-01T00:30:00Z").await;
    world.at("2027-03-01T01:00:00Z").await;
    assert_eq!(server.final_statements("acme", 2).await[1]["total"], "3.00");
    world.run(&["verify"]);
}

#[tokio::test]
async fn postgres_refuses_a_change_and_verify_finds_one_that_was_forced() {
    let (world, server) = start(&priced(PER_UNIT)).await;
    server.report("events", "acme", 10, START).await;
    world.at("2027-02-01T01:00:00Z").await;
    server.final_statements("acme", 1).await;
    for change in
        ["update statements set total = 0", "delete from statements", "truncate statements cascade"]
    {
        let refusal =
            sqlx::raw_sql(change).execute(&mut world.connection().await).await.unwrap_err();
        assert!(refusal.to_string().contains("a final statement never changes"), "{refusal}");
    }
    world.sql("update usage set units = 9").await;
    assert!(world.findings("verify").contains(
        "wrong: acme: search on 2027-01-04 was billed as 10 units, but the ledger has 9"
    ));
    world.sql(r#"update usage set units = 10; alter table statements disable trigger is_final;
                 update statements set total = 9, lines = jsonb_set(lines, '{0,amount}', '"9.00"')"#).await;
    assert!(world.findings("verify").contains("it says 9.00, and would say 10.00"));
}

#[tokio::test]
async fn a_tenant_whose_statement_cannot_close_is_reported_and_blocks_nobody() {
    let (world, server) = start(
        &(priced("charges: {usage: {model: per_unit, price: '999999999999'}}")
            + "  globex: {plan: basic}"),
    )
    .await;
    server.report("events", "acme", 999_999_999_999_999, START).await;
    world.at("2027-02-01T01:00:00Z").await;
    assert_eq!(server.final_statements("globex", 1).await[0]["number"], 1);
    assert_eq!(server.metric("unclosable_tenants").await, 1.0);
    let printed = String::from_utf8(world.try_run(&["verify"]).stdout).unwrap();
    assert!(
        printed.contains("cannot close: acme: its usage or an amount is too large"),
        "{printed}"
    );

    server.report("refunds", "acme", 999_999_999_999_998, START).await;
    world.at("2027-02-01T01:05:00Z").await;
    assert_eq!(
        table(&server.final_statements("acme", 1).await, "number total"),
        "2 999999999999.00"
    );
    assert_eq!(server.metric("unclosable_tenants").await, 0.0);
}

#[tokio::test]
async fn a_plan_without_prices_closes_with_its_usage_alone() {
    let (world, server) = start(&plan("")).await;
    server.spend(3).await;
    world.posted().await;
    assert_eq!(
        server
            .api("POST tenants/acme/adjustments", json!({"amount": "1", "reason": "x"}))
            .await
            .status,
        409
    );
    world.at("2027-02-01T01:00:00Z").await;
    let statement = &server.final_statements("acme", 1).await[0];
    assert_eq!(table([statement], "currency total lines"), "null 0 []");
    assert_eq!(
        table(list(&statement["usage"]), "day operation requests quantity units"),
        "2027-01-04 search 1 3 3"
    );
    assert_eq!(server.read(&format!("statements/{}", text(&statement["id"]))).await, *statement);
}
