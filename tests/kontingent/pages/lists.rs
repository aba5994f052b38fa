//! No list is cut off in silence, and each figure leads to its rows.

use std::collections::BTreeSet;

use serde_json::json;

use super::{
    html::link,
    visitor::{Tab, Visitor, between},
};
use crate::world::*;

/// More than fit on a page, and more tenants than the overview is computed for at once.
const MANY: usize = 105;

/// A page, the link that leads from it to the whole list, and what each row's name starts with.
const LISTS: [(&str, &str, &str); 25] = [
    ("/", "All 105 tenants near a limit", "tenant-"),
    ("/", "The usage of 106 tenants", "tenant-"),
    ("/", "106 in all", "tenant-"),
    ("/activity?by=accrued", "", "tenant-"),
    ("/near-limit", "", "tenant-"),
    ("/refusals", "", "tenant-"),
    ("/tenants", "", "tenant-"),
    ("/statements", "", "tenant-"),
    ("/plans", "", "plan-"),
    ("/plans/tight", "Refused 106 checks of 105 tenants", "tenant-"),
    ("/operations", "", "operation-"),
    ("/guards", "", "guard-"),
    ("/tokens", "", "token-"),
    ("/members", "", "member-"),
    ("/audit?kind=key", "", "key-"),
    ("/tenants/acme", "All 105 keys", "key-"),
    ("/tenants/acme", "All 105 operations", "operation-"),
    ("/tenants/acme", "See all 105", "key-"),
    ("/tenants/acme/keys", "", "key-"),
    ("/portal", "See all 105", "key-"),
    ("/portal/plan", "", "operation-"),
    ("/tenants/acme/credit", "", "credit-"),
    ("/portal/credit", "", "credit-"),
    ("/tenants/acme/projects", "", "project-"),
    ("/portal/projects", "", "project-"),
];
/// These pages have tables that are never cut, or are behind a link above.
const OTHER_TABLES: [&str; 8] = [
    "/tenants/{tenant}/plan",
    "/tenants/{tenant}/quotas",
    "/tenants/{tenant}/usage",
    "/tenants/{tenant}/statements",
    "/portal/keys",
    "/portal/quotas",
    "/portal/usage",
    "/portal/statements",
];

