//! Forms that must lose nothing, and figures that must be right.

use std::collections::BTreeMap;

use serde_json::json;

use super::{
    browser::signed_in,
    visitor::{Visitor, between},
};
use crate::world::*;

#[tokio::test]
async fn saving_a_plan_changes_only_what_was_changed() {
    let catalog = "
operations: {search: , open: {public: true}}
plans:
  basic:
    operations: [search, open]
    costs: {open: 3}
    pricing: {currency: KWD, fee: '1.250', charges: {c: {model: graduated, tiers: [{up_to: 5, price: '0'}, {price: '12.125'}]}}}
tenants: {acme: {plan: basic}}";
    let Some((_world, server, browser)) = signed_in(catalog).await else { return };
    let mut expected = server.read("plans/basic").await;
    browser.go(&format!("{}/plans/basic/edit", server.control_url)).await;
    browser.press("Add a tier").await;
    browser
        .fill(&[("pricing.charges.0.tiers.1.up_to", "9"), ("pricing.charges.0.tiers.1.price", "2")])
        .await;
    browser.press("Save plan").await;
    browser.shows("+ pricing.charges.c.tiers.2.up_to: 9").await;
    expected["version"] = 2.into();
    expected["pricing"]["charges"]["c"]["tiers"]
        .as_array_mut()
        .unwrap()
        .insert(1, json!({"up_to": 9, "price": "2"}));
    assert_eq!(server.read("plans/basic").await, expected);
}

#[tokio::test]
async fn a_tenants_forms_ask_before_they_drop_anything() {
    let Some((_world, server, browser)) = signed_in(&daily(10)).await else { return };
    let limits = json!({"own": {"type": "quota", "max": 1, "period": "week"}});
    for (page, button, change) in [
        ("limits", "Save limits", json!({"limits": limits})),
        ("settings", "Save settings", json!({"billing_reference": "cus_1"})),
    ] {
        browser.go(&format!("{}/tenants/acme/{page}", server.control_url)).await;
        let changed = server.must("PATCH tenants/acme", change).await;
        browser.press(button).await;
        browser.shows("Somebody else has changed this").await;
        assert_eq!(server.read("tenants/acme").await, changed);
        browser.go(&format!("{}/tenants/acme/{page}", server.control_url)).await;
        browser.press(button).await;
        assert_eq!(
            (browser.text("[role=status]").await != "null", server.read("tenants/acme").await),
            (true, changed)
        );
    }
    server
        .must(
            "POST tenants/acme/plan-changes",
            json!({"plan": "basic", "pricing": {"currency": "EUR", "fee": "9"}}),
        )
        .await;
    browser.press("Plan").await;
    browser.press("Change plan").await;
    browser.shows("Its own prices end").await;
}

#[tokio::test]
async fn a_quota_for_each_key_is_shown_and_a_draft_counts_what_came_before_the_month() {
    let catalog = plan("each: {type: quota, max: 10, period: month, per: key}")
        .replace("{plan: basic}", "{plan: basic, starts_at: 2026-10-01T00:00:00Z}");
    let Some((_world, server, browser)) = signed_in(&catalog).await else { return };
    server.spend(4).await;
    browser.go(&format!("{}/tenants/acme", server.control_url)).await;
    browser.shows("This month, for the key first each 6 of 10 units left").await;

    // December begins on a Tuesday.
    for day in ["10-05", "11-30", "12-02", "12-20"] {
        server.report("events", "acme", 10, &format!("2026-{day}T12:00:00Z")).await;
    }
    for (period, max, hit) in [
        ("week", "15", "each on 2 Dec"),
        ("lifetime", "35", "each on 20 Dec"),
        ("month", "15", "each on 20 Dec"),
    ] {
        browser.go(&format!("{}/plans/basic/edit", server.control_url)).await;
        browser.fill(&[("limits.0.period", period), ("limits.0.max", max)]).await;
        browser.press("Preview the impact").await;
        browser.shows(hit).await;
    }
}

