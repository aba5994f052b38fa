//! Members, their sessions, and tokens.

use serde_json::{Value, json};

use crate::world::*;

const OWNER: &str = "owner@example.com";

async fn sign_in(server: &Server, from: &str, mut fields: Value) -> Reply {
    fields["email"] = OWNER.into();
    fields.as_object_mut().unwrap().entry("password").or_insert(PASSWORD.into());
    send(server.to_api("POST sessions").header("X-Forwarded-For", from).json(&fields)).await
}

/// What an authenticator shows this many seconds after `START`.
fn code(secret: &Value, seconds: u64) -> String {
    let secret = totp_rs::Secret::try_from_base32(text(secret)).unwrap();
    let start = START.parse::<kontingent_domain::Time>().unwrap().0 as u64 / 1000;
    totp_rs::Builder::new()
        .with_secret(secret)
        .build()
        .unwrap()
        .generate(start + seconds)
        .to_string()
}

#[tokio::test]
async fn the_first_admin_and_the_way_back_in_come_from_the_command_line() {
    let (world, server) = start(&plan("")).await;
    let accept = async |invitation: &str, password: &str| {
        send(
            server
                .to_api("POST invitations/accept")
                .json(&json!({"invitation": invitation, "password": password})),
        )
        .await
        .status
    };
    let invitation = world.run(&["members", "invite", "Owner@Example.com", "--role=admin"]);
    assert_eq!(
        [
            accept(&invitation, "short").await,
            accept(&invitation, PASSWORD).await,
            accept(&invitation, PASSWORD).await
        ],
        [400, 200, 401]
    );
    assert_eq!(
        world.number("select count(*) from members where password_hash like '$argon2id$%'").await,
        1
    );
    let session = server.session(OWNER).await;
    assert_eq!(server.api_as(&session, "GET me", Value::Null).await.body["role"], "admin");
    assert_eq!(
        server.api(&format!("DELETE members/{OWNER}"), Value::Null).await.outcome(),
        (409, "conflict")
    );

    let (late, invitation) = (
        world.run(&["members", "invite", "late@example.com", "--role=viewer"]),
        world.run(&["members", "reset", OWNER]),
    );
    assert_eq!(server.api_as(&session, "GET me", Value::Null).await.status, 401);
    assert_eq!(accept(&invitation, "another long password").await, 200);
    world.at("2027-01-11T00:00:00Z").await;
    assert_eq!(accept(&late, PASSWORD).await, 401);
}

#[tokio::test]
async fn access_ends_at_once() {
    let (world, server) = start(&plan("")).await;
    let reads = async |token: &str| server.api_as(token, "GET tenants", Value::Null).await.status;
    server.member(OWNER, "provisioner").await;
    let [first, second, third] =
        [server.session(OWNER).await, server.session(OWNER).await, server.session(OWNER).await];
    server.api_as(&first, "DELETE sessions/current", Value::Null).await;
    assert_eq!([reads(&first).await, reads(&second).await], [401, 200]);
    let change = json!({"password": PASSWORD, "new_password": "another long password"});
    assert_eq!(server.api_as(&third, "POST me/password", change).await.status, 204);
    assert_eq!([reads(&second).await, reads(&third).await], [401, 200]);
    server.must(&format!("PATCH members/{OWNER}"), json!({"role": "viewer"})).await;
    assert_eq!(server.api_as(&third, "POST tenants", json!({"name": "new"})).await.status, 403);
    server.must(&format!("DELETE members/{OWNER}"), Value::Null).await;
    assert_eq!(reads(&third).await, 401);

    let checks = async |token: &str| {
        send(server.forward("GET /v1/search").header("X-Api-Key", &world.credentials.key).headers(
            [("Kontingent-Token".parse().unwrap(), token.parse().unwrap())].into_iter().collect(),
        ))
        .await
        .status
    };
    let brief = async |role| {
        world
            .change(&["tokens", "create", "--role", role, "--expires-at=2027-01-04T01:00:00Z"])
            .await
    };
    let (viewer, gateway) = (brief("viewer").await, brief("gateway").await);
    let revoked = world.change(&["tokens", "create", "--role=gateway", "--name=old"]).await;
    server.must("DELETE tokens/old", Value::Null).await;
    assert_eq!(
        [reads(&viewer).await, checks(&gateway).await, checks(&revoked).await],
        [200, 200, 401]
    );
    world.at_ms(3_600_000).await;
    assert_eq!([reads(&viewer).await, checks(&gateway).await], [401, 401]);
}

