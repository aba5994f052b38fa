//! Reloading, going back, a second tab and a second click.

use serde_json::json;
use totp_rs::Totp;

use super::{
    browser::signed_in,
    visitor::{Tab, Visitor},
};
use crate::world::*;

#[tokio::test]
async fn a_new_secret_outlasts_a_reload_and_back_and_then_goes() {
    let Some((world, server, browser)) = signed_in(&plan("")).await else { return };
    browser.go(&format!("{}/tenants/acme/keys", server.control_url)).await;
    browser.press("Rotate").await;
    browser.press("Yes, go ahead").await;
    let secret = browser.text("#secret").await;
    browser.navigate("refresh").await;
    assert_eq!(browser.text("#secret").await, secret);
    browser.press("Done").await;
    browser.navigate("back").await;
    assert_eq!(browser.text("#secret").await, secret);
    browser.navigate("back").await;
    browser.press("Yes, go ahead").await;
    assert_eq!(
        (browser.text("#secret").await, server.code(json!({"key": secret})).await),
        (secret.clone(), "ok".into())
    );

    let stored: Vec<Vec<u8>> = sqlx::query_scalar("select content from form_results")
        .fetch_all(&mut world.connection().await)
        .await
        .unwrap();
    assert!(!stored.is_empty() && !String::from_utf8_lossy(&stored.concat()).contains("ktg_"));
    world.at_ms(900_000).await;
    browser.navigate("refresh").await;
    browser.shows("This is no longer shown").await;
}

#[tokio::test]
async fn a_draft_outlasts_back_and_its_preview_does_not_outlast_the_draft() {
    let Some((world, server, browser)) = signed_in(&daily(10)).await else { return };
    let max = async || {
        browser.run("return document.querySelector('[name=\"limits.0.max\"]').value").await
    };
    browser.go(&format!("{}/plans/basic/edit", server.control_url)).await;
    browser.fill(&[("limits.0.max", "77")]).await;
    browser.press("Preview the impact").await;
    browser.press("Preview the impact").await;
    browser.navigate("back").await;
    browser.shows("What this draft would have done").await;
    browser.fill(&[("limits.0.max", "78")]).await;
    eventually("the preview went", async || {
        browser.text("#impact").await.starts_with("The draft has changed")
    })
    .await;
    browser.press("Plans").await;
    browser.press("basic").await;
    browser.press("Edit plan").await;
    browser.shows("This page has your draft").await;
    assert_eq!(max().await, "78");

    world.apply(&daily(20)).await;
    browser.navigate("refresh").await;
    assert_eq!(max().await, "20");
    browser.press("Open the draft").await;
    browser.press("Save plan").await;
    assert_eq!(server.read("plans/basic").await["limits"]["daily"]["max"], 78);
}

#[tokio::test]
async fn two_tenants_portals_in_one_browser_stay_apart() {
    let Some((world, server, browser)) = signed_in(&(plan("") + "  globex: {plan: basic}")).await
    else {
        return;
    };
    server.spend(3).await;
    server.check(json!({"tenant": "globex", "quantity": 8})).await;
    world.posted().await;
    let mut downloads = Vec::new();
    for tenant in ["acme", "globex"] {
        browser.go(&text(&server.must(&format!("POST tenants/{tenant}/portal-sessions"), json!({})).await["url"])).await;
        downloads.push(text(
            &browser.run("return document.querySelector('a[href*=\"usage.csv\"]').href").await,
        ));
    }
    let download = async |which: usize| {
        text(
            &browser
                .run(&format!("return fetch('{}').then(file => file.text())", downloads[which]))
                .await,
        )
    };
    assert!(download(0).await.contains(",1,3,3") && download(1).await.contains(",1,8,8"));

    let only_globex = Visitor::tenant(&server, "globex", json!({})).await;
    assert_eq!(only_globex.get(&downloads[0]).await.status, 401);
}

#[tokio::test]
async fn a_second_click_uses_up_no_invitation_and_no_code() {
    let (world, server) = start(&plan("")).await;
    let invited =
        server.must("POST members", json!({"email": "ada@example.com", "role": "admin"})).await;
    let mut tab = Tab::new(&server, Visitor::default());
    let twice = async |tab: &mut Tab, button: &str, typed: &str| {
        let form = tab.form(button, typed);
        assert_eq!(tab.post(&form).await.status, 303, "{button}");
        let again = tab.submit(&form).await.status;
        assert_eq!(again, 200, "{button}: {}", tab.words());
    };
    let password = format!("password={PASSWORD}");
    twice(
        tab.go("/invitation").await,
        "Set password",
        &format!("invitation={}&{password}", text(&invited["invitation"])),
    )
    .await;
    twice(&mut tab, "Sign in", &password).await;
    twice(tab.go("/account").await, "Set up", &format!("totp_{password}")).await;
    let totp = Totp::from_url(tab.form("Turn on", "").value("url")).unwrap();
    let code = |seconds: u64| format!("code={}", totp.generate(1_799_020_800 + seconds));
    twice(&mut tab, "Turn on", &code(0)).await;
    tab.shows("Your recovery codes").press("Sign out", "").await;

    tab.press("Sign in", &format!("email=ada@example.com&{password}")).await;
    world.at_ms(600_000).await;
    tab.press("Sign in", &code(600))
        .await
        .shows("The code came too long after the password")
        .lacks("is wrong");
    twice(tab.press("Sign in", &password).await, "Sign in", &code(600)).await;
    twice(tab.go("/account").await, "Turn off", &format!("totp_{password}")).await;
}

#[tokio::test]
async fn a_form_from_before_signing_in_again_becomes_a_draft() {
    let (_world, server) = start(&daily(10)).await;
    let mut tab = Tab::admin(&server).await;
    let form = tab.go("/plans/basic/edit").await.form("Save plan", "limits.0.max=77");
    tab.cookie = format!("kontingent_session={}", server.session("admin@example.com").await);
    assert_eq!(
        tab.submit(&form)
            .await
            .shows("which is not saved yet")
            .form("Save plan", "")
            .value("limits.0.max"),
        "77"
    );
    assert_eq!(server.read("plans/basic").await["version"], 1);
}
