//! The Python and TypeScript clients, installed as packages, in real FastAPI, Express and Hono apps. The
//! three apps do the same, and are beside their packages in `clients/`.

use std::{path::Path, process::Command, time::Instant};

use kontingent_servers::{Launch, Process, free_port};
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::world::*;

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/clients");
const WEBHOOK_SECRET: &str = "whsec_c2VjcmV0IG9mIGEgdGVzdCB3ZWJob29r";

const CATALOG: &str = "
operations:
  page: {routes: ['GET /page/{status}'], bill_on: [2xx, 404]}
  job: {routes: ['GET /job', 'HEAD /job'], reserve: 1h}
  other: {routes: ['GET /background', 'GET /socket'], max_duration: 500ms}
  slow: {routes: ['GET /slow'], max_duration: 100ms, bill_on: [2xx]}
  model:
  brief: {max_duration: 2s}
  short: {max_response_bytes: 12}
  output: {requests: 0}
plans:
  basic: {limits: {daily: {type: quota, max: 100000, period: day}}}
  shaped: {limits: {even: {type: leaky_bucket, max: 2, window: 1s, max_delay: 700ms}}}
  worked: {limits: {work: {type: fixed_window, max: 0, window: 1h, mode: challenge, proof_of_work: {difficulty: 99}}}}
tenants: {acme: {plan: basic}, shaped: {plan: shaped}, worked: {plan: worked}}";

#[derive(Clone, Copy)]
enum Framework {
    FastApi,
    Express,
    Hono,
}

struct App {
    process: Process,
    url: String,
}

