//! Billing what was served: receipts, rates that settle, and the least quantity.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    reservations::{cancel, settle},
    world::*,
};

fn catalog(limits: &str) -> String {
    plan(limits).replace("  status:", "  page: {bill_on: [2XX, '404']}\n  document: {min_quantity: 50, reserve: 1m}\n  chat: {reserve: 1m, end_with_response: true, max_duration: 30s, max_response_bytes: 1000}\n  status:")
}

const DAILY: &str = "daily: {type: quota, max: 1000, period: day}";

/// With the gateway's token.
async fn report(world: &World, server: &Server, outcome: Value) -> String {
    let reply = send(
        server
            .request(Method::POST, "/v1/outcomes")
            .bearer_auth(&world.credentials.gateway)
            .json(&outcome),
    )
    .await;
    text(reply.body.get("effect").unwrap_or(&reply.body["code"]))
}

#[tokio::test]
async fn a_receipt_gives_back_once_and_only_a_status_that_is_not_billed() {
    let (world, server) =
        start(&catalog(&format!("{DAILY}, rate: {{type: fixed_window, max: 9, window: 1h}}")))
            .await;
    let decision =
        server.check(json!({"operation": "page", "quantity": 7, "idempotency_key": "a"})).await;
    let replay =
        server.check(json!({"operation": "page", "quantity": 7, "idempotency_key": "a"})).await;
    assert_eq!(decision["report_unless"], json!(["2xx", "404"]));
    let beyond =
        server.post("/v1/outcomes", json!({"receipt": decision["receipt"], "status": 1000})).await;
    assert_eq!(beyond.outcome(), (400, "invalid_request"));
    for (decision, status, effect) in [
        (&decision, 404, "unchanged"),
        (&decision, 499, "unchanged"),
        (&decision, 500, "given_back"),
        (&decision, 500, "unchanged"),
        (&replay, 502, "unchanged"),
    ] {
        assert_eq!(
            report(&world, &server, json!({"receipt": decision["receipt"], "status": status}))
                .await,
            effect
        );
    }
    assert_eq!(
        (server.left("acme").await, world.billed("acme").await),
        ("daily 0 1000\nrate 1 9".into(), 0)
    );
    for check in [
        json!({}),
        json!({"operation": "page", "dry_run": true}),
        json!({"operation": "page", "quantity": 5000}),
    ] {
        assert_eq!(server.check(check).await["receipt"], Value::Null);
    }
}

#[tokio::test]
async fn each_billed_check_under_one_idempotency_key_is_given_back_once() {
    let (world, server) = start(&catalog(DAILY)).await;
    server.spend(100).await;
    let failure_at = async |minute: i64| {
        world.at_ms(minute * 60_000).await;
        let check = json!({"operation": "page", "quantity": 7, "idempotency_key": "a"});
        json!({"receipt": server.check(check).await["receipt"], "status": 500})
    };
    let (first, replay) = (failure_at(0).await, failure_at(9).await);
    assert_eq!(report(&world, &server, replay).await, "given_back");
    assert_eq!(report(&world, &server, first).await, "unchanged");
    // The window of 10 minutes is over, so this one is billed anew.
    assert_eq!(report(&world, &server, failure_at(11).await).await, "given_back");
    assert_eq!(world.billed("acme").await, 100);

    // Redis takes the next for a new check, and so replays it after the ledger's window.
    world.redis.cli("FLUSHALL").unwrap();
    assert_eq!(report(&world, &server, failure_at(20).await).await, "unchanged");
    assert_eq!(report(&world, &server, failure_at(25).await).await, "unchanged");
    assert_eq!(world.billed("acme").await, 100);
}

