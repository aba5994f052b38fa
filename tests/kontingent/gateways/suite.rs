//! What holds behind every gateway.

use futures_util::future::join_all;
use kontingent_servers::Gateway;
use rustix::process::Signal;
use sfv::{List, Parser};

use super::Front;
use crate::{
    proof_of_work::{WORK, solve},
    reservations::settle,
    world::*,
};

macro_rules! through_each {
    ($($test:ident: $catalog:expr,)+) => {$(
        mod $test {
            use super::*;
            through_each!(@ $test, $catalog, nginx Gateway::Nginx, caddy Gateway::Caddy, traefik Gateway::Traefik, envoy Gateway::Envoy, envoy_http Gateway::EnvoyHttp);
        }
    )+};
    (@ $test:ident, $catalog:expr, $($name:ident $gateway:expr),+) => {$(
        #[tokio::test]
        async fn $name() {
            let gateway = $gateway;
            if is_installed(gateway.program()) {
                $test(Front::start(gateway, &$catalog).await).await;
            }
        }
    )+};
}

through_each! {
    each_answer_reaches_the_client_as_itself: plan("burst: {type: token_bucket, max: 5, window: 10s}, daily: {type: quota, max: 1, period: day}"),
    the_upstream_sees_the_true_tenant_and_can_settle: daily(100),
    exactly_the_quota_passes_and_each_request_is_charged_once: daily(100),
    no_spelling_or_header_makes_a_request_cheaper: TRAPS,
    a_solved_challenge_passes_a_keyless_request_once: TRAPS.replace("guards: {", &format!("guards: {{{}, ", WORK.replace("mode", "per: ip, operations: [open], mode"))),
    a_project_reaches_the_upstream_and_spent_credit_is_a_402: crate::billing::priced("prepaid: true, charges: {all: {model: per_unit, price: '1'}}"),
}

const TRAPS: &str = r#"
operations:
  dear: {routes: ["POST /v1/exports"], cost: 50}
  open: {routes: ["GET /open/{*rest}"], public: true}
  other: {routes: ["* /{*rest}"]}
plans: {basic: }
guards: {by-address: {type: fixed_window, max: 2, window: 1h, per: ip, operations: [open]}}
tenants: {acme: {plan: basic}}
"#;

