//! Renders a page within the common frame of menu, tabs and banners. Also has the usual end of
//! an action: a redirect with a notice.

use askama::{Template, filters::Safe};
use axum::{
    http::{HeaderValue, header::CACHE_CONTROL},
    response::{Html, IntoResponse, Redirect, Response},
};
use kontingent_domain::Duration;
use kontingent_http::Problem;
use kontingent_identity::{Permission, members::drafts};

use crate::{
    PageResult,
    cookies::CookieKind,
    forms::{DraftNote, Form},
    visitor::Visitor,
};

/// The console's pages, under their headings.
const MENU: [(&str, &[(&str, &str)]); 3] = [
    ("", &[("/tenants", "Tenants"), ("/statements", "Statements"), ("/why", "Why refused?")]),
    ("Catalog", &[("/plans", "Plans"), ("/operations", "Operations"), ("/guards", "Guards")]),
    (
        "Settings",
        &[
            ("/webhooks", "Webhooks"),
            ("/tokens", "Tokens"),
            ("/members", "Members"),
            ("/regions", "Regions"),
            ("/audit", "Audit log"),
        ],
    ),
];

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame<'a> {
    v: &'a Visitor,
    title: &'a str,
    form: &'a Form,
    body: String,
}

/// Many tenants have neither credit nor projects. Those who do reach them from the first page.
fn is_portal_tab(v: &Visitor, path: &str) -> bool {
    let is_there = v.path.starts_with(&(v.tenant_path() + path));
    match path {
        "/credit" => is_there,
        "/projects" => is_there || v.may(Permission::ManageKeys),
        _ => true,
    }
}

/// Lets the browser keep the answer to a form, so that Back shows it without sending the form again.
/// Only for pages without secrets.
pub fn keep_in_history(mut page: Response) -> Response {
    page.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
    page
}

impl Visitor {
    fn tenant_name(&self) -> &str {
        self.tenant
            .as_ref()
            .map_or("", |tenant| tenant.display_name.as_deref().unwrap_or(tenant.label()))
    }

    /// The attribute that highlights the link to the current page. `/new/plan` counts as `/plans`.
    fn aria_current(&self, link: &str, is_exact: bool) -> Safe<&'static str> {
        let path =
            self.path.strip_prefix("/new").map_or(self.path.clone(), |kind| format!("{kind}s"));
        let is_current = path
            .strip_prefix(link)
            .is_some_and(|rest| rest.is_empty() || !is_exact && rest.starts_with('/'));
        Safe(if is_current { r#" aria-current="page""# } else { "" })
    }

    /// A link to one of the tenant's pages. The tenant's name in it needs no escaping.
    fn tab(&self, path: &str, name: &str) -> Safe<String> {
        let link = self.tenant_path() + path;
        Safe(format!(
            r#"<a href="{link}"{}>{name}</a>"#,
            self.aria_current(&link, path.is_empty()).0
        ))
    }

    pub fn page(&self, title: &str, body: impl Template) -> PageResult {
        self.form_page(title, &Form::default(), body)
    }

    /// A page with a form. If the form has an error, a banner shows it and the status is the
    /// error's.
    pub fn form_page(&self, title: &str, form: &Form, body: impl Template) -> PageResult {
        self.framed(title, form, body.render().map_err(Problem::internal)?)
    }

    pub fn framed(&self, title: &str, form: &Form, body: String) -> PageResult {
        let page = Frame { v: self, title, form, body }.render().map_err(Problem::internal)?;
        let response = (form.status(), Html(page)).into_response();
        Ok(if self.notice.is_some() { CookieKind::Notice.clear(response) } else { response })
    }

    /// Ends an action, with a message on the next page.
    pub async fn redirect_with_notice(&self, notice: &str, next: &str) -> PageResult {
        Ok(CookieKind::Notice.set(self.finish(next).await?, notice, Duration(30_000)))
    }

    /// Ends an action. First waits until this process's enforcer has the change, so that the next page
    /// shows it.
    pub async fn finish(&self, next: &str) -> PageResult {
        self.site.enforcer.catch_up().await;
        if let Some(member) = self.actor.member_id().filter(|_| self.has_sent_draft) {
            // The action has worked, so a draft that is left behind must not make it look failed.
            let _ = drafts::discard(self.store(), member, &self.page).await;
        }
        Ok(Redirect::to(next).into_response())
    }
}
