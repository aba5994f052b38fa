//! Algorithms, scopes and modes.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::world::*;

#[tokio::test]
async fn every_trace_of_the_vectors_holds() {
    let vectors: Value = serde_json::from_str(include_str!("../vectors/limits.json")).unwrap();
    let cases = vectors["cases"].as_array().unwrap();
    let tenant = |(index, case): (usize, &Value)| {
        format!("  t{index}: {}\n", json!({"plan": "basic", "limits": {"it": case["limit"]}}))
    };
    let (world, server) =
        start(&(plan("") + &cases.iter().enumerate().map(tenant).collect::<String>())).await;
    for (index, case) in cases.iter().enumerate() {
        for step in case["steps"].as_array().unwrap() {
            world.at_ms(step["at_ms"].as_i64().unwrap()).await;
            let mut decision =
                server.check(json!({"tenant": format!("t{index}"), "quantity": step["n"]})).await;
            decision["remaining"] = decision["limits"][0]["remaining"].clone();
            for (field, expected) in step
                .as_object()
                .unwrap()
                .iter()
                .filter(|(field, _)| !["at_ms", "n"].contains(&field.as_str()))
            {
                assert_eq!(
                    decision.get(field),
                    Some(expected),
                    "{field} of {step} under {}",
                    case["limit"]
                );
            }
        }
    }
}

const EVERY_WINDOW: &str = "
    a: {type: token_bucket, max: 5, window: 200ms, per: user}, b: {type: leaky_bucket, max: 5, window: 200ms, max_delay: 1s, per: ip},
    c: {type: fixed_window, max: 5, window: 200ms, per: resource}, d: {type: sliding_window, max: 5, window: 200ms, per: key},
    e: {type: sliding_log, max: 5, window: 200ms}, f: {type: concurrency, max: 5, operations: [job]},
    g: {type: backoff, free_attempts: 5, delay: 100ms, max_delay: 200ms, forget_after: 200ms, per: [user, ip]}";

#[tokio::test]
async fn every_key_that_a_window_made_goes_away() {
    let mut stores = Stores::new().await;
    stores.unset("TEST_CLOCK");
    let world = World::on(stores, &plan(EVERY_WINDOW)).await;
    let server = world.serve(&["--idempotency-window=1s"]);
    let body = json!({"user": "u", "ip": "203.0.113.9", "resource": "r", "reserve": "200ms", "idempotency_key": "k"});
    server.reserve(body).await;
    let is_mark = |key: &String| key.ends_with(":region");
    eventually("Redis had only its mark", async || world.redis_keys("*").iter().all(is_mark)).await;
    assert_eq!(world.billed("acme").await, 1);
}

#[tokio::test]
async fn under_a_test_clock_keys_expire_but_live_a_day() {
    let (world, server) =
        start(&plan(&format!("{EVERY_WINDOW}, h: {{type: quota, max: 9, period: lifetime}}")))
            .await;
    server
        .reserve(json!({"user": "carol@example.com", "ip": "203.0.113.9", "resource": "r"}))
        .await;
    let keys = world.redis_keys("*:t[0-9]*");
    assert_eq!(keys.len(), 8, "{keys:?}");
    for key in keys {
        let seconds: i64 = world.redis.cli(&format!("TTL {key}")).unwrap().parse().unwrap();
        assert!(
            seconds > 86_000 && !key.contains("carol") && !key.contains("203.0"),
            "{key} lives {seconds} s"
        );
    }
}