#[tokio::test]
async fn a_spent_quota_says_that_requests_still_pass_only_if_they_do() {
    let (world, server) = start(&plan("")).await;
    let viewer = Visitor::member(&server, "viewer").await;
    server.spend(1).await;
    world.posted().await;
    for (mode, state) in [("soft", "Used up; requests still pass"), ("challenge", "Used up")] {
        world
            .migrate_to(&plan(&format!("q: {{type: quota, max: 1, period: day, mode: {mode}}}")))
            .await;
        let page = viewer.get(&format!("{}/tenants/acme", server.control_url)).await.text;
        assert!(page.contains(&format!(">{state}</p>")), "{page}");
    }
}

#[tokio::test]
async fn everybodys_statements_have_their_own_tenants_dates() {
    let catalog = plan("").replace("{plan: basic}", "{plan: basic, time_zone: Pacific/Honolulu}")
        + "  globex: {plan: basic, time_zone: Pacific/Kiritimati}";
    let (world, server) = start(&catalog).await;
    world.at("2027-02-02T00:00:00Z").await;
    let id = text(&server.final_statements("acme", 1).await[0]["id"]);
    server.final_statements("globex", 1).await;
    server.must("DELETE tenants/acme", serde_json::Value::Null).await;

    let viewer = Visitor::member(&server, "viewer").await;
    let page = async |path: &str| viewer.get(&format!("{}{path}", server.control_url)).await.text;
    let (all, one) = (page("/statements").await, page(&format!("/statements/{id}")).await);
    assert_eq!(all.matches(">1 Jan 2027 – 31 Jan 2027<").count(), 2, "{all}");
    assert!(one.contains("1 Jan 2027 – 31 Jan 2027<small>Pacific/Honolulu"), "{one}");
}

#[tokio::test]
async fn a_link_to_the_portal_manages_keys_only_if_its_box_is_ticked() {
    let Some((_world, server, browser)) = signed_in(&plan("")).await else { return };
    for is_ticked in [false, true] {
        browser.go(&format!("{}/tenants/acme", server.control_url)).await;
        if is_ticked {
            browser.click("//input[@name='manage_keys']").await;
        }
        browser.press("Link to its portal").await;
        browser.go(&browser.text("#secret").await).await;
        browser.press("Keys").await;
        assert_eq!(browser.text("body").await.contains("Create key"), is_ticked);
    }
}

#[tokio::test]
async fn a_limit_on_trial_is_enforced_and_its_tenants_are_moved_or_nothing_changes() {
    let limits = "q: {type: quota, max: 9, period: day}, q-trial: {type: quota, max: 1, period: day, mode: shadow}";
    let (world, server) = start(&plan(limits)).await;
    let admin = Visitor::member(&server, "admin").await;
    let enforce = async || {
        let url = format!("{}/plans/basic/enforce", server.control_url);
        send(admin.form(&url, "limit=q-trial&confirmed=true")).await;
        table(&server.items("plans/basic/versions").await, "version tenant_count")
    };
    world.sql("alter table subscriptions add constraint stuck check (cause <> 'limits')").await;
    assert_eq!(enforce().await, "1 1");
    world.sql("alter table subscriptions drop constraint stuck").await;
    assert_eq!(enforce().await, "1 0\n2 1");
    assert_eq!(server.check(json!({"quantity": 2})).await["violated"], json!(["q"]));
}

