//! What is billed behind each real gateway, by the tally of an API that fails in every way.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use kontingent_servers::Gateway;
use reqwest::Method;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use super::Front;
use crate::world::*;

const CATALOG: &str = "
operations:
  page: {routes: ['GET /page/{*how}'], bill_on: [2xx, 404]}
  job: {routes: ['GET /job/{*how}'], bill_on: [2xx, 404], reserve: 1h, end_with_response: true}
  any: {routes: ['GET /any/{*how}']}
  input: {requests: 0}
  output: {requests: 0, cost: 5}
plans:
  basic:
    limits:
      daily: {type: quota, max: 1000000, period: day}
      running: {type: concurrency, max: 1000, operations: [job]}
tenants: {acme: {plan: basic}}";

/// How the API answers, with what it says that it has served: the units for a job, and whether a page is billed.
const ANSWERS: [(&str, &str, i64, bool); 13] = [
    ("ok", "200 OK", 1, true),
    ("same", "304 Not Modified", 0, false),
    ("missing", "404 Not Found", 1, true),
    ("broken", "500 Oops\r\nKontingent-Quantity: 9", 0, false),
    ("sized", "200 OK\r\nKontingent-Quantity: 777", 777, true),
    ("empty", "200 OK\r\nKontingent-Quantity: 0", 0, true),
    ("items", "200 OK\r\nKontingent-Items: input=1200,\toutput=85.0", 1625, true),
    ("junk", "200 OK\r\nKontingent-Quantity: 12|\"many\"", 1, true),
    ("huge", "200 OK\r\nKontingent-Quantity: 99999999999999999999", 1, true),
    ("dies", "", 0, false),
    // The client hangs up on these three.
    ("hangs", "", 1, true),
    ("streams", "200 OK\r\nX-Accel-Buffering: no\r\nKontingent-Quantity: 40", 40, true),
    ("silent", "200 OK\r\nX-Accel-Buffering: no\r\nContent-Type: text/event-stream", 1, true),
];

/// The units that the API has served, and how many requests it has seen.
type Tally = Arc<Mutex<(i64, usize)>>;

async fn answer(stream: TcpStream, tally: Tally) {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await.unwrap() > 2 {}
    let Some([_, operation, how, ..]) =
        head.split([' ', '/']).skip(1).collect::<Vec<_>>().first_chunk::<3>().copied()
    else {
        return;
    };
    assert!(!head.replace("rcp1_x", "").contains("rcp1_"), "{head}");
    let (_, status, units, is_billed) = *ANSWERS.iter().find(|(name, ..)| *name == how).unwrap();
    let served = match operation {
        "job" => units,
        "page" => is_billed.into(),
        _ => 1,
    };
    {
        let mut tally = tally.lock().unwrap();
        *tally = (tally.0 + served, tally.1 + 1);
    }
    let body = match how {
        "streams" => "Transfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n",
        "silent" => "Transfer-Encoding: chunked\r\n\r\n",
        "same" => "\r\n",
        _ => "Content-Length: 2\r\n\r\nok",
    };
    if !status.is_empty() {
        stream
            .write_all(format!("HTTP/1.1 {status}\r\nConnection: close\r\n{body}").as_bytes())
            .await
            .unwrap();
    }
    if matches!(how, "hangs" | "streams" | "silent") {
        let _ = stream.read_u8().await;
    }
}

async fn front_with_api(gateway: Gateway) -> (Front, Tally) {
    let (listener, tally) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Tally::default());
    let (address, own) = (listener.local_addr().unwrap().to_string(), tally.clone());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer(stream, own.clone()));
        }
    });
    (Front::before(Some(address), gateway, CATALOG).await, tally)
}

async fn call(front: &Front, operation: &str, how: &str) -> reqwest::Response {
    let call = request(Method::GET, &format!("http://127.0.0.1:{}/{operation}/{how}", front.port));
    let forged = call
        .header("Kontingent-Quantity", "5")
        .header("Kontingent-Receipt", "rcp1_x")
        .header("Kontingent-Report-Unless", "5xx");
    let response = forged.header("X-Api-Key", &front.world.credentials.key).send().await.unwrap();
    assert!(!format!("{:?}", response.headers()).contains("kontingent-"), "{response:?}");
    response
}

async fn the_ledger_is_the_apis_own_tally(gateway: Gateway) {
    if !is_installed(gateway.program()) {
        return;
    }
    let (front, tally) = front_with_api(gateway).await;
    let left = async || {
        table(list(&front.enforcer.quota(&front.world.credentials.key).await["limits"]), "used")
    };
    let mut stream = call(&front, "job", "streams").await;
    assert_eq!(stream.chunk().await.unwrap().unwrap(), "first");
    assert_eq!(left().await, "1\n1");
    drop(stream);
    assert_eq!(call(&front, "page", "silent").await.status(), 200);

    let operations = ["page", "job", "any"];
    let calls = operations.iter().flat_map(|operation| {
        ANSWERS[..10].repeat(3).into_iter().map(move |(how, ..)| (operation, how))
    });
    join_all(calls.map(async |(operation, how)| call(&front, operation, how).await.text().await))
        .await;
    for operation in operations {
        let before = tally.lock().unwrap().1;
        tokio::select! {
            answer = call(&front, operation, "hangs") => panic!("{answer:?}"),
            () = eventually("the API had it", async || tally.lock().unwrap().1 > before) => {}
        }
    }
    let (served, seen) = *tally.lock().unwrap();
    assert_eq!(seen, 95);
    // Well within the minute after which a gateway gives up on the API, which would also end them.
    let settled = eventually("all had ended", async || left().await == format!("{served}\n0"));
    assert!(
        tokio::time::timeout(Duration::from_secs(30), settled).await.is_ok(),
        "{} for {served}",
        left().await
    );
    assert_eq!(front.world.billed("acme").await, served);
    eventually("six were counted as unreadable", async || {
        front.enforcer.metric(r#"outcomes_total{effect="unreadable"}"#).await == 6.0
    })
    .await;
    assert!(front.enforcer.process.log().contains("billed at its estimate"));
}

#[tokio::test]
async fn nginx() {
    the_ledger_is_the_apis_own_tally(Gateway::Nginx).await;
}

#[tokio::test]
async fn caddy() {
    the_ledger_is_the_apis_own_tally(Gateway::Caddy).await;
}

#[tokio::test]
async fn traefik() {
    the_ledger_is_the_apis_own_tally(Gateway::Traefik).await;
}

#[tokio::test]
async fn envoy() {
    the_ledger_is_the_apis_own_tally(Gateway::Envoy).await;
}

#[tokio::test]
async fn a_file_has_them_only_if_they_are_needed_or_asked_for() {
    let world = World::new(&daily(1)).await;
    for name in ["nginx", "caddy", "traefik", "envoy"] {
        let has_them = |flags: &[&str]| {
            let file = world.run(&[&["gateway", name], flags].concat());
            file.contains("outcome") || file.contains("receipt")
        };
        assert_eq!([has_them(&[]), has_them(&["--outcomes"])], [false, true], "{name}");
    }
    let warns = |catalog| {
        String::from_utf8(world.try_run(&["apply", world.file(catalog)]).stderr)
            .unwrap()
            .contains("print its file again")
    };
    assert_eq!(
        [warns("operations: {a: {bill_on: [2xx]}}"), warns("operations: {b: {bill_on: [200]}}")],
        [true, false]
    );
    assert!(world.run(&["gateway", "nginx"]).contains("kontingent-outcome|"));
}
