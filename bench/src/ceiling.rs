//! Handlers that do next to nothing, on tokio's default runtime. Their speed is the ceiling, and ours
//! is reported as a ratio to it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use axum::{
    body::Bytes,
    http::StatusCode,
    routing::{get, post},
};
use kontingent_servers::Launch;
use tokio::net::TcpListener;

use crate::testbed::{Server, Testbed};

pub fn start(testbed: &Testbed) -> Result<Server> {
    let launch = Launch::new(std::env::current_exe()?, &testbed.scratch.join("ceiling.log"));
    Server::start(&launch.args(["ceiling", &testbed.redis.url()]))
}

pub async fn serve(redis_url: &str) -> Result<()> {
    let address = redis::IntoConnectionInfo::into_connection_info(redis_url)?
        .set_tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true));
    let redis = redis::Client::open(address)?.get_multiplexed_async_connection().await?;
    let ping = move || async move {
        redis::cmd("PING").exec_async(&mut redis.clone()).await.map_err(|_| StatusCode::BAD_GATEWAY)
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("serving http://{}", listener.local_addr()?);
    let router = axum::Router::new()
        .route("/v1/forward-auth", get(async || ()))
        .route("/v1/forward-auth/nginx", get(async || ()))
        .route("/v1/items/42", get(async || ()))
        .route("/v1/billed/42", get(fail_now_and_then))
        .route("/v1/jobs/42", get(async || [("Kontingent-Quantity", "777")]))
        .route("/v1/check", post(async |_: Bytes| ()))
        .route("/v1/ping", get(ping));
    Ok(axum::serve(listener, router).await?)
}

/// One in a hundred is a 500.
async fn fail_now_and_then() -> StatusCode {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    if COUNT.fetch_add(1, Relaxed).is_multiple_of(100) {
        StatusCode::INTERNAL_SERVER_ERROR
    } else {
        StatusCode::OK
    }
}