#[tokio::test]
async fn only_a_change_to_a_member_is_audited() {
    let (_world, server) = start(&plan("")).await;
    server.must("POST members", json!({"email": OWNER, "role": "viewer"})).await;
    for (change, entries) in
        [(json!({}), 1), (json!({"role": "viewer"}), 1), (json!({"name": "Ada"}), 2)]
    {
        server.must(&format!("PATCH members/{OWNER}"), change).await;
        assert_eq!(server.items("audit?kind=member").await.len(), entries);
    }
}

#[tokio::test]
async fn guessing_slows_the_guesser_and_does_not_lock_the_owner_out() {
    let world = World::new(&plan("")).await;
    let server = world.serve(&["--control-trusted-proxies=1"]);
    server.member(OWNER, "admin").await;
    let device = sign_in(&server, "198.51.100.1", json!({})).await.body["device"].take();
    let guess = async |from: &str| sign_in(&server, from, json!({"password": "a guess"})).await;
    for _ in 0..5 {
        assert_eq!(guess("203.0.113.9").await.outcome(), (401, "invalid_credentials"));
    }
    let slowed = sign_in(&server, "203.0.113.9", json!({})).await;
    assert_eq!((slowed.status, slowed.header("Retry-After")), (429, "1"));
    assert_eq!(sign_in(&server, "198.51.100.2", json!({})).await.status, 201);

    // Many addresses together use up the account's share, which a known device does not need.
    for address in 100..200 {
        guess(&format!("203.0.113.{address}")).await;
    }
    assert_eq!(guess("203.0.113.250").await.status, 429);
    assert_eq!(sign_in(&server, "203.0.113.9", json!({"device": device})).await.status, 201);
    assert_eq!(sign_in(&server, "203.0.113.9", json!({"device": "made-up"})).await.status, 429);
}

#[tokio::test]
async fn codes_work_once_and_outlast_a_change_of_the_secret() {
    let (world, server) = start(&plan("")).await;
    server.member(OWNER, "admin").await;
    let session = server.session(OWNER).await;
    let secret = server.api_as(&session, "POST me/totp", json!({"password": PASSWORD})).await.body
        ["secret"]
        .take();
    let confirm =
        async |code| server.api_as(&session, "POST me/totp/confirm", json!({"code": code})).await;
    assert_eq!(confirm(code(&secret, 600)).await.status, 400);
    let recovery = confirm(code(&secret, 0)).await.body["recovery_codes"].take();

    let with = async |server: &Server, code: String| {
        sign_in(server, "", json!({"code": code})).await.status
    };
    assert_eq!(sign_in(&server, "", json!({})).await.outcome(), (401, "second_factor_required"));
    assert_eq!(
        [with(&server, code(&secret, 0)).await, with(&server, code(&secret, 30)).await],
        [401, 201]
    );
    assert_eq!(
        [
            with(&server, text(&recovery[0]).to_uppercase()).await,
            with(&server, text(&recovery[0])).await
        ],
        [201, 401]
    );

    let (new, previous) = (
        format!("--secret={}", "n".repeat(32)),
        "--previous-secret=a secret of at least thirty-two characters",
    );
    assert!(world.fail(&["secrets", "rotate", &new]).contains("PREVIOUS_SECRET"));
    assert_eq!(world.run(&["secrets", "rotate", &new, previous]), "Secrets encrypted anew: 1.");
    let renewed = world.serve(&[&new, "--test-clock=2027-01-04T00:01:00Z"]);
    assert_eq!(with(&renewed, code(&secret, 60)).await, 201);

    let webhook = server
        .must("POST webhooks", json!({"url": "https://hooks.example/", "enabled": false}))
        .await;
    let audit = server.api("GET audit", Value::Null).await.text;
    for secret in [
        text(&secret),
        text(&recovery[1]),
        text(&webhook["secret"]),
        PASSWORD.into(),
        "argon2".into(),
        "kti_".into(),
        "ktt_".into(),
        "ktg_".into(),
    ] {
        assert!(!audit.contains(&secret), "{secret}");
    }
}
