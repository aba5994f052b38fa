//! The checked-in example, on a real nginx.

use std::sync::{Arc, Mutex};

use axum::{extract::Request, http::HeaderMap};
use futures_util::future::join_all;
use kontingent_servers::Nginx;
use reqwest::{Method, RequestBuilder};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{reservations::settle, world::*};

struct Gateway {
    nginx: Nginx,
    /// The headers of each request that reached the upstream.
    reached: Arc<Mutex<Vec<HeaderMap>>>,
}

impl Gateway {
    async fn start(world: &World, enforcers: &[Server]) -> Self {
        let reached = Arc::<Mutex<Vec<_>>>::default();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (upstream, seen) = (listener.local_addr().unwrap(), reached.clone());
        let echo = move |request: Request| async move {
            seen.lock().unwrap().push(request.headers().clone());
            axum::body::to_bytes(request.into_body(), usize::MAX).await.unwrap()
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(echo)).into_future());
        let servers: String = enforcers
            .iter()
            .map(|enforcer| enforcer.url.replace("http://", "server ") + ";")
            .collect();
        let site = |port| {
            include_str!("../../deploy/nginx.conf")
                .replace("server 127.0.0.1:7400;", &servers)
                .replace("127.0.0.1:3000", &upstream.to_string())
                .replace("listen 8080", &format!("listen 127.0.0.1:{port}"))
                .replace("GATEWAY_TOKEN", &world.credentials.gateway)
        };
        Self { nginx: Nginx::start(&world.scratch.join("nginx"), site).unwrap(), reached }
    }

    fn request(&self, method: Method, path: &str, key: &str) -> RequestBuilder {
        request(method, &format!("http://127.0.0.1:{}{path}", self.nginx.port))
            .header("X-Api-Key", key)
    }
}

#[tokio::test]
async fn of_500_requests_at_once_exactly_the_quota_reaches_the_upstream_and_the_bill() {
    let world = World::new(&daily(100)).await;
    let keys = [(); 5].map(|()| world.run(&["keys", "create", "acme"]));
    let enforcers = [world.enforcer(&[]), world.enforcer(&[])];
    let gateway = Gateway::start(&world, &enforcers).await;

    let replies =
        join_all((0..500).map(|i| send(gateway.request(Method::GET, "/v1/search", &keys[i % 5]))))
            .await;
    let refused = replies.iter().filter(|reply| {
        reply.outcome() == (429, "quota_exceeded") && reply.header("Retry-After") == "86400"
    });
    assert_eq!(
        (replies.iter().filter(|reply| reply.status == 200).count(), refused.count()),
        (100, 400)
    );
    assert_eq!(gateway.reached.lock().unwrap().len(), 100);
    assert_eq!(world.billed("acme").await, 100);
    for enforcer in &enforcers {
        assert_eq!(enforcer.metric("decision_seconds_count").await, 250.0);
    }
}

#[tokio::test]
async fn the_upstream_sees_the_true_tenant_and_can_settle() {
    let (world, server) = start(&daily(100)).await;
    let gateway = Gateway::start(&world, std::slice::from_ref(&server)).await;
    let request = gateway.request(Method::POST, "/v1/jobs", &world.credentials.key).body("a body");
    let forged = [
        ("Kontingent-Tenant", "globex"),
        ("Kontingent_Tenant", "globex"),
        ("Kontingent-Token", "x"),
        ("X-Forwarded-Uri", "/v1/search"),
    ];
    let reply = send(
        forged.into_iter().fold(request, |request, (name, value)| request.header(name, value)),
    )
    .await;
    assert_eq!(
        (reply.status, &*reply.text, reply.header("RateLimit")),
        (200, "a body", r#""daily";r=99;t=86400"#)
    );

    let seen = gateway.reached.lock().unwrap().remove(0);
    assert_eq!(seen.get_all("Kontingent-Tenant").iter().collect::<Vec<_>>(), ["acme"]);
    assert!(!seen.contains_key("Kontingent-Token") && !seen.contains_key("Kontingent_Tenant"));
    settle(
        &server,
        &format!("/v1/reservations/{}", seen["Kontingent-Reservation"].to_str().unwrap()),
        12,
    )
    .await;
    assert_eq!(world.billed("acme").await, 12);
}

#[tokio::test]
async fn each_refusal_reaches_the_client_as_itself_and_nothing_passes_a_stopped_enforcer() {
    let (world, server) = start(&daily(100)).await;
    let gateway = Gateway::start(&world, std::slice::from_ref(&server)).await;
    let get = |path, key| send(gateway.request(Method::GET, path, key));
    let key = &*world.credentials.key;
    let unknown = get("/v1/search", "ktg_unknown").await;
    assert_eq!(
        (unknown.outcome(), unknown.header("Content-Type")),
        ((401, "invalid_key"), "application/problem+json")
    );
    assert_eq!(get("/index.html", key).await.outcome(), (403, "unknown_operation"));

    // A client library would tidy this path.
    let mut stream = TcpStream::connect(("127.0.0.1", gateway.nginx.port)).await.unwrap();
    stream
        .write_all(format!("GET /x/../v1/search HTTP/1.0\r\nX-Api-Key: {key}\r\n\r\n").as_bytes())
        .await
        .unwrap();
    let mut raw = String::new();
    stream.read_to_string(&mut raw).await.unwrap();
    assert!(raw.starts_with("HTTP/1.1 400") && raw.contains("ambiguous_path"), "{raw}");

    world.redis.cli("SHUTDOWN NOSAVE").unwrap();
    let without_redis = get("/v1/search", key).await;
    assert_eq!(
        (without_redis.outcome(), without_redis.header("Retry-After")),
        ((503, "unavailable"), "1")
    );
    server.kill();
    assert_eq!(get("/v1/search", key).await.outcome(), (503, "unavailable"));
    assert_eq!(gateway.reached.lock().unwrap().len(), 0);
}
