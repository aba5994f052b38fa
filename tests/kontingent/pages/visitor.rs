//! Pages over plain HTTP, for tests that need no browser.

use reqwest::{Method, RequestBuilder};
use serde_json::Value;

pub use super::html::between;
use super::html::{self, HtmlForm};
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

/// One tab of a browser without JavaScript.
#[derive(Clone)]
pub struct Tab {
    origin: String,
    pub cookie: String,
    pub path: String,
    pub status: u16,
    pub html: String,
}

impl Tab {
    pub fn new(server: &Server, visitor: Visitor) -> Self {
        let (origin, cookie) = (server.control_url.clone(), visitor.cookie);
        Self { origin, cookie, path: String::new(), status: 0, html: String::new() }
    }

    pub async fn admin(server: &Server) -> Self {
        Self::new(server, Visitor::member(server, "admin").await)
    }

    pub async fn fetch(&self, path: &str) -> Reply {
        send(request(Method::GET, &format!("{}{path}", self.origin)).header("Cookie", &self.cookie))
            .await
    }

    pub async fn go(&mut self, path: &str) -> &mut Self {
        let reply = self.fetch(path).await;
        Box::pin(self.arrive(path, reply)).await
    }

    /// Follows a redirect, with the cookies that it sets.
    async fn arrive(&mut self, path: &str, reply: Reply) -> &mut Self {
        let set = reply.headers.get_all("Set-Cookie").iter();
        for cookie in set.filter_map(|line| line.to_str().unwrap().split(';').next()) {
            let name = cookie.split_inclusive('=').next().unwrap();
            let others = self.cookie.split("; ").filter(|own| !own.starts_with(name));
            let kept = others.chain([cookie]).filter(|own| !own.is_empty() && !own.ends_with('='));
            self.cookie = kept.collect::<Vec<_>>().join("; ");
        }
        if reply.status == 303 {
            return self.go(reply.header("Location")).await;
        }
        (self.path, self.status, self.html) = (path.into(), reply.status, reply.text);
        self
    }

    pub async fn follow(&mut self, link: &str) -> &mut Self {
        let path = html::link(&self.html, link)
            .unwrap_or_else(|| panic!("no {link:?} in: {}", self.words()));
        self.go(&path).await
    }

    /// The form with this button, with some values changed, as in `name=acme&plan=pro`.
    pub fn form(&self, button: &str, changes: &str) -> HtmlForm {
        let mut form = HtmlForm::with_button(&self.html, button).filled(changes);
        if form.action.is_empty() {
            form.action.clone_from(&self.path);
        }
        form
    }

    pub async fn post(&self, form: &HtmlForm) -> Reply {
        let request = request(Method::POST, &format!("{}{}", self.origin, form.action));
        send(request.header("Cookie", &self.cookie).body(form.encoded())).await
    }

    pub async fn submit(&mut self, form: &HtmlForm) -> &mut Self {
        let reply = self.post(form).await;
        self.arrive(&form.action, reply).await
    }

    pub async fn press(&mut self, button: &str, changes: &str) -> &mut Self {
        self.submit(&self.form(button, changes)).await
    }

    pub async fn confirm(&mut self) -> &mut Self {
        self.press("Yes, go ahead", "").await
    }

    pub fn words(&self) -> String {
        html::words(&self.html)
    }

    #[track_caller]
    pub fn shows(&mut self, expected: &str) -> &mut Self {
        assert!(
            self.words().contains(expected),
            "{expected:?} is not in {}: {}",
            self.path,
            self.words()
        );
        self
    }

    #[track_caller]
    pub fn lacks(&mut self, unwanted: &str) -> &mut Self {
        assert!(
            !self.words().contains(unwanted),
            "{unwanted:?} is in {}: {}",
            self.path,
            self.words()
        );
        self
    }

    /// The fields that are marked as wrong, each with its message.
    pub fn marked(&self) -> Vec<(String, String)> {
        let marks = between(&self.html, r#"<small class="error" id=""#, "</small>");
        marks
            .filter_map(|mark| mark.split_once(r#"-about">"#))
            .map(|(field, message)| (field.into(), html::words(message)))
            .collect()
    }

    pub fn secret(&self) -> String {
        between(&self.html, r#"class="secret">"#, "</pre>").next().unwrap().into()
    }
}
