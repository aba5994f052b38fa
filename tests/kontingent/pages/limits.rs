//! Trying, enforcing and rolling back a limit.

use serde_json::{Value, json};

use super::visitor::Tab;
use crate::world::*;

/// `acme` is on an old version at a lower price, and `globex` on the latest.
async fn two_prices() -> (World, Server, Tab) {
    let catalog = |price: &str| {
        let pricing = format!(
            "pricing: {{currency: EUR, fee: '31', prorate: true, charges: {{all: {{model: per_unit, price: '{price}'}}}}}}"
        );
        daily(100).replace("{limits:", &format!("{{{pricing}, limits:"))
    };
    let (world, server) = start(&catalog("0.005")).await;
    world
        .apply(&(catalog("0.5").replace("max: 100", "max: 200") + "  globex: {plan: basic}"))
        .await;
    let tab = Tab::admin(&server).await;
    (world, server, tab)
}

async fn limits(server: &Server, tenant: &str) -> String {
    table(list(&server.read(&format!("tenants/{tenant}/quota")).await["limits"]), "name max mode")
        .replace('\n', ", ")
}

async fn sign_up(server: &Server, name: &str) -> String {
    server.must("POST tenants", json!({"name": name, "plan": "basic"})).await;
    limits(server, name).await
}

#[tokio::test]
async fn a_limit_is_tried_enforced_and_rolled_back_and_no_price_moves() {
    let (world, server, mut tab) = two_prices().await;
    server.must("POST plans/basic/migrate", json!({"tenants": ["acme"], "at": "period_end"})).await;
    server.spend(1).await;
    tab.go("/plans/basic").await.shows("1 scheduled to move here").follow("Try a change").await;
    tab.press("Start the trial", "max=2")
        .await
        .confirm()
        .await
        .shows("on trial for 2 tenants, and for new ones");
    assert_eq!(limits(&server, "acme").await, "daily 100 enforce, daily-trial 2 shadow");

    server.spend(1).await;
    world.posted().await;
    tab.press("Enforce daily-trial", "")
        .await
        .shows("refused at once: acme has used 2 of daily.")
        .shows("It was 100 units a day")
        .shows("It was 200 units a day")
        .confirm()
        .await;
    assert_eq!(
        [limits(&server, "acme").await, sign_up(&server, "during").await],
        ["daily 2 enforce"; 2]
    );
    assert_eq!(server.code(json!({})).await, "quota_exceeded");

    tab.go("/plans/basic").await.press("Roll back daily", "").await.confirm().await;
    assert_eq!(limits(&server, "acme").await, "daily 100 enforce");
    for tenant in [
        limits(&server, "globex").await,
        limits(&server, "during").await,
        sign_up(&server, "after").await,
    ] {
        assert_eq!(tenant, "daily 200 enforce");
    }
    assert_eq!(server.read("plans/basic").await["pricing"]["charges"]["all"]["price"], "0.5");

    // As separate lines, each of the two units would be rounded up to a cent.
    world.posted().await;
    world.at("2027-02-01T02:00:00Z").await;
    assert_eq!(
        table(list(&server.final_statements("acme", 1).await[0]["lines"]), "kind amount"),
        "fee 28.00\nusage 0.01"
    );
    assert_eq!(
        limits(&server, "acme").await,
        "daily 200 enforce",
        "the scheduled move has happened"
    );
    world.run(&["verify"]);
}

