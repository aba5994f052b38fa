//! JWTs in place of keys, and the issuers' key sets.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use aws_lc_rs::{
    encoding::AsDer,
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use serde_json::{Value, json};

use crate::world::*;

/// `START`, in seconds.
const NOW: i64 = 1_799_020_800;

struct Key {
    id: &'static str,
    private: EncodingKey,
    pem: String,
}

impl Key {
    fn new(id: &'static str) -> Self {
        let der =
            EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &SystemRandom::new())
                .unwrap();
        let pair =
            EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, der.as_ref()).unwrap();
        let public = STANDARD.encode(pair.public_key().as_der().unwrap().as_ref());
        let pem = format!("-----BEGIN PUBLIC KEY-----\n{public}\n-----END PUBLIC KEY-----\n");
        Self { id, private: EncodingKey::from_ec_der(der.as_ref()), pem }
    }

    fn jwk(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.private, Algorithm::ES256).unwrap());
        jwk["kid"] = self.id.into();
        jwk
    }

    fn sign(&self, changes: Value) -> String {
        let header = Header { kid: Some(self.id.into()), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, &claims(changes), &self.private).unwrap()
    }
}

fn claims(changes: Value) -> Value {
    let mut claims = json!({"iss": "https://id.example.com", "aud": "api", "org": "acme", "sub": "carol", "exp": NOW + 3600});
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    claims
}

fn catalog(keys: &str) -> String {
    let issuer = format!(
        "issuer: 'https://id.example.com', audience: api, algorithms: [ES256], tenant_claim: org, {keys}"
    );
    format!(
        "{}issuers: {{sso: {{{issuer}}}}}",
        plan("each: {type: quota, max: 50, period: day, per: user}")
    )
}

/// A JWKS server on loopback.
#[derive(Default)]
struct Published {
    document: Mutex<Value>,
    fetches: AtomicUsize,
}

async fn publish(document: Value) -> (Arc<Published>, String) {
    let published = Arc::new(Published { document: document.into(), fetches: 0.into() });
    let state = published.clone();
    let answer = move || async move {
        state.fetches.fetch_add(1, SeqCst);
        state.document.lock().unwrap().to_string()
    };
    let url = listen(axum::Router::new().route("/jwks", axum::routing::get(answer))).await;
    (published, format!("jwks_url: '{url}/jwks'"))
}

#[tokio::test]
async fn a_jwt_stands_for_its_tenant_and_user_only_if_all_of_it_holds() {
    let key = Key::new("one");
    let (world, server) = start(&catalog(&format!("public_key: {}", json!(key.pem)))).await;
    let good = key.sign(json!({}));
    assert_eq!(server.check(json!({"jwt": good})).await["tenant"], "acme");
    assert_eq!(
        send(server.forward("GET /v1/search").bearer_auth(&good)).await.header("Kontingent-Tenant"),
        "acme"
    );
    assert_eq!(server.quota(&good).await["limits"][0]["used"], 2);

    let with_public_key_as_secret = EncodingKey::from_secret(key.pem.as_bytes()).unwrap();
    for (wrong, jwt) in [
        ("issuer", key.sign(json!({"iss": "https://other.example.com"}))),
        ("audience", key.sign(json!({"aud": "other"}))),
        ("no audience", key.sign(json!({"aud": null}))),
        ("no expiry", key.sign(json!({"exp": null}))),
        ("expired", key.sign(json!({"exp": NOW}))),
        ("not yet valid", key.sign(json!({"nbf": NOW + 61}))),
        ("tenant", key.sign(json!({"org": "nobody"}))),
        ("no tenant", key.sign(json!({"org": null}))),
        ("signature", Key::new("one").sign(json!({}))),
        (
            "algorithm",
            jsonwebtoken::encode(
                &Header::new(Algorithm::HS256),
                &claims(json!({})),
                &with_public_key_as_secret,
            )
            .unwrap(),
        ),
        ("no algorithm", format!("eyJhbGciOiJub25lIn0.{}.", good.split('.').nth(1).unwrap())),
        ("shape", "ey.x.y".into()),
    ] {
        assert_eq!(server.code(json!({"jwt": jwt})).await, "invalid_key", "{wrong}");
    }
    world.at_ms(3_600_000).await;
    assert_eq!(server.code(json!({"jwt": good})).await, "invalid_key");
    world.posted().await;
    assert_eq!(
        world.json(&["usage", "acme", "--group-by=user"])["lines"],
        json!([{"user": "carol", "requests": 2, "quantity": 2, "units": 2}])
    );
}

#[tokio::test]
async fn keys_follow_a_rotation() {
    let (old, new) = (Key::new("old"), Key::new("new"));
    let (published, setting) = publish(json!({"keys": [{"kty": "future"}, old.jwk()]})).await;
    let (world, server) = start(&catalog(&setting)).await;
    let (by_old, by_new) =
        (json!({"jwt": old.sign(json!({}))}), json!({"jwt": new.sign(json!({}))}));
    assert_eq!(server.admits(20, by_old.clone()).await, 20);
    assert_eq!(published.fetches.load(SeqCst), 1);

    *published.document.lock().unwrap() = json!({"keys": [old.jwk(), new.jwk()]});
    assert_eq!(server.code(by_new.clone()).await, "ok");
    *published.document.lock().unwrap() = json!({"keys": [new.jwk()]});
    world.at_ms(300_000).await;
    let mut dry_run = by_old;
    dry_run["dry_run"] = true.into();
    eventually("the old key was dropped", async || {
        server.code(dry_run.clone()).await == "invalid_key"
    })
    .await;
    assert_eq!(server.code(by_new).await, "ok");
}

