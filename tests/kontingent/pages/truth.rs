//! Sentences that must be true, and access that must end.

use serde_json::{Value, json};

use super::visitor::{Tab, Visitor, between};
use crate::world::*;

#[tokio::test]
async fn why_refused_names_the_cause_and_remembers_the_key_without_showing_it() {
    let (world, server) = start(&daily(10)).await;
    let make = async |new| text(&server.must("POST tenants/acme/keys", new).await["secret"]);
    let narrow = make(json!({"name": "narrow", "operations": ["export"]})).await;
    let brief = make(json!({"name": "brief", "expires_at": "2027-01-04T01:00:00Z"})).await;
    let revoked = make(json!({"name": "gone"})).await;
    server.must("POST tenants/acme/keys/gone/rotate", json!({"grace": "7d"})).await;
    server.must("DELETE tenants/acme/keys/gone", Value::Null).await;
    server.must("POST tenants/acme/keys/first/rotate", json!({"grace": "1h"})).await;
    world.at("2027-01-04T02:00:00Z").await;

    let mut tab = Tab::admin(&server).await;
    for (key, reason) in [
        (&*narrow, "The key narrow is restricted to export"),
        (&brief, "The key brief of acme expired on 4 Jan 2027, 01:00 (UTC)"),
        (&revoked, "The key gone of acme was revoked on 4 Jan 2027, 00:00 (UTC)"),
        (&world.credentials.key, "The key first of acme has a new secret"),
        ("ktg_nobodys", "No tenant has this key"),
    ] {
        tab.go("/why")
            .await
            .press("Explain", &format!("key={key}&request=search"))
            .await
            .shows(reason);
        assert!(!tab.html.contains(key));
        tab.press("Explain", "").await.shows(reason);
    }
    tab.go("/tenants/acme/keys?ended=true").await.shows("gone").lacks("The one before works");
    tab.go("/audit?tenant=ACME&from=2027-01-04&to=2027-01-04")
        .await
        .shows("Revoked key gone of acme")
        .shows("Rotated key gone of acme");
    tab.go("/audit?from=2027-01-05").await.shows("No change matches");
}

#[tokio::test]
async fn the_keys_page_says_that_keys_share_quotas_only_if_they_do() {
    let (world, server) = start(&daily(10)).await;
    let mut tab = Tab::admin(&server).await;
    tab.go("/tenants/acme/keys").await.shows("All keys share");
    world.migrate_to(&plan("each: {type: quota, max: 5, period: day, per: key}")).await;
    tab.go("/tenants/acme/keys").await.lacks("All keys share");
}

#[tokio::test]
async fn states_are_named_for_what_they_are() {
    let world = World::new("operations: {about: {public: true}, search: }\nplans: {basic: {}}\ntenants: {acme: {plan: basic}}").await;
    let server = world.serve(&["--allow-private-webhooks"]);
    server.must("POST members", json!({"email": "late@example.com", "role": "viewer"})).await;
    let broken = listen(axum::Router::new()).await;
    let webhook = text(&server.must("POST webhooks", json!({"url": broken})).await["id"]);
    server.must(&format!("POST webhooks/{webhook}/test"), Value::Null).await;
    world.at("2027-01-11T00:00:00Z").await;

    let mut tab = Tab::admin(&server).await;
    tab.go("/").await.shows(r#""operation": "search""#);
    tab.go("/members").await.shows("late@example.com Invitation expired");
    eventually("it was failing", async || {
        tab.go("/webhooks").await.words().contains("All events Failing")
    })
    .await;
}

#[tokio::test]
async fn searches_ignore_case_in_any_script() {
    let (_world, server) = start(&plan("")).await;
    server
        .must("POST tenants", json!({"name": "Adam", "display_name": "Müller (Straße) Οδός"}))
        .await;
    server.must("POST tenants/acme/keys", json!({"name": "Büro"})).await;
    server.must("POST tokens", json!({"name": "Büro", "role": "viewer"})).await;
    server
        .must("POST members", json!({"email": "a@example.com", "name": "Büro", "role": "viewer"}))
        .await;
    for query in ["MÜLLER", "adam", "r (STRAßE", "ΟΔΌΣ"]
        .map(|part| format!("tenants?search={part}"))
        .into_iter()
        .chain(["tenants/acme/keys", "tokens", "members"].map(|list| format!("{list}?search=BÜRO")))
    {
        assert_eq!(server.items(&query).await.len(), 1, "{query}");
    }
    assert_eq!(server.items("tenants?search=.*").await.len(), 0);
    assert!(!server.items("audit?actor=COMMAND").await.is_empty());
}

#[tokio::test]
async fn removing_an_admin_ends_their_portal_visits_and_the_tokens_that_are_ticked() {
    let (_world, server) = start(&plan("")).await;
    let mut leaver = Tab::admin(&server).await;
    let own = server
        .api_as(
            leaver.cookie.split_once('=').unwrap().1,
            "POST members/admin@example.com/reset",
            Value::Null,
        )
        .await;
    assert_eq!(own.status, 409, "the last admin");
    let mut tokens = Vec::new();
    for role in ["admin", "gateway"] {
        tokens.push(
            leaver
                .go("/tokens")
                .await
                .press("Create token", &format!("name=their-{role}&role={role}"))
                .await
                .secret(),
        );
    }
    let through_token = json!({"name": "through-token", "role": "viewer"});
    assert_eq!(server.api_as(&tokens[0], "POST tokens", through_token).await.status, 201);
    let link = leaver.go("/tenants/acme").await.press("Link to its portal", "").await.secret();
    let mut portal = Tab::new(&server, Visitor::default());
    assert_eq!(portal.go(link.strip_prefix(&server.control_url).unwrap()).await.status, 200);

    server.member("second@example.com", "admin").await;
    let cookie = format!("kontingent_session={}", server.session("second@example.com").await);
    let mut tab = Tab::new(&server, Visitor { cookie, ..Visitor::default() });
    tab.go("/members")
        .await
        .press("Remove", "")
        .await
        .shows("their-admin, with the role admin")
        .shows("their-gateway")
        .shows("through-token")
        .confirm()
        .await;
    assert_eq!(portal.go("/portal").await.status, 401);
    let [admin, gateway] =
        [0, 1].map(|which| server.api_as(&tokens[which], "GET tenants", Value::Null));
    assert_eq!([admin.await.status, gateway.await.status], [401, 403]);
    tab.go("/tokens").await.shows("their-gateway Made by member admin@example.com");
}

#[tokio::test]
async fn the_portal_speaks_to_tenants() {
    let world = World::new(&plan("ever: {type: quota, max: 100000, period: lifetime}")).await;
    let server = world.serve(&["--brand-color=001030"]);
    server.spend(1).await;
    world.posted().await;
    world.at("2027-01-06T00:00:00Z").await;
    let mut tab = Tab::new(&server, Visitor::tenant(&server, "acme", json!({})).await);
    tab.go("/portal/")
        .await
        .shows("1 unit in 1 request")
        .shows("Will last over a year at this pace");
    assert_eq!(
        tab.go("/portal/nothing").await.shows("There is no page at this address").status,
        404
    );

    let css = tab.fetch("/portal/brand.css").await.text;
    let on_dark = between(&css, "--accent: light-dark(#001030, #", ")").next().unwrap();
    assert!(u32::from_str_radix(on_dark, 16).unwrap() > 0x60_0000, "{css}");

    world.sql("alter table keys rename to gone").await;
    tab.go("/portal/keys").await.shows("ask for help with the reference req_").lacks("log");
}
