//! A statement's page explains each line, and statements can be found and downloaded.

use serde_json::json;

use super::visitor::{Tab, Visitor};
use crate::world::*;

const CATALOG: &str = "
operations: {search: {cost: 5}, export: }
plans:
  basic:
    pricing:
      {currency: EUR, fee: '49', prorate: true, charges: {calls: {model: graduated, operations: [search],
       tiers: [{up_to: 1000, price: '0'}, {price: '0.002'}]}}}
  pro:
    pricing:
      {currency: EUR, fee: '99', prorate: true, minimum: '310', charges: {calls: {model: package, price: '5', size: 1000}}}
tenants:
  acme: {plan: basic, time_zone: Europe/Berlin, starts_at: 2026-12-01T00:00:00Z, bill_from: 2026-12-31T23:00:00Z}
  globex: {plan: basic, time_zone: Pacific/Auckland, billing_day: 15}";

#[tokio::test]
async fn every_line_can_be_repeated_with_a_calculator() {
    let (world, server) = start(CATALOG).await;
    server.spend(300).await;
    server.check(json!({"operation": "export", "quantity": 7})).await;
    world.posted().await;
    world.at("2027-01-11T13:30:00Z").await;
    server.change_plan("acme", json!({"plan": "pro"})).await;
    server.spend(200).await;
    world.posted().await;

    let mut tab = Tab::new(&server, Visitor::tenant(&server, "acme", json!({})).await);
    let open = tab.go("/portal/statements").await.follow("1 Jan 2027 – 31 Jan 2027").await.words();
    world.at("2027-02-01T02:00:00Z").await;
    let id = text(&server.final_statements("acme", 1).await[0]["id"]);
    let mut tab = Tab::new(&server, Visitor::tenant(&server, "acme", json!({})).await);
    tab.go(&format!("/portal/statements/{id}")).await.shows("Final since");
    for step in [
        // Ten days and 14.5 hours, of 31 days.
        "From 1 Jan 2027, 00:00 to 11 Jan 2027, 14:30 is 15,270 minutes, of 44,640 in the whole term. The fee: 49 × 15,270 ÷ 44,640 = 16.76, rounded",
        "The fee: 99 × 29,370 ÷ 44,640 = 65.14, rounded",
        "search: 300 items at 5 units each = 1,500 units Numbers 1 to 1,000: 1,000 free Numbers 1,001 to 1,500: 500 × 0.002",
        "1,000 free, 500 × 0.002 = 1.00",
        "The month had counted 1,507 units already, so this count goes on from number 1,508.",
        "Numbers 1,508 to 2,507 start 2 new packages of 1,000, and each is billed whole: 2,000 in all. 2,000 × 5 ÷ 1,000 = 10.00",
        "The minimum: 310 × 29,370 ÷ 44,640 = 203.96, rounded Less the month's fees and usage of 75.14.",
        "128.82 EUR",
        "export 7 units on no line above",
    ] {
        tab.shows(step);
        assert!(open.contains(step), "{step:?} is not in: {open}");
    }

    server.report("events", "acme", 100, "2027-01-05T12:00:00Z").await;
    tab.go("/portal/statements").await.follow("1 Feb 2027").await;
    tab.shows("1,000 free, 1,000 × 0.002 = 2.00 2.00 is due in all, and earlier statements billed 1.00: 2.00 − 1.00 = 1.00");
}

#[tokio::test]
async fn statements_are_filtered_by_their_tenants_dates_and_each_has_a_file() {
    let (world, server) = start(CATALOG).await;
    world.at("2027-02-20T00:00:00Z").await;
    server.final_statements("acme", 1).await;
    server.final_statements("globex", 2).await;
    let mut tab = Tab::admin(&server).await;
    tab.go("/statements?from=2027-01-14&to=2027-01-14")
        .await
        .shows("15 Dec 2026 – 14 Jan 2027 globex")
        .lacks("acme")
        .lacks("14 Feb");
    tab.go("/statements?tenant=ACME&from=2027-01-31")
        .await
        .shows("1 Feb 2027 – 28 Feb 2027 acme Open")
        .lacks("globex");
    assert_eq!(tab.go("/statements?from=31.1.27").await.marked()[0].0, "from");

    tab.go("/tenants/acme/statements?status=final&from=2027-01-01").await.lacks("28 Feb");
    let download =
        async |tab: &Tab| tab.fetch(&super::html::link(&tab.html, "Download CSV").unwrap()).await;
    let all = download(&tab).await;
    assert!(
        all.header("Content-Disposition")
            .ends_with("statements-acme-from-2027-01-01-to-2027-02-20.csv")
    );
    let one = download(tab.follow("1 Jan 2027").await).await;
    assert!(one.header("Content-Disposition").ends_with("-acme-2027-01-01-2027-01-31.csv"));
    assert_eq!(one.text, all.text);
    assert!(one.text.ends_with("49.00,\"Europe/Berlin\",\"2027-01-01\",\"2027-01-31\",\"2027-01-01\",\"2027-01-31\"\r\n"), "{}", one.text);
}