fn each(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

#[tokio::test]
async fn every_list_can_be_read_to_its_end() {
    let catalog = format!(
        "operations:\n  search:\n{}guards:\n{}plans:\n  basic: {{limits: {{each: {{type: quota, max: 999, period: month, per: key}}}}, pricing: {{currency: EUR}}}}\n  \
         tight: {{limits: {{monthly: {{type: quota, max: 10, period: month}}}}}}\n{}tenants:\n  acme: {{plan: basic}}\n{}",
        each(MANY, |n| format!("  operation-{n}:\n")),
        each(30, |n| format!("  guard-{n}: {{type: token_bucket, max: 9, window: 1s, per: ip}}\n")),
        each(MANY, |n| format!("  plan-{n}: {{}}\n")),
        each(MANY, |n| format!("  tenant-{n}: {{plan: tight}}\n")),
    );
    let (world, server) = start(&catalog).await;
    world.at("2027-02-02T00:00:00Z").await;
    for n in 0..MANY {
        let key = server.must("POST tenants/acme/keys", json!({"name": format!("key-{n}")})).await;
        server.check(json!({"key": key["secret"], "operation": format!("operation-{n}"), "quantity": n + 1})).await;
        let check = json!({"tenant": format!("tenant-{n}"), "quantity": 8});
        server.admits(if n == 0 { 3 } else { 2 }, check).await;
        server
            .must("POST tenants/acme/credits", json!({"id": format!("credit-{n}"), "amount": "1"}))
            .await;
        server.must("POST tenants/acme/projects", json!({"name": format!("project-{n}")})).await;
        server.must("POST tokens", json!({"name": format!("token-{n}"), "role": "viewer"})).await;
        server
            .must(
                "POST members",
                json!({"email": format!("member-{n}@example.com"), "role": "viewer"}),
            )
            .await;
    }
    world.posted().await;
    eventually("January closed", async || {
        world.number("select count(*) from statements").await > MANY as i64
    })
    .await;
    let mut tab = Tab::admin(&server).await;
    tab.cookie += &format!("; {}", Visitor::tenant(&server, "acme", json!({})).await.cookie);
    tab.go("/").await.shows("are being added up");
    eventually("the figures were there", async || {
        tab.go("/").await.words().contains("As of 2 Feb 2027, 00:00 UTC")
    })
    .await;

    for (page, to_list, prefix) in LISTS {
        tab.go(page).await;
        if !to_list.is_empty() {
            tab.follow(to_list).await;
        }
        let mut seen = BTreeSet::new();
        loop {
            let rows = between(&tab.html, "<tbody", "</tbody>").collect::<String>();
            seen.extend(rows.split(prefix).skip(1).filter_map(|rest| {
                rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok()
            }));
            let Some(next) = link(&tab.html, "Next page") else { break };
            tab.go(&next).await;
        }
        assert_eq!(seen.len(), if prefix == "guard-" { 30 } else { MANY }, "{page} {to_list}");
    }
    for route in kontingent_web::paths().iter().filter(|route| !route.contains("{account}")) {
        let path = route.replace("{tenant}", "acme").replace("plans/{name}", "plans/tight");
        let is_tried = LISTS.iter().any(|(page, ..)| page.split('?').next() == Some(&path));
        let has_table = !path.contains('{') && tab.fetch(&path).await.text.contains("<table");
        assert!(!has_table || is_tried || OTHER_TABLES.contains(&&**route), "add {route} to LISTS");
    }

    tab.go("/portal")
        .await
        .shows("This month, for the key key-104 each 894 of 999")
        .lacks("the key key-98 ");
    tab.go("/plans/tight/edit")
        .await
        .press("Preview the impact", "pricing.currency=EUR&pricing.fee=5")
        .await;
    tab.shows("1 to 100 of 105").press("Next page", "").await.shows("101 to 105 of 105");

    let (mut names, mut cursor) = (Vec::new(), String::new());
    while cursor != "&cursor=null" {
        let page = server.read(&format!("tenants?near_limit=80&limit=50{cursor}")).await;
        names.extend(list(&page["items"]).iter().map(|tenant| text(&tenant["name"])));
        cursor = format!("&cursor={}", text(&page["next"]));
    }
    assert!(names.len() == MANY && names.is_sorted(), "{names:?}");
    assert_eq!(server.items("tenants?near_limit=81").await.len(), 0);

    server.must("DELETE tenants/tenant-0", json!(null)).await;
    tab.go("/near-limit").await.shows("104 tenants at 80%").lacks("tenant-0 ");
    world.at("2027-02-02T00:10:00Z").await;
    tab.go("/").await.shows("As of 2 Feb 2027, 00:00 UTC, 10 minutes ago");
    world.at("2027-02-02T01:00:00Z").await;
    tab.go("/").await.shows("are being added up");
}

#[tokio::test]
async fn a_spent_quota_of_a_key_a_user_or_an_operation_is_shown_and_counts_as_near_a_limit() {
    let limits = "all: {type: quota, max: 1000, period: month}, people: {type: quota, max: 20, period: day, per: user}, \
        kinds: {type: quota, max: 100, period: week, per: operation, operations: [export]}";
    let (world, server) = start(&plan(limits)).await;
    let own =
        json!({"name": "batch", "limits": {"own": {"type": "quota", "max": 4, "period": "month"}}});
    let key = server.must("POST tenants/acme/keys", own).await["secret"].clone();
    let near = async |percent: u8| {
        table(&server.items(&format!("tenants?near_limit={percent}")).await, "name")
    };
    server.check(json!({"operation": "export", "user": "ada", "quantity": 3})).await;
    assert_eq!([near(75).await, near(76).await], ["acme", ""]);
    server.check(json!({"key": key, "user": "<i>bob</i>", "quantity": 4})).await;
    world.posted().await;
    assert_eq!(near(100).await, "acme");

    let mut portal = Tab::new(&server, Visitor::tenant(&server, "acme", json!({})).await);
    portal.go("/portal").await.shows("This month, for the key batch own 0 of 4 units left Used up");
    portal.go("/portal/quotas").await.shows(
        "The key batch This month own 0 of 4 units 100% The user ada Today people 5 of 20 units 75% \
         The user <i>bob</i> Today people 16 of 20 units 20% The operation export This week, on export kinds 85 of 100 units 15%",
    );
    Tab::admin(&server).await.go("/").await.shows("acme own of 4, for each key 100%");
    server.must("DELETE tenants/acme/keys/batch", json!(null)).await;
    assert_eq!(near(100).await, "");
}

#[tokio::test]
async fn two_keys_of_one_name_are_two_rows_on_the_page_and_in_the_file() {
    let (world, server) = start(&plan("")).await;
    server.spend(3).await;
    let old = server.read("tenants/acme/keys/first").await;
    server.must("DELETE tenants/acme/keys/first", json!(null)).await;
    let new = server.must("POST tenants/acme/keys", json!({"name": "first"})).await;
    server.check(json!({"key": new["secret"], "quantity": 5})).await;
    world.posted().await;
    let [old_id, new_id] = [&old, &new].map(|key| text(&key["id"]));
    let mut tab = Tab::admin(&server).await;
    tab.go("/tenants/acme").await.shows(&format!(
        "{new_id} first 1 5 {old_id} first (…{}, revoked) 1 3",
        text(&old["hint"])
    ));
    let file = tab.fetch("/tenants/acme/usage.csv?range=current").await;
    assert_eq!(
        file.header("Content-Disposition"),
        "attachment; filename=usage-acme-2027-01-01-2027-01-31.csv"
    );
    assert!(file.text.contains(&format!("\"{old_id}\",1,3,3,\"first\"")), "{}", file.text);
}