#[tokio::test]
async fn a_gateway_token_can_end_only_what_it_has_a_receipt_for() {
    let (world, server) = start(&catalog(DAILY)).await;
    let decision = server.check(json!({"operation": "job", "quantity": 10})).await;
    let (id, receipt) = (text(&decision["reservation"]), text(&decision["receipt"]));
    let other = if receipt.as_bytes()[20] == b'A' { "B" } else { "A" };
    for forged in [
        id.clone(),
        id.replace("rsv1_", "rcp1_"),
        format!("{}{other}{}", &receipt[..20], &receipt[21..]),
        String::new(),
    ] {
        assert_eq!(
            report(&world, &server, json!({"receipt": forged, "quantity": "0"})).await,
            "invalid_request"
        );
    }
    let cancelling = server.request(Method::POST, &format!("/v1/reservations/{id}/cancel"));
    assert_eq!(send(cancelling.bearer_auth(&world.credentials.gateway)).await.status, 403);

    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    for line in [
        "junk".into(),
        "kontingent-outcome|".into(),
        format!("kontingent-outcome|ktt_wrong|{receipt}|200|0||"),
    ] {
        socket.send_to(line.as_bytes(), &server.url["http://".len()..]).unwrap();
    }
    eventually("it was counted", async || {
        server.metric(r#"outcomes_total{effect="invalid"}"#).await == 5.0
    })
    .await;
    for (quantity, effect) in
        [(None, "unchanged"), (Some("4"), "settled"), (Some("0"), "unchanged")]
    {
        assert_eq!(
            report(
                &world,
                &server,
                json!({"receipt": receipt, "status": 500, "quantity": quantity})
            )
            .await,
            effect
        );
    }
    assert_eq!(world.billed("acme").await, 4);
    assert_eq!(server.metric(r#"outcomes_total{effect="unchanged"}"#).await, 2.0);
}

#[tokio::test]
async fn the_api_can_still_settle_what_has_ended_with_its_response() {
    let (world, server) = start(&catalog(DAILY)).await;
    let decision = server.check(json!({"operation": "chat", "quantity": 10})).await;
    assert_eq!(
        table([&decision], "report_unless max_duration_ms max_response_bytes"),
        "[] 30000 1000"
    );
    assert_eq!(
        report(&world, &server, json!({"receipt": decision["receipt"], "status": 200})).await,
        "ended"
    );
    assert_eq!(world.billed("acme").await, 10);
    settle(&server, &format!("/v1/reservations/{}", text(&decision["reservation"])), 3).await;
    assert_eq!((world.billed("acme").await, server.used().await), (3, 3));
}

#[tokio::test]
async fn an_outcome_that_nobody_waits_for_outlasts_an_outage_of_postgres() {
    let world = World::new(&catalog(DAILY)).await;
    let (proxy, flag) = world.postgres_proxy();
    let server = world.enforcer(&[&flag]);
    let receipt = text(&server.check(json!({"operation": "job"})).await["receipt"]);
    proxy.cut();
    server.sees("postgres", false).await;
    let line = format!("kontingent-outcome|{}|{receipt}|200|8|-|", world.credentials.gateway);
    std::net::UdpSocket::bind("127.0.0.1:0")
        .unwrap()
        .send_to(line.as_bytes(), &server.url["http://".len()..])
        .unwrap();
    assert_eq!(
        report(&world, &server, json!({"receipt": receipt, "quantity": "8"})).await,
        "unavailable"
    );
    proxy.restore();
    eventually("it was billed", async || world.units().await == 8).await;
}

#[tokio::test]
async fn each_kind_of_rate_limit_can_take_the_settled_amount() {
    for kind in ["token_bucket", "fixed_window", "sliding_window", "sliding_log"] {
        let limit =
            format!("{{type: {kind}, max: 100, window: 1h, counts: quantity, per: resource");
        let (world, server) =
            start(&catalog(&format!("a: {limit}, settles: true}}, b: {limit}, mode: soft}}")))
                .await;
        let ask = |quantity| json!({"quantity": quantity, "resource": "r"});
        let left = async || {
            table(
                list(&server.check(json!({"resource": "r", "dry_run": true})).await["limits"]),
                "remaining",
            )
        };
        let [first, second] = [server.reserve(ask(60)).await, server.reserve(ask(30)).await];
        for _ in 0..2 {
            settle(&server, &first, 10).await;
        }
        assert_eq!(left().await, "60\n10", "{kind}");
        cancel(&server, &second).await;
        assert_eq!(left().await, "90\n10", "{kind}");

        settle(&server, &server.reserve(ask(1)).await, 140).await;
        assert_eq!(server.code(ask(1)).await, "rate_limited", "{kind}");
        world.at_ms(7_200_000).await;
        let late = server.reserve(json!({"quantity": 50, "resource": "r", "reserve": "1d"})).await;
        world.at_ms(14_400_000).await;
        cancel(&server, &late).await;
        assert_eq!(left().await, "100\n100", "{kind}");
    }
}

#[tokio::test]
async fn a_bucket_goes_into_debt_and_a_leaky_one_shortens_its_queue() {
    let limits = "tokens: {type: token_bucket, max: 10, window: 1s, counts: quantity, settles: true, operations: [job]}, \
        queue: {type: leaky_bucket, max: 10, window: 1s, max_delay: 1m, counts: quantity, settles: true, operations: [chat]}";
    let (_world, server) = start(&catalog(limits)).await;
    settle(&server, &server.reserve(json!({})).await, 50).await;
    assert_eq!(server.check(json!({"operation": "job"})).await["retry_after_ms"], 4100);
    settle(&server, &server.reserve(json!({"operation": "chat", "quantity": 100})).await, 5).await;
    assert_eq!(server.check(json!({"operation": "chat"})).await["delay_ms"], 500);
    settle(&server, &server.reserve(json!({"operation": "chat"})).await, 999_999_999_999_999).await;
    assert_eq!(server.code(json!({"operation": "chat"})).await, "rate_limited");
}

#[tokio::test]
async fn a_smaller_quantity_counts_as_the_least_and_zero_is_a_quantity() {
    let (world, server) = start(&catalog(DAILY)).await;
    let reservation = server.reserve(json!({"operation": "document", "quantity": 80})).await;
    assert_eq!(settle(&server, &reservation, 3).await.body["units"], 50);
    assert_eq!(server.check(json!({"operation": "document", "dry_run": true})).await["units"], 50);
    let event = |id, operation, quantity: f64| json!({"id": id, "tenant": "acme", "operation": operation, "quantity": quantity});
    let events = json!({"events": [event("1", "document", 2.0), event("2", "search", 0.0), event("3", "search", 2.0)]});
    assert_eq!(server.post("/v1/events", events).await.body["recorded"], 3);
    let items = |quantity| json!({"tenant": "acme", "items": [{"operation": "search", "quantity": quantity}, {"operation": "export", "quantity": 0}]});
    assert_eq!(
        [
            server.post("/v1/check", items(1)).await.status,
            server.post("/v1/check", items(0)).await.status
        ],
        [200, 400]
    );
    assert_eq!(
        server.post("/v1/events", json!({"events": [event("4", "search", 2.5)]})).await.status,
        400
    );
    assert_eq!(world.billed("acme").await, 103);
}

#[tokio::test]
async fn a_field_without_a_meaning_is_refused() {
    let world = World::new(&daily(1)).await;
    let operations = [
        "bill_on: []",
        "bill_on: [ok]",
        "bill_on: [600]",
        "bill_on: [2xx], public: true",
        "end_with_response: true",
        "min_quantity: 9, max_quantity: 5",
        "max_response_bytes: 0",
    ];
    let others = [
        "plans: {p: {limits: {l: {type: quota, max: 1, period: day, settles: true}}}}",
        "guards: {g: {type: token_bucket, max: 1, window: 1s, per: ip, settles: true}}",
    ];
    let files = operations
        .iter()
        .map(|fields| format!("operations: {{a: {{{fields}}}}}"))
        .chain(others.map(String::from));
    let errors: Vec<_> = files
        .map(|file| {
            world.fail(&["apply", world.file(file)]).replace("error: catalog.yaml, line 1: ", "")
        })
        .collect();
    insta::assert_snapshot!(errors.join("\n"), @"
    operations.a.bill_on: must list 1 to 32 statuses; to bill all, leave it out
    operations.a.bill_on: `ok` is neither a status, such as 404, nor a class, such as 2xx
    operations.a.bill_on: `600` is neither a status, such as 404, nor a class, such as 2xx
    operations.a.bill_on: a public operation has no tenant to bill
    operations.a.end_with_response: there is no reservation to end; say how long to reserve for
    operations.a.min_quantity: must be a whole number from 1 to 5
    operations.a.max_response_bytes: must be a whole number from 1 to 999999999999999
    plans.p.limits.l: only a rate limit has `settles`: quotas and budgets always take the settled amount
    guards.g.settles: a guard has no tenant, and so no reservations
    ");
}

#[tokio::test]
async fn a_retry_that_redis_does_not_recognise_is_given_back_on_the_day_that_was_billed() {
    let (world, server) = start(&catalog(DAILY)).await;
    let check = json!({"operation": "page", "quantity": 7, "idempotency_key": "a"});
    world.at("2027-03-30T23:58:00Z").await;
    server.check(check.clone()).await;
    assert_eq!(world.billed("acme").await, 7);
    world.redis.cli("FLUSHALL").unwrap();
    world.at("2027-03-31T00:02:00Z").await;
    let failure = json!({"receipt": server.check(check).await["receipt"], "status": 500});
    assert_eq!(report(&world, &server, failure).await, "given_back");
    assert_eq!(world.number("select count(distinct quarter_hour) from usage").await, 1);
}
