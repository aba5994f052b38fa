//! The frame around a page, the pages that any step can end in, and what templates ask of a visitor.

use askama::{Template, filters::Safe};
use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Redirect},
};
use kontingent_domain::{Calendars, Duration, Time};
use kontingent_http::Problem;

use crate::{
    Result, Shown,
    failure::Failure,
    forms::Form,
    security::{self, CookieKind},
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
    /// The hidden field that each form has.
    pub fn token(&self) -> Safe<String> {
        Safe(format!(
            r#"<input type="hidden" name="token" value="{}">"#,
            security::form_token(&self.session)
        ))
    }

    /// An id for what a form creates, so that sending it twice creates one.
    pub fn once(&self, prefix: &str) -> Safe<String> {
        Safe(format!(
            r#"<input type="hidden" name="id" value="{}">"#,
            kontingent_store::new_id(prefix)
        ))
    }

    fn subject(&self) -> &str {
        self.tenant
            .as_ref()
            .map_or("", |tenant| tenant.display_name.as_deref().unwrap_or(tenant.label()))
    }

    pub fn zone(&self, at: &Time) -> String {
        self.calendars().zone(*at).to_string()
    }

    /// On a tenant's pages its own, and otherwise UTC's.
    pub fn calendars(&self) -> Calendars {
        self.tenant.as_ref().map(|tenant| tenant.calendars.clone()).unwrap_or_default()
    }

    pub fn format(&self, at: Time, pattern: &str) -> String {
        self.calendars().format(at, pattern)
    }

    pub fn day(&self, at: &Time) -> String {
        self.format(*at, "%-d %b %Y")
    }

    pub fn time(&self, at: &Time) -> String {
        self.format(*at, "%-d %b %Y, %H:%M")
    }

    pub fn time_or(&self, at: &Option<Time>, otherwise: &str) -> String {
        at.as_ref().map_or(otherwise.into(), |at| self.time(at))
    }

    /// This page with another `cursor`.
    pub fn at_cursor(&self, cursor: &str) -> String {
        let kept = self.query.pairs().filter(|(name, _)| *name != "cursor");
        crate::humanize::link("", &kept.chain([("cursor", cursor)]).collect::<Vec<_>>())
    }

    fn current(&self, link: &str, is_exact: bool) -> Safe<&'static str> {
        let path =
            self.path.strip_prefix("/new").map_or(self.path.clone(), |kind| format!("{kind}s"));
        let is_current = path
            .strip_prefix(link)
            .is_some_and(|rest| rest.is_empty() || !is_exact && rest.starts_with('/'));
        Safe(if is_current { r#" aria-current="page""# } else { "" })
    }

    /// A tenant's name needs no escaping.
    fn tab(&self, path: &str, name: &str) -> Safe<String> {
        let link = self.base() + path;
        Safe(format!(r#"<a href="{link}"{}>{name}</a>"#, self.current(&link, path.is_empty()).0))
    }

    pub fn page(&self, title: &str, body: impl Template) -> Shown {
        self.form_page(title, &Form::default(), body)
    }

    /// Says at the top what is wrong with the form, if anything is.
    pub fn form_page(&self, title: &str, form: &Form, body: impl Template) -> Shown {
        let body = body.render().map_err(Problem::internal)?;
        let page = Frame { v: self, title, form, body }.render().map_err(Problem::internal)?;
        let response = (form.status(), Html(page)).into_response();
        Ok(if self.notice.is_some() { CookieKind::Notice.clear(response) } else { response })
    }

    /// After a change: on to a page that says what was done.
    pub async fn done(&self, notice: &str, next: &str) -> Shown {
        self.site.enforcer.catch_up().await;
        Ok(CookieKind::Notice.set(Redirect::to(next).into_response(), notice, Duration(30_000)))
    }

    /// Ends in a page that asks first, unless the form has been through it.
    pub fn confirm(
        &self,
        form: &Form,
        question: &str,
        consequence: &str,
        back: &str,
    ) -> Result<()> {
        if form.is("confirmed") {
            return Ok(());
        }
        let page = self.page(question, Confirm { v: self, form, question, consequence, back })?;
        Err(Failure::Unconfirmed(page.into()))
    }

    /// Shows a secret or a link that has just been made, this one time.
    pub async fn reveal(
        &self,
        title: &str,
        secret: Option<String>,
        advice: &str,
        back: &str,
    ) -> Shown {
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
