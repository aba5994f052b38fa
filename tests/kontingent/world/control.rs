//! The admin API, as tests call it.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{Reply, Server, http, send};

pub const PASSWORD: &str = "correct horse battery staple";

impl Server {
    /// `line` is like `POST tenants`.
    pub fn to_api(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        http::request(method.parse::<Method>().unwrap(), &format!("{}/v1/{path}", self.control_url))
    }

    pub async fn api_as(&self, token: &str, line: &str, body: Value) -> Reply {
        let request = self.to_api(line).bearer_auth(token);
        send(if body.is_null() { request } else { request.json(&body) }).await
    }

    /// With the admin's token.
    pub async fn api(&self, line: &str, body: Value) -> Reply {
        self.api_as(&self.credentials.admin, line, body).await
    }

    /// The body of an answer that must be a success.
    pub async fn must(&self, line: &str, body: Value) -> Value {
        let reply = self.api(line, body).await;
        assert!(reply.status < 300, "{line}: {}", reply.text);
        reply.body
    }

    pub async fn read(&self, path: &str) -> Value {
        self.must(&format!("GET {path}"), Value::Null).await
    }

    pub async fn items(&self, path: &str) -> Vec<Value> {
        self.read(path).await["items"].as_array().unwrap().clone()
    }

    pub async fn token(&self, role: &str) -> String {
        text(&self.must("POST tokens", json!({"role": role})).await["secret"])
    }

    /// Makes a member with `PASSWORD`.
    pub async fn member(&self, email: &str, role: &str) {
        let invited = self.must("POST members", json!({"email": email, "role": role})).await;
        let acceptance = json!({"invitation": invited["invitation"], "password": PASSWORD});
        self.must("POST invitations/accept", acceptance).await;
    }

    pub async fn session(&self, email: &str) -> String {
        text(
            &self.must("POST sessions", json!({"email": email, "password": PASSWORD})).await["token"],
        )
    }

    /// Reports usage of `search`. `kind` is `events` or `refunds`.
    pub async fn report(&self, kind: &str, tenant: &str, quantity: i64, time: &str) {
        let id = rand::random::<u64>().to_string();
        let event = json!({"id": id, "tenant": tenant, "operation": "search", "quantity": quantity, "time": time});
        let reply = self.post(&format!("/v1/{kind}"), json!({"events": [event]})).await;
        assert_eq!(reply.status, 200, "{}", reply.text);
    }

    pub async fn change_plan(&self, tenant: &str, change: Value) {
        self.must(&format!("POST tenants/{tenant}/plan-changes"), change).await;
    }

    /// Each of the tenant's limits, with how much is used and its `max`.
    pub async fn left(&self, tenant: &str) -> String {
        table(list(&self.read(&format!("tenants/{tenant}/quota")).await["limits"]), "name used max")
    }

    /// Waits until the tenant has this many final statements.
    pub async fn final_statements(&self, tenant: &str, count: usize) -> Vec<Value> {
        let path = format!("tenants/{tenant}/statements?status=final");
        super::eventually("statements became final", async || {
            self.items(&path).await.len() >= count
        })
        .await;
        let statements = self.items(&path).await;
        assert_eq!(statements.len(), count, "{statements:#?}");
        statements
    }
}

/// A JSON string's content, or any other value as JSON.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// The named fields of each item, a line for each.
pub fn table<'a>(items: impl IntoIterator<Item = &'a Value>, fields: &str) -> String {
    let line = |item: &Value| {
        fields.split(' ').map(|field| text(&item[field])).collect::<Vec<_>>().join(" ")
    };
    items.into_iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}