#[tokio::test]
async fn each_scope_has_its_own_count() {
    let (world, server) = start(&plan("")).await;
    let other_key = world.new_key("acme").await;
    // The first check fills the count; the second shares it, and the third does not.
    for (index, (per, first, same, other)) in [
        ("key", json!({"user": "a"}), json!({"user": "b"}), json!({"key": other_key})),
        (
            "user",
            json!({"user": "a"}),
            json!({"user": "a", "key": other_key}),
            json!({"user": "b"}),
        ),
        ("user", json!({}), json!({"operation": "export"}), json!({"key": other_key})),
        ("operation", json!({}), json!({"key": other_key}), json!({"operation": "export"})),
        (
            "ip",
            json!({"ip": "2001:db8::1"}),
            json!({"ip": "2001:db8::2"}),
            json!({"ip": "2001:db8:0:1::1"}),
        ),
        (
            "ip",
            json!({"ip": "203.0.113.9"}),
            json!({"ip": "::ffff:203.0.113.9"}),
            json!({"ip": "203.0.113.10"}),
        ),
        ("resource", json!({}), json!({"key": other_key}), json!({"resource": "repo/7"})),
        (
            "[user, resource]",
            json!({"user": "a", "resource": "bc"}),
            json!({"user": "a", "resource": "bc"}),
            json!({"user": "ab", "resource": "c"}),
        ),
    ]
    .into_iter()
    .enumerate()
    {
        world
            .migrate_to(&plan(&format!(
                "l{index}: {{type: fixed_window, max: 1, window: 1h, per: {per}}}"
            )))
            .await;
        let codes = [server.code(first).await, server.code(same).await, server.code(other).await];
        assert_eq!(codes, ["ok", "rate_limited", "ok"], "per {per}");
    }
}

#[tokio::test]
async fn a_scoped_quota_is_found_again_in_the_ledger() {
    let limits = "a: {type: quota, max: 50, period: week, per: user}, b: {type: quota, max: 50, period: day, per: operation, counts: quantity},
        c: {type: quota, max: 50, period: month, per: key, operations: [export], counts: requests}";
    let (world, server) = start(&plan(limits)).await;
    let checks = [
        json!({"user": "a", "quantity": 2}),
        json!({"user": "b", "operation": "export", "quantity": 3}),
        json!({"operation": "export"}),
        json!({"tenant": "acme", "operation": "export", "quantity": 7}),
        json!({"key": world.new_key("acme").await, "user": "a", "operation": "export"}),
    ];
    let limits_now = async || {
        let mut all = Vec::new();
        for mut body in checks.clone() {
            body["dry_run"] = true.into();
            all.push(
                server.check(body).await["limits"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|limit| 50 - limit["remaining"].as_i64().unwrap())
                    .collect::<Vec<_>>(),
            );
        }
        all
    };
    for body in checks.clone() {
        assert_eq!(server.code(body).await, "ok");
    }
    let used = [vec![7, 2], vec![15, 12, 2], vec![5, 12, 2], vec![35, 12, 1], vec![7, 12, 1]];
    assert_eq!(limits_now().await, used);
    world.redis.cli("FLUSHALL").unwrap();
    assert_eq!(limits_now().await, used);
}

#[tokio::test]
async fn items_are_admitted_together_or_not_at_all() {
    let catalog = plan(
        "calls: {type: fixed_window, max: 9, window: 1m}, tokens: {type: quota, max: 100, period: day, operations: [tokens]}",
    );
    let (world, server) = start(&catalog.replacen(
        "operations:\n",
        "operations:\n  tokens: {requests: 0, max_quantity: 90}\n",
        1,
    ))
    .await;
    let call = |tokens: i64| json!({"items": [{"operation": "search"}, {"operation": "tokens", "quantity": tokens}]});
    assert_eq!(server.check(call(60)).await["units"], 61);
    let refused = server.check(call(60)).await;
    assert_eq!(
        (&refused["violated"], &refused["limits"][0]["remaining"]),
        (&json!(["tokens"]), &json!(8))
    );
    assert_eq!(server.check(call(91)).await["status"], 413);
    world.posted().await;
    assert_eq!(
        world.json(&["usage", "acme"])["total"],
        json!({"requests": 1, "quantity": 61, "units": 61})
    );
}

#[tokio::test]
async fn a_dry_run_answers_and_charges_nothing() {
    let (world, server) = start(&daily(2)).await;
    assert_eq!(server.admits(5, json!({"dry_run": true, "quantity": 2})).await, 5);
    assert_eq!(
        server.check(json!({"dry_run": true, "operation": "job"})).await["reservation"],
        json!(null)
    );
    server.spend(2).await;
    assert_eq!(server.code(json!({"dry_run": true})).await, "quota_exceeded");
    assert_eq!((world.billed("acme").await, world.json(&["refusals"])), (2, json!([])));
}

