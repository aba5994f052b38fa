//! The HTTP client that all tests share.

use futures_util::future::join_all;
use reqwest::{Client, RequestBuilder, header::HeaderMap};
use serde_json::Value;

thread_local! {
    /// Each test has a thread and a runtime of its own, which connections belong to.
    static CLIENT: Client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([]).build().unwrap();
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null unless the body is JSON.
    pub body: Value,
}

impl Reply {
    pub fn new(status: u16, headers: HeaderMap, text: String) -> Self {
        Self { status, headers, body: serde_json::from_str(&text).unwrap_or_default(), text }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Its status, and its problem's or decision's code.
    pub fn outcome(&self) -> (u16, &str) {
        (self.status, self.body["code"].as_str().unwrap_or_default())
    }
}

pub async fn send(request: RequestBuilder) -> Reply {
    let response = request.send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    Reply::new(status, headers, response.text().await.unwrap())
}

pub async fn get(url: &str) -> Reply {
    send(request(reqwest::Method::GET, url)).await
}

/// A gauge is left out while its store is slow to answer.
pub async fn metric(address: &str, name: &str) -> f64 {
    let mut value = None;
    super::eventually(&format!("there was a metric {name}"), async || {
        let (text, start) =
            (get(&format!("{address}/metrics")).await.text, format!("kontingent_{name} "));
        value = text.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok());
        value.is_some()
    })
    .await;
    value.unwrap()
}

/// Starts all the checks together, and returns how many were admitted. The others must be over a limit.
pub async fn at_once<F: Future<Output = Value>>(count: usize, check: impl Fn(usize) -> F) -> usize {
    let decisions = join_all((0..count).map(check)).await;
    assert_eq!(
        decisions
            .iter()
            .find(|decision| ![200, 402, 429].iter().any(|status| decision["status"] == *status)),
        None
    );
    decisions.iter().filter(|decision| decision["allowed"] == true).count()
}

pub fn request(method: reqwest::Method, url: &str) -> RequestBuilder {
    CLIENT.with(|client| client.request(method, url))
}
