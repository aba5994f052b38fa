//! Renders a page within the common frame of menu, tabs and banners.

use askama::{Template, filters::Safe};
use axum::{
    http::{HeaderValue, header::CACHE_CONTROL},
    response::{Html, IntoResponse, Response},
};
use kontingent_http::Problem;
use kontingent_identity::Permission;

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
}