#[tokio::test]
async fn a_bad_form_marks_the_field_that_is_wrong_and_says_why() {
    let (_world, server) = start(&daily(10)).await;
    let admin = Visitor::member(&server, "admin").await;
    // Encodes a valid form, with some of its values changed.
    let fields = |valid: &str, changes: &str| {
        let pairs = valid.split('&').chain(changes.split('&'));
        let fields: BTreeMap<_, _> = pairs.filter_map(|pair| pair.split_once('=')).collect();
        form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
    };
    let plan = (
        "/new/plan",
        "do=save&name=pro&includes=all\
         &limits.0.name=daily&limits.0.type=quota&limits.0.max=10&limits.0.period=day\
         &limits.1.name=burst&limits.1.type=token_bucket&limits.1.max=5&limits.1.window=1s\
         &pricing.currency=EUR&pricing.fee=49\
         &pricing.charges.0.name=usage&pricing.charges.0.model=graduated&pricing.charges.0.price=\
         &pricing.charges.0.tiers.0.up_to=100&pricing.charges.0.tiers.0.price=0\
         &pricing.charges.0.tiers.1.up_to=&pricing.charges.0.tiers.1.price=2",
    );
    let guard = ("/new/guard", "do=save&name=edge&type=token_bucket&max=5&window=1s");
    let tenant = ("/new/tenant", "name=globex&time_zone=UTC&billing_day=1");
    let cap = ("/tenants/acme/caps", "max=5&counts=units&period=day");
    let needed = "This is needed.";

    let mut wrong = Vec::new();
    for ((path, valid), changes, field, message) in [
        (plan, "name=", "name", needed),
        (plan, "name=basic", "name", "Another plan has this name."),
        (plan, "limits.1.name=daily", "limits.1.name", "Another one has this name."),
        (
            plan,
            "limits.1.max=10k",
            "limits.1.max",
            "Write a whole number, such as 20000 or 20,000.",
        ),
        (plan, "limits.1.window=", "limits.1.window", needed),
        (plan, "limits.1.window=0s", "limits.1.window", "Must be longer than zero."),
        (plan, "limits.1.type=concurrency&limits.1.operations=", "limits.1.operations", needed),
        (plan, "limits.1.per=service", "limits.1.per", "Only a guard can count the whole service."),
        (plan, "pricing.currency=", "pricing.currency", needed),
        (
            plan,
            "pricing.fee=1,500",
            "pricing.fee",
            "Could be read in two ways: write 1500, or 1.5000.",
        ),
        (plan, "pricing.fee=-1", "pricing.fee", "Must not be negative; a credit is an adjustment."),
        (plan, "pricing.charges.0.model=per_unit", "pricing.charges.0.price", needed),
        (
            plan,
            "pricing.charges.0.tiers.1.price=-2",
            "pricing.charges.0.tiers.1.price",
            "Must not be negative; a credit is an adjustment.",
        ),
        (
            plan,
            "pricing.charges.0.tiers.1.up_to=200",
            "pricing.charges.0.tiers.1.up_to",
            "Leave this empty in the last tier, so that any count has a price.",
        ),
        (
            guard,
            "",
            "per",
            "Tick the address, the login name or both; or else only the whole service.",
        ),
        (plan, "includes=listed", "operations", "Tick at least one, or let the plan include all."),
        (plan, "ends.after=&ends.then=basic", "ends.after", needed),
        (
            plan,
            "limits.0.alert_at=70000",
            "limits.0.alert_at",
            "Give at most 10 percentages, from 1 to 1,000.",
        ),
        (
            plan,
            "limits.0.name=a&limits.1.name=a.b&limits.1.operations=none",
            "limits.1.operations",
            "There is no operation none; the known ones are export, job, lenient, search, status.",
        ),
        (guard, "per=ip&max=", "max", needed),
        (tenant, "name=acme", "name", "Another tenant has this name."),
        (tenant, "billing_day=32", "billing_day", "Must be a day of the month, from 1 to 31."),
        (cap, "max=", "max", needed),
    ] {
        let url = format!("{}{path}", server.control_url);
        let Reply { status, text: page, .. } =
            send(admin.form(&url, &fields(valid, changes))).await;
        let marked: Vec<_> = between(&page, r#"<small class="error" id=""#, "</small>").collect();
        if status != 400 || marked != [format!(r#"{field}-about">{message}"#)] {
            wrong.push(format!("{path} with {changes}: {status} {marked:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
