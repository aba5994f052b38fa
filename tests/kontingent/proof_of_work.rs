//! Challenges, which ALTCHA's own library and widget solve.

use std::process::Command;

use axum::{response::Html, routing::get};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{
    pages::{browser::Browser, visitor::Tab},
    world::*,
};

pub const WORK: &str = "work: {type: fixed_window, max: 0, window: 1h, mode: challenge, proof_of_work: {difficulty: 2000}}";

/// The proof for a refusal, which is a decision or a problem document.
pub fn solve(refusal: &Value) -> String {
    assert_eq!(refusal["code"], "challenge_required", "{refusal}");
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/solve-challenge.mjs");
    let output =
        Command::new("node").args([program, &refusal["challenge"].to_string()]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[tokio::test]
async fn a_challenge_stores_nothing_and_its_solution_counts_once_across_enforcers() {
    let (world, server) = start(&plan(WORK)).await;
    let servers = [&server, &world.enforcer(&[])];
    let proof = solve(&server.check(json!({})).await);
    assert_eq!(world.redis_keys("*:t1*"), [""; 0]);
    assert_eq!(server.admits(2, json!({"proof": proof, "dry_run": true})).await, 2);
    assert_eq!(at_once(20, |index| servers[index % 2].check(json!({"proof": proof}))).await, 1);

    let again = server.check(json!({"proof": proof})).await;
    let retried = json!({"proof": solve(&again), "idempotency_key": "once"});
    assert_eq!(table(list(&server.check(retried.clone()).await["limits"]), "name"), "work");
    assert_eq!(table([&server.check(retried).await], "code replayed challenge"), "ok true null");
    assert_eq!(world.billed("acme").await, 2);
}

#[tokio::test]
async fn a_forged_expired_misplaced_or_oversized_proof_gets_a_new_challenge() {
    let (world, server) = start(&(plan(WORK) + "  globex: {plan: basic}")).await;
    let first = server.check(json!({})).await;
    let (proof, late) = (solve(&first), solve(&server.check(json!({})).await));
    let altered = |pointer: &str, value: Value| {
        let mut payload: Value = serde_json::from_slice(&STANDARD.decode(&proof).unwrap()).unwrap();
        *payload.pointer_mut(pointer).unwrap() = value;
        json!({"proof": STANDARD.encode(payload.to_string())})
    };
    let other_secret = world.enforcer(&["--secret=another secret of thirty-two characters"]);
    for check in [
        altered("/solution/counter", json!(2000)),
        altered("/solution/counter", json!(-1)),
        altered("/solution/derivedKey", json!("0".repeat(5000))),
        altered("/challenge/parameters/expiresAt", json!(4_000_000_000_i64)),
        altered("/challenge/parameters/keyPrefix", json!("")),
        altered("/challenge/signature", json!("")),
        json!({"proof": solve(&other_secret.check(json!({})).await)}),
        json!({"proof": "é"}),
        json!({"proof": ""}),
        json!({"proof": proof, "operation": "export"}),
        json!({"proof": proof, "items": [{"operation": "search"}, {"operation": "export"}]}),
        json!({"proof": proof, "tenant": "globex"}),
    ] {
        let refusal = server.check(check.clone()).await;
        assert!(
            refusal["challenge"].is_object() && refusal["challenge"] != first["challenge"],
            "{check}"
        );
    }
    world.at_ms(299_999).await;
    assert_eq!(server.code(json!({"proof": proof})).await, "ok");
    world.at_ms(300_000).await;
    assert!(server.check(json!({"proof": late})).await["challenge"].is_object());
}

#[tokio::test]
async fn a_proof_opens_no_other_limit_and_is_not_spent_on_a_refusal() {
    let others = "daily: {type: quota, max: 3, period: day},
        captcha: {type: fixed_window, max: 2, window: 1m, counts: units, mode: challenge}";
    let (_world, server) = start(&plan(&format!("{WORK}, {others}"))).await;
    let proof = solve(&server.check(json!({})).await);
    for (quantity, answer) in [
        (4, r#"never_fits ["captcha","daily"] null"#),
        (3, r#"challenge_required ["captcha"] null"#),
        (2, "ok [] null"),
    ] {
        let decision = server.check(json!({"proof": proof, "quantity": quantity})).await;
        assert_eq!(table([&decision], "code violated challenge"), answer);
    }
}

#[tokio::test]
async fn only_a_limit_in_challenge_mode_takes_a_difficulty_in_a_file_or_a_form() {
    let (world, server) = start(&plan("")).await;
    for (from, to, complaint) in
        [("challenge", "soft", "mode: challenge"), ("2000", "0", "from 1 to 100000000")]
    {
        let refusal = world.fail(&["apply", world.file(plan(&WORK.replace(from, to)))]);
        assert!(refusal.contains(complaint), "{refusal}");
    }
    world.apply(&format!("guards: {{{}}}", WORK.replace("mode", "per: ip, mode"))).await;
    let mut tab = Tab::admin(&server).await;
    tab.go("/guards/work").await.shows("more takes a proof of work");
    tab.press("Save guard", "max=5").await.confirm().await;
    assert_eq!(server.read("guards/work").await["proof_of_work"], json!({"difficulty": 2000}));
    tab.go("/guards/work").await.press("Save guard", "mode=shadow").await;
    assert_eq!(server.read("guards/work").await["proof_of_work"], Value::Null);
}

#[tokio::test]
async fn the_widget_solves_it_in_a_browser() {
    let Some(browser) = Browser::start().await else { return };
    let (_world, server) = start(&plan(WORK)).await;
    let challenge = server.check(json!({})).await["challenge"].clone();
    let widget = std::env::var("NODE_PATH").unwrap() + "/altcha/dist/main/altcha.js";
    let widget = ([("content-type", "text/javascript")], std::fs::read(widget).unwrap());
    let page = format!(
        "<script type=module src=/widget.js></script><form><altcha-widget auto=onload challenge='{challenge}'></altcha-widget></form>"
    );
    let site = axum::Router::new().route("/", get(Html(page))).route("/widget.js", get(widget));
    browser.go(&listen(site).await).await;
    let payload =
        async || browser.run("return new FormData(document.forms[0]).get('altcha') ?? ''").await;
    eventually("the widget was done", async || payload().await != "").await;
    assert_eq!(server.code(json!({"proof": payload().await})).await, "ok");
}