async fn each_answer_reaches_the_client_as_itself(mut front: Front) {
    let admitted = front.with_key("GET /v1/search").await;
    let fields = [admitted.header("RateLimit"), admitted.header("RateLimit-Policy")];
    assert_eq!(
        (admitted.status, fields),
        (
            200,
            [r#""daily";r=0;t=86400, "burst";r=4;t=2"#, r#""burst";q=5;w=10, "daily";q=1;w=86400"#]
        )
    );
    assert_eq!(fields.map(|field| Parser::new(field).parse::<List>().unwrap().len()), [2, 2]);
    assert_eq!(front.reached().len(), 1);

    let refusal = |reply: Reply| {
        assert_eq!(
            (reply.header("Content-Type"), &reply.body["status"]),
            ("application/problem+json", &reply.status.into()),
            "{reply:?}"
        );
        format!(
            "{} {} {} {}",
            reply.status,
            reply.outcome().1,
            reply.header("Retry-After"),
            reply.header("RateLimit")
        )
        .trim()
        .to_owned()
    };
    assert_eq!(
        refusal(front.with_key("GET /v1/search").await),
        r#"429 quota_exceeded 86400 "daily";r=0;t=86400"#
    );
    assert_eq!(
        refusal(front.send("GET /v1/search", &[("X-Api-Key", "ktg_unknown")], "").await),
        "401 invalid_key"
    );
    assert_eq!(refusal(front.with_key("GET /index.html").await), "403 unknown_operation");
    front.world.redis.cli("SHUTDOWN NOSAVE").unwrap();
    assert_eq!(refusal(front.with_key("GET /v1/search").await), "503 unavailable 1");

    front.enforcer.process.signal(Signal::KILL).unwrap();
    front.enforcer.process.wait().unwrap();
    let unanswered = front.with_key("GET /v1/search").await;
    match front.gateway.0 {
        Gateway::Traefik => assert_eq!(unanswered.status, 500),
        Gateway::Envoy => assert_eq!(unanswered.status, 503),
        _ => assert_eq!(refusal(unanswered), "503 unavailable 1"),
    }
    assert_eq!(front.reached().len(), 0);
}

async fn the_upstream_sees_the_true_tenant_and_can_settle(front: Front) {
    let headers = [
        ("X-Api-Key", &*front.world.credentials.key),
        ("Kontingent-Tenant", "forged"),
        ("Kontingent_Tenant", "forged"),
        ("Kontingent-Reservation", "forged"),
        ("Kontingent-Token", "forged"),
        ("Kontingent-Project", "forged"),
        ("Kontingent-Plan", "forged"),
        ("Connection", "close, Kontingent-Tenant, Kontingent-Reservation"),
    ];
    assert_eq!(front.send("POST /v1/jobs", &headers, "a body").await.text, "a body");
    assert_eq!(front.send("GET /v1/search", &headers, "").await.status, 200);

    let reached = front.reached();
    for seen in &reached {
        assert_eq!(seen.get_all("Kontingent-Tenant").iter().collect::<Vec<_>>(), ["acme"]);
        assert_eq!(seen.get_all("Kontingent-Plan").iter().collect::<Vec<_>>(), ["basic"]);
        assert!(
            !["forged", "ktt_", "{"].iter().any(|text| format!("{seen:?}")[1..].contains(text)),
            "{seen:?}"
        );
    }
    assert!(reached[1].get("Kontingent-Reservation").is_none_or(|none| none.is_empty()));
    settle(
        &front.enforcer,
        &format!("/v1/reservations/{}", reached[0]["Kontingent-Reservation"].to_str().unwrap()),
        12,
    )
    .await;
    assert_eq!(front.world.billed("acme").await, 13);
}

async fn exactly_the_quota_passes_and_each_request_is_charged_once(front: Front) {
    let (key, body) = ([("X-Api-Key", &*front.world.credentials.key)], "x".repeat(40_000));
    let before = front.enforcer.metric("decision_duration_seconds_count").await;
    for _ in 0..10 {
        assert_eq!(front.send("GET /v1/search", &key, &body).await.text, body);
    }
    let replies = join_all((0..290).map(|_| front.send("GET /v1/search", &key, ""))).await;
    let count = |status| replies.iter().filter(|reply| reply.status == status).count();
    assert_eq!((count(200), count(429), front.reached().len()), (90, 200, 100));
    assert_eq!(
        (
            front.world.billed("acme").await,
            front.enforcer.metric("decision_duration_seconds_count").await - before
        ),
        (100, 300.0)
    );
}

async fn no_spelling_or_header_makes_a_request_cheaper(front: Front) {
    let key = &*front.world.credentials.key;
    let paths = "/v1/exports /v1/exports/ //v1//exports /V1/Exports /v1/%65xports /v1%2Fexports /v1/exports;a=b /v1/exports?x=/open/ \
        /x/../v1/exports /x/%2e%2e/v1/exports /x/..;/v1/exports /open/..%2Fv1/exports /v1\\exports /v1/./exports";
    let mut admitted = 0;
    for path in paths.split_whitespace() {
        let status = front.with_key(&format!("POST {path}")).await.status;
        assert!(status == 200 || status == 400, "{path}: {status}");
        admitted += i64::from(status == 200);
    }
    let claims = [
        ("X-Forwarded-Uri", "/open/x"),
        ("X-Forwarded-Method", "GET"),
        ("X-Original-URI", "/open/x"),
        ("Connection", "close, X-Forwarded-Uri, X-Forwarded-Method"),
    ];
    assert_eq!(
        front
            .send("POST /v1/exports", &[&[("X-Api-Key", key)], &claims[..]].concat(), "")
            .await
            .status,
        200
    );
    assert!(admitted >= 7, "{admitted}");
    assert_eq!(
        (front.world.billed("acme").await, front.reached().len() as i64),
        (50 * (admitted + 1), admitted + 1)
    );

    // Some builds of nginx ask about the first of two keys, which is then the one that pays.
    let twice = front.send("GET /x", &[("X-Api-Key", "ktg_unknown"), ("X-Api-Key", key)], "").await;
    assert_eq!(twice.outcome(), (401, "invalid_key"));
    assert_eq!(front.send("POST /v1/exports", &claims, "").await.status, 401);
    assert!(
        !front.with_key("GET /x").await.headers.contains_key("RateLimit"),
        "its plan has no limit"
    );
    assert!(
        front.is(Gateway::Nginx)
            || front.send("GET /x", &[("X-Api-Key", key), ("X-Api-Key", key)], "").await.status
                == 401
    );

    let mut statuses = Vec::new();
    for address in ["203.0.113.1", "203.0.113.2", "203.0.113.3"] {
        statuses.push(front.send("GET /open/x", &[("X-Forwarded-For", address)], "").await.status);
    }
    assert_eq!(statuses, [200, 200, 429]);
}

async fn a_project_reaches_the_upstream_and_spent_credit_is_a_402(front: Front) {
    let control = front.world.serve(&["--roles=control"]);
    control.must("POST tenants/acme/credits", serde_json::json!({"amount": "1"})).await;
    control.must("POST tenants/acme/projects", serde_json::json!({"name": "red"})).await;
    let key = front.world.change(&["keys", "create", "acme", "--project=red"]).await;
    let headers = [("X-Api-Key", &*key), ("Kontingent-Project", "forged")];
    assert_eq!(front.send("GET /v1/search", &headers, "").await.status, 200);
    assert_eq!(
        front.send("GET /v1/search", &headers, "").await.outcome(),
        (402, "insufficient_credit")
    );
    assert_eq!(
        front.reached()[0].get_all("Kontingent-Project").iter().collect::<Vec<_>>(),
        ["red"]
    );
}

async fn a_solved_challenge_passes_a_keyless_request_once(front: Front) {
    let proof = solve(&front.send("GET /open/x", &[], "").await.body);
    let headers = [("Kontingent-Proof", &*proof)];
    assert_eq!(front.send("GET /open/x", &headers, "").await.status, 200);
    let again = front.send("GET /open/x", &headers, "").await;
    assert!(again.status == 429 && again.body["challenge"].is_object(), "{again:?}");
    assert_eq!(
        front
            .reached()
            .iter()
            .map(|seen| seen.contains_key("Kontingent-Proof"))
            .collect::<Vec<_>>(),
        [false]
    );
}
