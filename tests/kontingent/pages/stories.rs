//! What operators and tenants do, in a real browser.

use serde_json::json;
use totp_rs::Totp;

use super::{browser::signed_in, looks};
use crate::world::*;

const ADMIN: &str = "admin@example.com";

#[tokio::test]
async fn from_an_empty_console_to_a_spent_quota_in_the_portal() {
    let Some((world, server, browser)) = signed_in("tenants: {acme: }").await else { return };
    assert_eq!(looks::faults(&browser, "first-steps").await, [""; 0]);
    browser.press("Add an operation").await;
    browser.fill(&[("name", "search"), ("routes", "GET /v1/search"), ("cost", "1,000")]).await;
    browser.press("Save operation").await;

    browser.press("Plans").await;
    browser.press("New plan").await;
    browser
        .fill(&[
            ("name", "starter"),
            ("limits.0.max", "3.000"),
            ("pricing.currency", "eur"),
            ("pricing.fee", "1,500"),
        ])
        .await;
    browser.press("Add a limit").await;
    browser
        .fill(&[
            ("limits.1.name", "burst"),
            ("limits.1.type", "token_bucket"),
            ("limits.1.max", "10"),
            ("limits.1.window", "1 second"),
            ("limits.1.burst", "20"),
        ])
        .await;
    eventually("it was read back", async || {
        browser.text("[id='limits.1.sentence']").await
            == "10 requests a second, in bursts of up to 20"
    })
    .await;
    browser.press("Add a charge").await;
    browser
        .fill(&[
            ("pricing.charges.0.name", "usage"),
            ("pricing.charges.0.tiers.0.up_to", "1 000"),
            ("pricing.charges.0.tiers.1.price", "0,002"),
        ])
        .await;
    browser.press("Save plan").await;
    let focused =
        "let field = document.activeElement; return [field.name, field.value, field.ariaInvalid]";
    eventually("the wrong field had the focus", async || {
        browser.run(focused).await == json!(["pricing.fee", "1,500", "true"])
    })
    .await;
    browser.shows("Could be read in two ways").await;
    browser.fill(&[("pricing.fee", "49,00"), ("example.count", "3")]).await;
    eventually("the example followed", async || {
        browser.text("#example").await.ends_with("Total 53.00 EUR")
    })
    .await;
    browser.press("Save plan").await;
    browser.shows("Units are free up to 1,000, 0.002 EUR each beyond that").await;

    let shown = "<b>Initech</b> & \"Co\"";
    browser.press("Tenants").await;
    browser.press("New tenant").await;
    browser
        .fill(&[
            ("name", "initech"),
            ("display_name", shown),
            ("time_zone", "Europe/Berlin"),
            ("plan", "starter"),
        ])
        .await;
    browser.press("Create tenant").await;
    browser.press("Yes, go ahead").await;
    browser.fill(&[("name", "<script>alert(1)</script>")]).await;
    browser.press("Create key").await;
    let key = browser.text("#secret").await;
    assert_eq!(server.admits(5, json!({"key": key})).await, 3);
    assert_eq!(world.billed("initech").await, 3000);

    let spent = "This month monthly 0 of 3,000 units left Used up 3,000 used. Resets on 1 Feb 2027, 00:00 (Europe/Berlin)";
    browser.press("Usage").await;
    assert_eq!(
        (browser.text(".quota:last-child").await, browser.text(".subject strong").await),
        (spent.into(), shown.into())
    );
    browser.shows("Spent this month 4.00 EUR").await;
    browser.shows("<script>alert(1)</script> 3 3,000").await;
    browser.shows("monthly 4 Jan 2027, 01:00 2").await;
    browser.press("Why was it refused?").await;
    browser.fill(&[("request", "GET https://api.example.com/v1/search?q=1")]).await;
    browser.press("Explain").await;
    browser.shows("429 quota_exceeded The quota is spent Tenant initech Plan starter Operation search Cost 1,000 units").await;
    browser.shows("monthly 3,000 units a month Refuses for 28 days").await;
    // If the last figures were slow to compute, they are shown while new ones are made.
    eventually("the overview had it", async || {
        browser.press("Overview").await;
        browser.text("body").await.contains("initech monthly of 3,000 100%")
    })
    .await;

    let link =
        server.must("POST tenants/initech/portal-sessions", json!({"manage_keys": true})).await;
    browser.go(&text(&link["url"])).await;
    assert_eq!(browser.text(".quota:last-child").await, spent);
    browser.press("Keys").await;
    browser.press("Revoke").await;
    assert_eq!(server.code(json!({"key": key})).await, "quota_exceeded");
    browser.press("Yes, go ahead").await;
    assert_eq!(server.code(json!({"key": key})).await, "invalid_key");
    browser.press("Caps").await;
    browser.fill(&[("max", "2,000")]).await;
    browser.press("Set cap").await;
    browser.shows("That much has been used already").await;
    browser.press("Yes, go ahead").await;
    browser.shows("At most 2,000 units a month").await;
    browser.press("Statements").await;
    browser.press("1 Jan 2027 – 31 Jan 2027").await;
    browser.shows("1,000 free, 2,000 × 0.002").await;
    assert_eq!((world.billed("initech").await, browser.errors().await), (3000, vec![]));
}