#[tokio::test]
async fn a_flood_of_unknown_key_ids_is_no_flood_of_fetches() {
    let (published, setting) = publish(json!({"keys": [Key::new("real").jwk()]})).await;
    let (_world, server) = start(&catalog(&setting)).await;
    let (mut forger, began) = (Key::new(""), std::time::Instant::now());
    for index in 0..200 {
        forger.id = index.to_string().leak();
        assert_eq!(server.code(json!({"jwt": forger.sign(json!({}))})).await, "invalid_key");
    }
    assert!(published.fetches.load(SeqCst) as u64 <= 4 + began.elapsed().as_secs() / 5);
}

#[tokio::test]
async fn without_any_keys_a_jwt_is_not_called_invalid() {
    let (_published, setting) = publish(json!("not a key set")).await;
    let (_world, server) = start(&catalog(&setting)).await;
    let jwt = Key::new("one").sign(json!({}));
    assert_eq!(server.code(json!({"jwt": jwt})).await, "unavailable");
    let reading = server.request(reqwest::Method::GET, "/v1/quota").bearer_auth(jwt);
    assert_eq!(send(reading).await.outcome(), (503, "unavailable"));
}

#[tokio::test]
async fn a_claim_can_name_a_project() {
    let key = Key::new("one");
    let (_world, server) =
        start(&catalog(&format!("project_claim: team, public_key: {}", json!(key.pem)))).await;
    server.must("POST tenants/acme/projects", json!({"name": "red"})).await;
    for (team, expected) in [
        (json!("red"), "ok red"),
        (Value::Null, "ok null"),
        (json!("blue"), "unknown_project null"),
    ] {
        let decision = server.check(json!({"jwt": key.sign(json!({"team": team}))})).await;
        assert_eq!(table([&decision], "code project"), expected);
    }
}

/// The claims are laid out as each provider's documentation shows them.
#[tokio::test]
async fn the_tokens_of_auth0_cognito_keycloak_and_clerk_name_their_tenant() {
    let key = Key::new("one");
    let issuer = |name: &str, fields: &str| {
        format!(
            "\n  {name}: {{issuer: {name}, audience: api, algorithms: [ES256], public_key: {}, {fields}}}",
            json!(key.pem)
        )
    };
    let issuers = [
        issuer("auth0", "tenant_claim: org_name"),
        issuer("namespaced", "tenant_claim: 'https://example.com/app.tenant'"),
        issuer("cognito", "tenant_claim: 'cognito:groups', audience_claim: client_id"),
        issuer("keycloak", "tenant_claim: organization"),
        issuer("clerk", "tenant_claim: o.slg, audience_claim: azp"),
    ];
    let (_world, server) = start(&format!("{}issuers:{}", plan(""), issuers.concat())).await;
    for claims in [
        json!({"iss": "auth0", "aud": ["api", "https://example.com/userinfo"], "org_id": "org_9y", "org_name": "acme"}),
        json!({"iss": "namespaced", "https://example.com/app": {"tenant": "acme", "role": "admin"}}),
        json!({"iss": "cognito", "aud": null, "client_id": "api", "token_use": "access", "cognito:groups": ["acme"]}),
        json!({"iss": "keycloak", "aud": ["account", "api"], "organization": {"acme": {"id": "42c3e46f"}}}),
        json!({"iss": "keycloak", "organization": ["acme"]}),
        json!({"iss": "clerk", "aud": null, "azp": "api", "v": 2, "o": {"id": "org_2x", "rol": "admin", "slg": "acme"}}),
    ] {
        let mut claims = claims;
        claims["org"] = Value::Null;
        assert_eq!(
            table([&server.check(json!({"jwt": key.sign(claims.clone())})).await], "code tenant"),
            "ok acme",
            "{claims}"
        );
    }
    let other_client = json!({"iss": "cognito", "client_id": "other", "cognito:groups": ["acme"]});
    assert_eq!(server.code(json!({"jwt": key.sign(other_client)})).await, "invalid_key");
}

#[tokio::test]
async fn the_console_and_the_debug_log_say_what_is_wrong_with_a_jwt() {
    let key = Key::new("one");
    let world = World::new(&catalog(&format!("public_key: {}", json!(key.pem)))).await;
    let server = world.serve(&["--log-level=debug"]);
    let mut tab = crate::pages::visitor::Tab::admin(&server).await;
    for (jwt, reason) in [
        (
            key.sign(json!({"aud": null})),
            "has no claim `aud`; name another in the issuer's `audience_claim`",
        ),
        (
            key.sign(json!({"aud": "web"})),
            "has `web` in `aud`, and the issuer's `audience` is `api`",
        ),
        (key.sign(json!({"iss": "https://id.example.com/"})), "is from `https://id.example.com/`"),
        (key.sign(json!({"org": ["acme", "globex"]})), "must have one name in `org`"),
        (key.sign(json!({"org": null})), "has no claim `org`"),
        (key.sign(json!({"org": "nobody"})), "tenant `nobody`"),
        (key.sign(json!({"exp": NOW})), "expired at 2027-01-04T00:00:00Z"),
        (Key::new("one").sign(json!({})), "has a signature that is not its issuer's"),
    ] {
        assert_eq!(server.code(json!({"jwt": jwt})).await, "invalid_key");
        eventually(reason, async || server.process.log().contains(reason)).await;
        tab.go("/why")
            .await
            .press("Explain", &format!("key={jwt}&request=search"))
            .await
            .shows(reason);
        assert!(!tab.html.contains(&jwt) && !server.process.log().contains(&jwt));
    }
    let good = format!("key={}&request=search", key.sign(json!({})));
    tab.go("/why").await.press("Explain", &good).await.shows("200 ok").shows("acme");
}
