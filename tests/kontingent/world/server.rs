//! Starting `kontingent serve`, and the enforcer's routes as tests call them.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use kontingent_servers::{Launch, Process};
use reqwest::{Method, RequestBuilder};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Credentials, Reply, World, eventually, http, send};

/// One `kontingent serve`.
pub struct Server {
    pub process: Process,
    /// The enforcer's address, or else the control address.
    pub url: String,
    pub control_url: String,
    pub portal_url: String,
    pub grpc_url: String,
    pub(super) credentials: Credentials,
    /// Has the world wait for this server.
    listed: Option<Arc<str>>,
}

impl World {
    pub fn serve(&self, flags: &[&str]) -> Server {
        let log = self.scratch.join(format!("server{}.log", self.files.fetch_add(1, Relaxed)));
        let process = Launch::new(&self.program, &log)
            .args(
                ["serve", "--enforcer-addr=127.0.0.1:0", "--control-addr=127.0.0.1:0"]
                    .iter()
                    .chain(flags),
            )
            .envs(self.environment.clone())
            // So that checks race on a small machine too.
            .envs([("KONTINGENT_THREADS".to_owned(), "2".to_owned())])
            .spawn_until("serving")
            .unwrap();
        let log = process.log();
        let address =
            |name| log.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()));
        let [url, grpc_url, control_url, portal_url] =
            ["enforcer ", "grpc ", "control ", "portal "].map(address);
        let url = url.or(control_url.clone()).unwrap();
        let control_url = control_url.unwrap_or(url.clone());
        let listed = Arc::from(&*url);
        self.addresses.lock().unwrap().push(Arc::downgrade(&listed));
        Server {
            process,
            url,
            grpc_url: grpc_url.unwrap_or_default(),
            portal_url: portal_url.unwrap_or(control_url.clone()),
            control_url,
            credentials: self.credentials.clone(),
            listed: Some(listed),
        }
    }

    /// A server without a worker.
    pub fn enforcer(&self, flags: &[&str]) -> Server {
        self.serve(&[&["--roles=enforcer"], flags].concat())
    }

    pub fn worker(&self, flags: &[&str]) -> Server {
        self.serve(&[&["--roles=worker"], flags].concat())
    }
}

impl Server {
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        http::request(method, &format!("{}{path}", self.url))
    }

    pub async fn get(&self, path: &str) -> Reply {
        send(self.request(Method::GET, path)).await
    }

    /// With the backend's token.
    pub async fn post(&self, path: &str, body: Value) -> Reply {
        send(self.request(Method::POST, path).bearer_auth(&self.credentials.backend).json(&body))
            .await
    }

    /// A decision. Unless the body says otherwise, it is about a search with `acme`'s first key.
    pub async fn check(&self, mut body: Value) -> Value {
        let has =
            |body: &Value, fields: [&str; 3]| fields.iter().any(|field| body.get(field).is_some());
        if !has(&body, ["key", "tenant", "jwt"]) {
            body["key"] = self.credentials.key.clone().into();
        }
        if !has(&body, ["operation", "items", "path"]) {
            body["operation"] = "search".into();
        }
        let reply = self.post("/v1/check", body).await;
        assert_eq!(reply.status, 200, "{}", reply.text);
        reply.body
    }

    pub async fn code(&self, body: Value) -> String {
        self.check(body).await["code"].as_str().unwrap().into()
    }

    /// Sends the same check several times, one after another, and returns how many were admitted.
    pub async fn admits(&self, times: usize, body: Value) -> usize {
        let mut admitted = 0;
        for _ in 0..times {
            admitted += super::at_once(1, |_| self.check(body.clone())).await;
        }
        admitted
    }

    /// Spends this many of `acme`'s units.
    pub async fn spend(&self, quantity: i64) {
        assert_eq!(self.code(json!({"quantity": quantity})).await, "ok");
    }

    /// Makes a reservation, and returns its path.
    pub async fn reserve(&self, mut body: Value) -> String {
        if body.get("items").is_none() && body.get("operation").is_none() {
            body["operation"] = "job".into();
        }
        let decision = self.check(body).await;
        format!(
            "/v1/reservations/{}",
            decision["reservation"].as_str().unwrap_or_else(|| panic!("{decision}"))
        )
    }

    pub async fn quota(&self, key: &str) -> Value {
        let reply = send(self.request(Method::GET, "/v1/quota").header("X-Api-Key", key)).await;
        assert_eq!(reply.status, 200, "{}", reply.text);
        reply.body
    }

    /// Of `acme`'s first limit.
    pub async fn used(&self) -> i64 {
        self.quota(&self.credentials.key).await["limits"][0]["used"].as_i64().unwrap()
    }

    /// What a gateway sends about `request`, such as `GET /v1/search`, but for the key.
    pub fn forward(&self, request: &str) -> RequestBuilder {
        self.forward_to("/v1/forward-auth", request)
    }

    pub fn forward_to(&self, route: &str, request: &str) -> RequestBuilder {
        let (method, uri) = request.split_once(' ').unwrap();
        let request =
            self.request(Method::GET, route).header("Kontingent-Token", &self.credentials.gateway);
        request.header("X-Forwarded-Method", method).header("X-Forwarded-Uri", uri)
    }

    pub async fn metric(&self, name: &str) -> f64 {
        http::metric(&self.url, name).await
    }

    /// Waits until it says of `redis` or `postgres` that it is there, or is not.
    pub async fn sees(&self, store: &str, is_there: bool) {
        eventually(&format!("{store} was {is_there}"), async || {
            self.get("/readyz").await.body[store] == is_there
        })
        .await;
    }

    /// Waits for the second look at the ledger that follows each start of a counter.
    pub async fn caught_up(&self) {
        eventually("all were raised", async || self.metric("counters_to_raise").await == 0.0).await;
    }

    pub fn kill(mut self) {
        self.process.signal(Signal::KILL).unwrap();
        self.process.wait().unwrap();
    }

    pub fn pause(&mut self) {
        self.listed = None;
        self.process.signal(Signal::STOP).unwrap();
    }

    /// The world does not wait for it any more.
    pub fn wake(&self) {
        self.process.signal(Signal::CONT).unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let log = self.process.log();
        if std::thread::panicking() {
            eprintln!("{log}");
        } else {
            let Credentials { gateway, backend, admin, key } = &self.credentials;
            let unwanted = ["panicked", gateway, backend, admin, key];
            assert!(!unwanted.iter().any(|text| log.contains(text)), "{log}");
        }
        // A gentle stop would wait for stores that the test may have taken away.
        if self.process.is_running() {
            let _ = self.process.signal(Signal::KILL);
        }
    }
}