#[tokio::test]
async fn a_draft_is_tried_on_real_usage_and_a_burst_limit_in_shadow_is_then_enforced() {
    let catalog = plan("monthly: {type: quota, max: 100, period: month}")
        .replace("{limits:", "{pricing: {currency: EUR, fee: '10'}, limits:");
    let Some((world, server, browser)) = signed_in(&catalog).await else { return };
    world.at("2027-01-04T11:00:00Z").await;
    world.at("2027-02-02T00:00:00Z").await;
    for day in ["05", "09", "20"] {
        server.report("events", "acme", 30, &format!("2027-01-{day}T12:00:00Z")).await;
    }
    browser.sign_in(&format!("{}/plans/basic/edit", server.control_url), ADMIN, PASSWORD).await;
    browser.fill(&[("limits.0.max", "50"), ("pricing.fee", "15")]).await;
    browser.press("Add a limit").await;
    browser
        .fill(&[
            ("limits.1.name", "burst"),
            ("limits.1.type", "token_bucket"),
            ("limits.1.max", "2"),
            ("limits.1.window", "1m"),
        ])
        .await;
    browser.press("Preview the impact").await;
    browser.shows("acme monthly on 9 Jan 10.00 EUR 15.00 EUR").await;
    assert_eq!(server.read("plans/basic").await["version"], 1);

    browser.press("Try burst in shadow").await;
    browser.press("Save plan").await;
    browser.shows("limits.monthly.max: 100 → 50").await;
    browser.fill(&[("tenants", "acme")]).await;
    browser.press("Move tenants").await;
    browser.press("Yes, go ahead").await;
    assert_eq!(server.admits(5, json!({})).await, 5);
    world.posted().await;
    browser.press("Plans").await;
    browser.press("basic").await;
    browser.shows("Would have refused 3 checks of 1 tenant").await;
    browser.press("Enforce burst").await;
    browser.press("Yes, go ahead").await;
    assert_eq!(server.code(json!({})).await, "rate_limited");
}

#[tokio::test]
async fn an_invited_member_sets_a_password_and_then_signs_in_with_a_code() {
    let Some((world, server, browser)) = signed_in(&daily(1)).await else { return };
    browser.press("Members").await;
    browser.fill(&[("email", "finance@example.com"), ("role", "billing")]).await;
    browser.press("Make an invitation").await;
    let invitation = browser.text("#secret").await;
    browser.press("Sign out").await;
    browser.go(&invitation).await;
    browser.fill(&[("password", PASSWORD)]).await;
    browser.press("Set password").await;
    browser.fill(&[("password", PASSWORD)]).await;
    browser.press("Sign in").await;

    browser.press("Your account").await;
    browser.fill(&[("totp_password", PASSWORD)]).await;
    browser.press("Set up").await;
    assert_eq!(looks::faults(&browser, "totp").await, [""; 0]);
    let totp = Totp::from_url(text(
        &browser.run("return document.querySelector('[name=url]').value").await,
    ))
    .unwrap();
    let code = |seconds: u64| totp.generate(1_799_020_800 + seconds).to_string();
    browser.fill(&[("code", &code(0))]).await;
    browser.press("Turn on").await;
    browser.shows("Your recovery codes").await;
    browser.press("Sign out").await;

    world.at_ms(60_000).await;
    browser
        .sign_in(&format!("{}/tokens", server.control_url), "finance@example.com", PASSWORD)
        .await;
    browser.fill(&[("code", &code(0))]).await;
    browser.press("Sign in").await;
    browser.shows("The code is wrong").await;
    browser.fill(&[("code", &code(60))]).await;
    browser.press("Sign in").await;
    assert_eq!(browser.text("h1").await, "Tokens");
}
