//! Clients that are too slow, send too much, or come in a flood.

use futures_util::{StreamExt, stream::FuturesUnordered};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::world::*;

/// Sends the bytes, and returns all that comes back before the server closes the connection.
async fn exchange(server: &Server, bytes: &str) -> impl Future<Output = String> + use<> {
    let mut stream = TcpStream::connect(&server.url["http://".len()..]).await.unwrap();
    let _ = stream.write_all(bytes.as_bytes()).await;
    async move {
        let mut reply = String::new();
        let _ = stream.read_to_string(&mut reply).await;
        reply
    }
}

#[tokio::test]
async fn a_client_that_is_too_slow_or_sends_too_much_is_let_go() {
    let (world, server) = start(&plan("")).await;
    let head = format!(
        "POST /v1/check HTTP/1.1\r\nAuthorization: Bearer {}\r\n",
        world.credentials.backend
    );
    let (silent, half_a_head) = (exchange(&server, "").await, exchange(&server, &head).await);
    let half_a_body = exchange(&server, &format!("{head}Content-Length: 9\r\n\r\n{{")).await;
    let long_head = exchange(&server, &format!("{head}X-Long: {}", "x".repeat(65 * 1024))).await;
    assert!(long_head.await.starts_with("HTTP/1.1 431"));
    server.spend(1).await;
    assert_eq!([silent.await, half_a_head.await], ["", ""]);
    assert!(half_a_body.await.contains("request_timeout"));
}

#[tokio::test]
async fn a_flood_is_shed_while_another_tenant_still_has_its_place() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let world = World::new(&(plan("") + "  globex: {plan: basic}")).await;
    let (quiet, server) =
        (world.run(&["keys", "create", "globex"]), world.enforcer(&["--deadline=1m"]));
    let ask = |key: &str| {
        let token = &world.credentials.gateway;
        format!(
            "GET /v1/forward-auth HTTP/1.0\r\nKontingent-Token: {token}\r\nX-Api-Key: {key}\r\nX-Forwarded-Method: GET\r\nX-Forwarded-Uri: /v1/search\r\n\r\n"
        )
    };
    let mut flood = FuturesUnordered::new();
    world.redis.process.signal(Signal::STOP).unwrap();
    for _ in 0..3000 {
        flood.push(exchange(&server, &ask(&world.credentials.key)).await);
    }
    let shed = flood.next().await.unwrap();
    assert!(
        shed.contains(" 503 ") && shed.contains("over_capacity") && shed.contains("retry-after: 1"),
        "{shed}"
    );
    let other = exchange(&server, &ask(&quiet)).await;
    server.get("/healthz").await;
    world.redis.process.signal(Signal::CONT).unwrap();
    let other = other.await;
    assert!(
        other.starts_with("HTTP/1.0 200") && other.contains("kontingent-tenant: globex"),
        "{other}"
    );
}