#[tokio::test]
async fn a_trial_for_some_leaves_the_others_and_new_tenants_alone() {
    let (_world, server, mut tab) = two_prices().await;
    let latest = || async { server.read("plans/basic").await };
    let without_version = |mut plan: Value| (plan["version"].take(), plan).1;
    let before = without_version(latest().await);
    tab.go("/plans/basic/trial")
        .await
        .press("Start the trial", "name=burst&max=2&window=1m&for=acme, nobody")
        .await;
    assert_eq!(tab.marked(), [("for".into(), "These are not on the plan basic: nobody.".into())]);
    tab.press("Start the trial", "for=acme")
        .await
        .shows("Nothing changes for new tenants")
        .confirm()
        .await;
    tab.press("Enforce burst", "").await.confirm().await;
    assert_eq!(limits(&server, "acme").await, "burst 2 enforce, daily 100 enforce");
    assert_eq!(
        [limits(&server, "globex").await, sign_up(&server, "new").await],
        ["daily 200 enforce"; 2]
    );
    assert_eq!(without_version(latest().await), before);
}

#[tokio::test]
async fn a_trials_figures_are_its_own_and_an_edited_trial_is_enforced_on_those_who_tried_it() {
    let burst =
        |max| format!("burst: {{type: token_bucket, max: {max}, window: 1h, mode: shadow}}");
    let (world, server) = start(&plan(&burst(2))).await;
    let mut tab = Tab::admin(&server).await;
    server.admits(5, json!({})).await;
    world.posted().await;
    tab.go("/plans/basic").await.shows("Would have refused 3 checks of 1 tenant");

    world
        .apply(&format!(
            "plans: {{other: {{limits: {{{}}}}}, basic: {{limits: {{{}}}}}}}",
            burst(2),
            burst(50)
        ))
        .await;
    tab.go("/plans/basic")
        .await
        .shows("0 of 1 tenant, and new ones Would have refused nothing yet");
    tab.press("Enforce burst", "").await.confirm().await.shows("enforced for 1 tenant");
    assert_eq!(limits(&server, "acme").await, "burst 50 enforce");
    server.change_plan("acme", json!({"plan": "other"})).await;
    tab.go("/plans/other").await.shows("Would have refused nothing yet");
}

#[tokio::test]
async fn a_guard_in_shadow_has_refused_nobody() {
    let guard = |mode| {
        format!(
            "guards: {{edge: {{type: token_bucket, max: 1, window: 1h, per: ip, mode: {mode}}}}}\n"
        )
    };
    let (world, server) = start(&(plan("") + &guard("shadow"))).await;
    for _ in 0..3 {
        server.check(json!({"key": "ktg_unknown", "ip": "192.0.2.1"})).await;
    }
    world.posted().await;
    let mut tab = Tab::admin(&server).await;
    tab.go("/guards")
        .await
        .follow("Would have refused 2")
        .await
        .shows("Callers without a key edge Shadow");
    world.apply(&guard("enforce")).await;
    tab.go("/guards").await.shows("Refused 0");
}

#[tokio::test]
async fn moving_tenants_back_says_what_it_costs_and_can_take_new_tenants_along() {
    let (world, server, mut tab) = two_prices().await;
    server.must("POST plans/basic/migrate", json!({"tenants": ["acme"], "at": "period_end"})).await;
    server.check(json!({"tenant": "globex", "quantity": 10})).await;
    world.apply("plans: {basic: {pricing: {currency: EUR, fee: '62', prorate: true}}}").await;
    world.posted().await;
    tab.go("/plans/basic").await.press("Move tenants", "").await;
    tab.shows("Prices from then on: 62.00 EUR a month").shows("they pay 56.00 EUR more in all");
    tab.shows("These scheduled moves are dropped: acme: On 1 Feb 2027, 00:00 (UTC), it moves to basic, version 2.");

    tab.follow("No, go back")
        .await
        .press("Move tenants", "version=1")
        .await
        .shows("New tenants still get version 3");
    tab.follow("No, go back")
        .await
        .press("Move tenants", "for_new_tenants=true")
        .await
        .confirm()
        .await;
    assert_eq!(sign_up(&server, "new").await, "daily 100 enforce");
    assert_eq!(tab.go("/plans/basic/edit").await.form("Save plan", "").value("pricing.fee"), "31");
}

