//! A webhook endpoint on loopback.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU16, Ordering::Relaxed},
};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
};
use serde_json::{Value, json};

use super::{Server, eventually, listen, text};

/// The flag that lets a server send to a [`Receiver`].
pub const PRIVATE: &str = "--allow-private-webhooks";

pub struct Receiver {
    /// Such as `webhooks/whk_…`.
    pub path: String,
    pub verifier: standardwebhooks::Webhook,
    pub status: Arc<AtomicU16>,
    pub requests: Arc<Mutex<Vec<(HeaderMap, Bytes)>>>,
}

impl Receiver {
    pub async fn start(server: &Server, events: Value) -> Self {
        let (status, requests) = (Arc::new(AtomicU16::new(200)), Arc::<Mutex<Vec<_>>>::default());
        let (answer, seen) = (status.clone(), requests.clone());
        let url =
            listen(Router::new().fallback(move |headers: HeaderMap, body: Bytes| async move {
                let status = StatusCode::from_u16(answer.load(Relaxed)).unwrap();
                seen.lock().unwrap().push((headers, body));
                status
            }));
        let webhook =
            server.must("POST webhooks", json!({"url": url.await, "events": events})).await;
        let verifier = standardwebhooks::Webhook::new(&text(&webhook["secret"])).unwrap();
        Self { path: format!("webhooks/{}", text(&webhook["id"])), verifier, status, requests }
    }

    /// Waits for this many requests, and verifies each.
    pub async fn events(&self, count: usize) -> Vec<Value> {
        eventually("the events came", async || self.requests.lock().unwrap().len() >= count).await;
        let event = |(headers, body): &(HeaderMap, Bytes)| {
            self.verifier.verify(body, headers).unwrap();
            serde_json::from_slice(body).unwrap()
        };
        self.requests.lock().unwrap().iter().map(event).collect()
    }
}