fn shell(script: &str, directory: &Path) {
    let output = Command::new("sh")
        .args(["-ec", script])
        .env("CLIENTS", CLIENTS)
        .current_dir(directory)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

impl Framework {
    /// Its dependencies are those that `./run test` has installed.
    fn install(self, directory: &Path) {
        let script = match self {
            Self::FastApi => {
                r#""$(dirname "$(command -v uvicorn)")/pip" install --no-deps --no-build-isolation --target . "$CLIENTS/python"
                cp "$CLIENTS/python/tests/app.py" ."#
            }
            Self::Express | Self::Hono => {
                r#"from=$CLIENTS/typescript
                mkdir source node_modules
                cp -r "$from/src" "$from"/*.json source
                ln -s "$from"/node_modules/* "$from/node_modules/.bin" node_modules
                npm pack ./source
                tar xf kontingent-*.tgz
                mv package node_modules/kontingent
                cp "$from"/tests/* .
                echo '{"type": "module"}' > package.json"#
            }
        };
        shell(script, directory);
    }

    fn start(self, world: &World, enforcer: &str, on_unavailable: &str) -> App {
        let port = free_port().to_string();
        let (program, args) = match self {
            Self::FastApi => ("uvicorn", vec!["app:app", "--port", &port]),
            Self::Express => ("node", vec!["express.js"]),
            Self::Hono => ("node", vec!["hono.js"]),
        };
        let environment = [
            ("KONTINGENT_URL", enforcer),
            ("KONTINGENT_TOKEN", &world.credentials.backend),
            ("ON_UNAVAILABLE", on_unavailable),
            ("WEBHOOK_SECRET", WEBHOOK_SECRET),
            ("PORT", &port),
        ];
        let launch = Launch::new(program, &world.scratch.join(format!("app{port}.log"))).args(args);
        let launch = launch.envs(environment.map(|(name, value)| (name.into(), value.into())));
        App {
            process: launch.spawn_until("running").unwrap(),
            url: format!("http://127.0.0.1:{port}"),
        }
    }
}

impl App {
    fn get(&self, path: &str, key: &str) -> RequestBuilder {
        // uvicorn closes a connection after a 500.
        request(Method::GET, &format!("{}{path}", self.url))
            .header("X-Api-Key", key)
            .header("Connection", "close")
    }
}

/// Waits until just this much is billed, and nothing more is held.
async fn assert_billed(world: &World, server: &Server, units: i64) {
    let what = format!("{units} units were billed");
    eventually(&what, async || server.used().await == units && world.billed("acme").await == units)
        .await;
}

async fn checks_and_bills_by_status(app: &App, world: &World, server: &Server) {
    let key = &world.credentials.key;
    let admitted = send(app.get("/page/200?q=1", key)).await;
    assert_eq!(
        (&*admitted.text, admitted.header("RateLimit")),
        ("acme", r#""daily";r=99999;t=86400"#)
    );
    for status in [304, 404, 500] {
        assert_eq!(send(app.get(&format!("/page/{status}"), key)).await.status, status);
    }
    let job = send(app.get("/job", key).header("Kontingent-Quantity", "1")).await;
    assert_eq!((&*job.text, job.header("Kontingent-Quantity")), ("done", ""));
    assert_eq!(send(app.get("/slow", key)).await.outcome(), (504, "max_duration_exceeded"));
    assert_eq!(send(app.get("/direct", "")).await.body, json!([3, 0, 1, 1]));
    let head = request(Method::HEAD, &format!("{}/job", app.url)).header("X-Api-Key", key);
    assert_eq!(send(head).await.header("Kontingent-Quantity"), "");
    assert_billed(world, server, 2 + 2 * 77 + 9).await;

    for path in ["/page/200", "/chat?model=model&words=1"] {
        assert_eq!(send(app.get(path, "ktg_unknown")).await.outcome(), (401, "invalid_key"));
    }
    let shaped = world.new_key("shaped").await;
    send(app.get("/page/200", &shaped)).await;
    let began = Instant::now();
    assert_eq!(send(app.get("/page/200", &shaped)).await.status, 200);
    assert!(began.elapsed().as_millis() >= 490, "the delay was not waited out");
    let refused = send(app.get("/page/200", &shaped)).await;
    assert_eq!(
        (refused.outcome(), refused.header("Retry-After"), refused.header("Content-Type")),
        ((429, "rate_limited"), "1", "application/problem+json")
    );
    let worked = world.new_key("worked").await;
    let proof = crate::proof_of_work::solve(&send(app.get("/page/200", &worked)).await.body);
    assert_eq!(
        send(app.get("/page/200", &worked).header("Kontingent-Proof", proof)).await.status,
        200
    );
}

/// Each call of the model is one unit, and so is each word.
async fn meters_streams_however_they_end(app: &App, world: &World, server: &Server) {
    let (key, before) = (&world.credentials.key, server.used().await);
    assert_eq!(send(app.get("/chat?model=model&words=3", key)).await.text, "word word word ");
    // Its handler adds a negative quantity.
    assert_eq!(send(app.get("/chat?model=model&words=0", key)).await.status, 500);
    // The first of these hangs after two words.
    for (query, expected) in
        [("model=brief&words=-2", "word word "), ("model=short&words=900", "word word wo")]
    {
        let (mut response, mut read) =
            (app.get(&format!("/chat?{query}"), key).send().await.unwrap(), Vec::new());
        while let Ok(piece) = response.chunk().await {
            read.extend(piece.expect("it was not cut off"));
        }
        assert_eq!(String::from_utf8(read).unwrap(), expected);
    }
    let mut abandoned = app.get("/chat?model=model&words=100000", key).send().await.unwrap();
    abandoned.chunk().await.unwrap();
    drop(abandoned);
    eventually("all were settled", async || {
        world.number("select count(*) from reservations where is_final").await == 9
    })
    .await;
    let served = send(app.get("/served", "")).await.body.as_i64().unwrap();
    assert!(served >= 9, "{served}");
    assert_eq!(world.billed("acme").await, before + 4 + served);
}

async fn lets_background_tasks_and_websockets_through(app: &App, world: &World, server: &Server) {
    let (key, before) = (&world.credentials.key, server.used().await);
    assert_eq!(send(app.get("/background", key)).await.status, 200);
    eventually("the task finished", async || app.process.log().contains("task has finished")).await;
    for (key, status) in [(&**key, 101), ("ktg_unknown", 403)] {
        let handshake = request(Method::GET, &format!("{}/socket", app.url))
            .header("X-Api-Key", key)
            .header("Connection", "Upgrade")
            .header("Upgrade", "websocket")
            .header("Sec-WebSocket-Version", "13")
            .header("Sec-WebSocket-Key", "MDEyMzQ1Njc4OWFiY2RlZg==");
        assert_eq!(handshake.send().await.unwrap().status(), status);
    }
    assert_billed(world, server, before + 2).await;
}

async fn verifies_webhooks(app: &App) {
    let (body, now) =
        (r#"{"type": "credit.low"}"#, kontingent_store::Clock::new(None).now().0 / 1000);
    let signature = standardwebhooks::Webhook::new(WEBHOOK_SECRET)
        .unwrap()
        .sign("1", now, body.as_bytes())
        .unwrap();
    let deliver = async |body: String| {
        let delivery = request(Method::POST, &format!("{}/webhook", app.url))
            .header("webhook-id", "1")
            .header("Connection", "close");
        send(
            delivery
                .header("webhook-timestamp", now)
                .header("webhook-signature", &signature)
                .body(body),
        )
        .await
    };
    assert_eq!(
        (deliver(body.into()).await.text, deliver(body.replace("low", "spent")).await.status),
        ("credit.low".into(), 500)
    );
}

async fn works_in(framework: Framework) {
    if !is_installed("uvicorn") || !is_installed("node") {
        return;
    }
    let (world, server) = start(CATALOG).await;
    framework.install(&world.scratch);
    let app = framework.start(&world, &server.url, "deny");
    checks_and_bills_by_status(&app, &world, &server).await;
    meters_streams_however_they_end(&app, &world, &server).await;
    verifies_webhooks(&app).await;
    if matches!(framework, Framework::FastApi) {
        lets_background_tasks_and_websockets_through(&app, &world, &server).await;
    }

    let lenient = framework.start(&world, &server.url, "allow");
    server.kill();
    assert_eq!(send(app.get("/page/200", "any")).await.outcome(), (503, "unavailable"));
    assert_eq!(send(lenient.get("/page/200", "any")).await.status, 200);
}

#[tokio::test]
async fn fastapi() {
    works_in(Framework::FastApi).await;
}

#[tokio::test]
async fn express() {
    works_in(Framework::Express).await;
}

#[tokio::test]
async fn hono() {
    works_in(Framework::Hono).await;
}