#[tokio::test]
async fn a_rollback_follows_each_versions_own_past_and_is_not_offered_twice() {
    let (world, server) = start(&daily(100)).await;
    world.apply(&(daily(9000) + "  globex: {plan: basic}")).await;
    let own = json!({"daily": {"type": "quota", "max": 5000, "period": "day"}});
    server.must("POST tenants", json!({"name": "special", "plan": "basic", "limits": own})).await;
    let mut tab = Tab::admin(&server).await;
    tab.go("/plans/basic/trial?limit=daily").await.press("Start the trial", "max=50").await;
    tab.lacks("special").confirm().await.press("Enforce daily-trial", "").await.confirm().await;
    tab.go("/plans/basic/trial").await.press("Start the trial", "name=burst&max=9&window=1m").await;
    tab.confirm().await.shows("Made from version 1");

    tab.press("Roll it back", "limit=daily&for=acme").await.confirm().await;
    tab.press("Roll it back", "limit=daily&for=").await.confirm().await;
    assert_eq!(limits(&server, "acme").await, "burst 9 shadow, daily 100 enforce");
    assert_eq!(
        [limits(&server, "globex").await, sign_up(&server, "new").await],
        ["burst 9 shadow, daily 9000 enforce"; 2]
    );
    tab.press("Roll it back", "limit=daily@1&for=acme").await.shows("would change nothing");
}

#[tokio::test]
async fn a_rollback_cannot_remove_a_limit_that_an_add_on_raises() {
    let (world, server) = start(&plan("")).await;
    let with_seats =
        daily(100).replace("{limits:", "{add_ons: {seat: {raises: {daily: 5}}}, limits:");
    world.apply(&with_seats).await;
    let mut tab = Tab::admin(&server).await;
    tab.go("/plans/basic").await.press("Roll it back", "limit=daily&for=").await;
    tab.shows("would break an add-on of basic@2");
}

#[tokio::test]
async fn a_move_says_who_is_cut_off_and_which_prices_hold_until_then() {
    let (world, server, mut tab) = two_prices().await;
    server.check(json!({"tenant": "globex", "quantity": 150})).await;
    world.apply("plans: {small: {limits: {day: {type: quota, max: 5, period: day}}}}").await;
    world.posted().await;
    tab.go("/plans/basic").await.press("Move tenants", "version=1").await;
    tab.shows("refused at once: globex has used 150 of daily.");
    tab.go("/tenants/globex/plan").await.press("Change plan", "plan=small&at=now").await;
    tab.shows("refused at once: globex has used 150 of day.");

    server.change_plan("globex", json!({"plan": null, "at": "period_end"})).await;
    tab.go("/tenants/globex/plan").await.press("Change plan", "plan=small&at=period_end").await;
    tab.shows("Prices until then: 31.00 EUR").lacks("refused at once");
}

#[tokio::test]
async fn saving_own_limits_keeps_the_lift_of_a_limit_that_the_plan_lacks() {
    let lifted = daily(100).replace("{plan: basic}", "{plan: basic, limits: {daily: null}}");
    let (world, server) = start(&lifted).await;
    world.apply("plans: {small: {limits: {day: {type: quota, max: 5, period: day}}}}").await;
    server.change_plan("acme", json!({"plan": "small", "at": "now"})).await;
    let mut tab = Tab::admin(&server).await;
    tab.go("/tenants/acme/limits").await.shows("stays lifted");
    tab.press("Save limits", "without.day=true").await.confirm().await;
    assert_eq!(server.read("tenants/acme").await["limits"], json!({"daily": null, "day": null}));
}

#[tokio::test]
async fn saving_settings_changes_no_plan() {
    let (world, server) = start(&daily(100)).await;
    world.apply("plans: {other: }").await;
    let mut tab = Tab::admin(&server).await;
    tab.go("/tenants/acme/settings")
        .await
        .press("Save settings", "plan=other")
        .await
        .shows("Saved.");
    assert_eq!(limits(&server, "acme").await, "daily 100 enforce");
}
