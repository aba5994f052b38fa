//! Pages over plain HTTP, for tests that need no browser.

use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use crate::world::*;

/// A browser's cookie, and the token that its forms carry.
#[derive(Clone, Default)]
pub struct Visitor {
    pub cookie: String,
    pub token: String,
}

impl Visitor {
    pub async fn member(server: &Server, role: &str) -> Self {
        let email = format!("{role}@example.com");
        server.member(&email, role).await;
        Self::with(
            format!("kontingent_session={}", server.session(&email).await),
            &format!("{}/account", server.control_url),
        )
        .await
    }

    pub async fn tenant(server: &Server, name: &str, rights: Value) -> Self {
        let link = server.must(&format!("POST tenants/{name}/portal-sessions"), rights).await;
        let entered = Self::default().get(&text(&link["url"])).await;
        Self::with(
            entered.header("Set-Cookie").split(';').next().unwrap().into(),
            &format!("{}/portal", server.portal_url),
        )
        .await
    }

    pub async fn with(cookie: String, page: &str) -> Self {
        let page = Self { cookie: cookie.clone(), token: String::new() }.get(page).await.text;
        Self {
            cookie,
            token: between(&page, r#"name="token" value=""#, "\"").next().unwrap().into(),
        }
    }

    pub async fn get(&self, url: &str) -> Reply {
        send(request(Method::GET, url).header("Cookie", &self.cookie)).await
    }

    pub fn form(&self, url: &str, fields: &str) -> RequestBuilder {
        request(Method::POST, url)
            .header("Cookie", &self.cookie)
            .body(format!("token={}&{fields}", self.token))
    }
}

pub fn between<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).filter_map(move |rest| rest.split(end).next())
}