#[tokio::test]
async fn a_shadow_limit_is_hidden_and_counts_what_it_would_have_refused() {
    let limits = "trial: {type: fixed_window, max: 5, window: 1h, mode: shadow}, real: {type: quota, max: 8, period: day}";
    let (world, server) = start(&plan(limits)).await;
    assert_eq!(server.admits(8, json!({})).await, 8);
    world.at_ms(3_600_000).await;
    assert!(!server.check(json!({})).await.to_string().contains("trial"));
    assert!(!server.quota(&world.credentials.key).await.to_string().contains("trial"));
    assert_eq!(world.billed("acme").await, 8);
    assert_eq!(
        world.run(&["refusals", "acme"]),
        "HOUR                  TENANT  LIMIT  SHADOW  CHECKS\n\
         2027-01-04T00:00:00Z  acme    trial  true         3\n\
         2027-01-04T01:00:00Z  acme    real   false        1"
    );
}

#[tokio::test]
async fn a_soft_limit_is_shown_and_neither_refuses_nor_delays() {
    let limits =
        "a: {type: quota, max: 2, period: day, mode: soft}, b: {type: quota, max: 4, period: day},
        c: {type: leaky_bucket, max: 1, window: 1s, max_delay: 2s, mode: soft}";
    let (world, server) = start(&plan(limits)).await;
    for _ in 0..4 {
        let decision = server.check(json!({})).await;
        assert_eq!((&decision["allowed"], &decision["delay_ms"]), (&json!(true), &json!(0)));
    }
    assert_eq!(server.check(json!({})).await["violated"], json!(["b"]));
    let soft = server.quota(&world.credentials.key).await["limits"][0].take();
    assert_eq!(
        (&soft["mode"], &soft["used"], &soft["remaining"]),
        (&json!("soft"), &json!(4), &json!(0))
    );
}

#[tokio::test]
async fn a_passed_challenge_opens_only_its_own_limit() {
    let limits = "captcha: {type: fixed_window, max: 1, window: 1h, mode: challenge}, hard: {type: fixed_window, max: 2, window: 1m}";
    let (_world, server) = start(&plan(limits)).await;
    let passed = json!({"challenge_passed": true});
    let codes = [
        server.code(json!({})).await,
        server.code(json!({})).await,
        server.code(passed.clone()).await,
        server.code(passed).await,
    ];
    assert_eq!(codes, ["ok", "challenge_required", "ok", "rate_limited"]);
    let both = server.check(json!({})).await;
    assert_eq!(
        (&both["code"], &both["retry_after_ms"]),
        (&json!("rate_limited"), &json!(3_600_000))
    );
}

#[tokio::test]
async fn a_gateway_is_answered_after_the_shaping_delay() {
    let (world, server) =
        start(&plan("smooth: {type: leaky_bucket, max: 5, window: 1s, max_delay: 400ms}")).await;
    let ask = || send(server.forward("GET /v1/search").header("X-Api-Key", &world.credentials.key));
    for delay_ms in [0, 200, 400] {
        let sent = Instant::now();
        assert_eq!(ask().await.status, 200);
        assert!(sent.elapsed() >= Duration::from_millis(delay_ms));
    }
    assert_eq!(ask().await.outcome(), (429, "rate_limited"));
}

#[tokio::test]
async fn an_idempotency_key_is_charged_once_within_its_window() {
    let (world, server) = start(&(daily(12) + "  globex: {plan: basic}")).await;
    let keyed = json!({"idempotency_key": "order 7", "quantity": 5});
    assert_eq!(at_once(20, |_| server.check(keyed.clone())).await, 20);
    assert_eq!(
        (server.check(keyed.clone()).await["replayed"].take(), server.used().await),
        (json!(true), 5)
    );
    let other = json!({"tenant": "acme", "operation": "export", "idempotency_key": "order 7"});
    assert_eq!(server.post("/v1/check", other).await.outcome(), (409, "idempotency_conflict"));
    assert_eq!(
        server.check(json!({"tenant": "globex", "idempotency_key": "order 7"})).await["replayed"],
        false
    );

    world.at_ms(600_000).await;
    assert_eq!(server.check(keyed).await["replayed"], false);
    // A refusal is not remembered.
    assert_eq!(server.code(json!({"idempotency_key": "x", "quantity": 3})).await, "quota_exceeded");
    assert_eq!(server.code(json!({"idempotency_key": "x", "quantity": 2})).await, "ok");
    assert_eq!(world.billed("acme").await, 12);
}
