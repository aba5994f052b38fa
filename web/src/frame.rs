//! Renders a page within the common frame of menu, tabs and banners. Also has the three ways in
//! which an action ends: a redirect with a notice, a request to confirm, and a new secret.

use askama::{Template, filters::Safe};
use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Redirect},
};
use kontingent_domain::Duration;
use kontingent_http::Problem;

use crate::{
    PageResult, Result, cookies::CookieKind, failure::Failure, forms::Form, visitor::Visitor,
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

#[derive(Template)]
#[template(path = "confirm.html")]
struct Confirm<'a> {
    v: &'a Visitor,
    form: &'a Form,
    question: &'a str,
    consequence: &'a str,
    back: &'a str,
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
        let body = body.render().map_err(Problem::internal)?;
        let page = Frame { v: self, title, form, body }.render().map_err(Problem::internal)?;
        let response = (form.status(), Html(page)).into_response();
        Ok(if self.notice.is_some() { CookieKind::Notice.clear(response) } else { response })
    }

    /// Ends a change. First waits until this process's enforcer has it, so that the next page shows
    /// it.
    pub async fn redirect_with_notice(&self, notice: &str, next: &str) -> PageResult {
        self.site.enforcer.catch_up().await;
        Ok(CookieKind::Notice.set(Redirect::to(next).into_response(), notice, Duration(30_000)))
    }

    /// Passes if the form has been confirmed. Otherwise fails with a page that asks the question,
    /// and whose button sends the same form again.
    pub fn confirm(
        &self,
        form: &Form,
        question: &str,
        consequence: &str,
        back: &str,
    ) -> Result<()> {
        if form.is_true("confirmed") {
            return Ok(());
        }
        let page = self.page(question, Confirm { v: self, form, question, consequence, back })?;
        Err(Failure::ConfirmationRequired(page.into()))
    }

    /// Shows a secret or a link that has just been made, and is never shown again.
    pub async fn show_secret(
        &self,
        title: &str,
        secret: Option<String>,
        advice: &str,
        back: &str,
    ) -> PageResult {
        #[derive(Template)]
        #[template(path = "secret.html")]
        struct Secret<'a> {
            title: &'a str,
            secret: String,
            advice: &'a str,
            back: &'a str,
        }
        self.site.enforcer.catch_up().await;
        let page =
            self.page(title, Secret { title, secret: secret.unwrap_or_default(), advice, back });
        Ok((StatusCode::CREATED, page?).into_response())
    }
}
