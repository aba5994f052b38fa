//! Who is looking, what they may do, and the frame around what they see.

use std::str::FromStr;

use askama::{Template, filters::Safe};
use axum::{
    extract::{FromRequestParts, RawPathParams},
    http::{StatusCode, request::Parts},
    response::{Html, IntoResponse, Redirect},
};
use kontingent_catalog::{Actor, Catalog, Error, Permission, TenantScope, portal};
use kontingent_domain::{Calendars, Duration, Text, Time};
use kontingent_enforcer::{Code, Problem};

use crate::{
    Result, Shown, Site,
    failure::Failure,
    forms::Form,
    session::{self, Kept},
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

/// A member in the console, or a tenant in its portal.
pub struct Visitor {
    pub site: Site,
    pub actor: Actor,
    pub is_portal: bool,
    pub path: String,
    pub query: Form,
    pub origin: String,
    pub session: String,
    notice: Option<String>,
    /// The one that the page is about.
    tenant: Option<TenantScope>,
}

/// A visitor on a page about a tenant.
pub struct At(pub Visitor, pub TenantScope);

/// The path's last parameter.
pub struct Last<T = Text>(pub T);

impl FromRequestParts<Site> for Visitor {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, site: &Site) -> Result<Self> {
        let (kept, catalog) = (Kept::for_path(parts.uri.path()), &site.catalog);
        let (session, is_portal) =
            (kept.read(&parts.headers).unwrap_or_default(), matches!(kept, Kept::Portal));
        let found = match is_portal {
            true => portal::visit(catalog, &session)
                .await
                .map(|tenant| (tenant.actor().clone(), Some(tenant))),
            false => {
                Actor::authenticate(catalog, session.as_bytes()).await.map(|actor| (actor, None))
            }
        };
        let (actor, mut tenant) = match found {
            Ok(found) if is_portal || found.0.member_id().is_some() => found,
            Err(Error::UnknownToken) if is_portal => return Err(Failure::PortalEnded),
            Ok(_) | Err(Error::UnknownToken) => {
                let back = parts.uri.path_and_query().filter(|_| parts.method.is_safe());
                return Err(Failure::SignIn(back.map_or("/", |back| back.as_str()).into()));
            }
            Err(error) => return Err(error.into()),
        };
        let parameters =
            RawPathParams::from_request_parts(parts, site).await.or(Err(Code::NotFound))?;
        if let Some((_, name)) = parameters.iter().find(|(name, _)| *name == "tenant") {
            tenant = Some(actor.tenant(catalog, name).await?);
        }
        Ok(Self {
            site: site.clone(),
            actor,
            is_portal,
            path: parts.uri.path().into(),
            query: Form::parse(parts.uri.query().unwrap_or_default().as_bytes()),
            origin: session::origin(&parts.headers),
            session,
            notice: Kept::Notice.read(&parts.headers),
            tenant,
        })
    }
}

impl FromRequestParts<Site> for At {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, site: &Site) -> Result<Self> {
        let visitor = Visitor::from_request_parts(parts, site).await?;
        let tenant = visitor.tenant.clone().ok_or(Code::NotFound)?;
        Ok(Self(visitor, tenant))
    }
}

impl<T: FromStr> FromRequestParts<Site> for Last<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, site: &Site) -> Result<Self> {
        let all = RawPathParams::from_request_parts(parts, site).await.ok();
        Ok(Self(all.and_then(|all| all.iter().last()?.1.parse().ok()).ok_or(Code::NotFound)?))
    }
}

macro_rules! policy {
    ($($name:ident($inner:ty) = $permission:ident;)+) => {$(
        pub struct $name(pub $inner);

        impl FromRequestParts<Site> for $name {
            type Rejection = Failure;

            async fn from_request_parts(parts: &mut Parts, site: &Site) -> Result<Self> {
                let found = <$inner>::from_request_parts(parts, site).await?;
                found.actor().require(Permission::$permission)?;
                Ok(Self(found))
            }
        }
    )+};
}

policy! {
    Admin(Visitor) = Administer;
    Provisioner(Visitor) = ManageTenants;
    ToManage(At) = ManageTenants;
    ToManageKeys(At) = ManageKeys;
    ToManageCaps(At) = ManageCaps;
    ToBill(At) = Bill;
}

impl At {
    fn actor(&self) -> &Actor {
        &self.0.actor
    }
}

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
    fn actor(&self) -> &Actor {
        &self.actor
    }

    pub fn catalog(&self) -> &Catalog {
        &self.site.catalog
    }

    pub fn now(&self) -> Time {
        self.catalog().clock.now()
    }

    pub fn may(&self, permission: Permission) -> bool {
        self.actor.require(permission).is_ok()
    }

    pub fn is_admin(&self) -> bool {
        self.may(Permission::Administer)
    }

    pub fn manages(&self) -> bool {
        self.may(Permission::ManageTenants)
    }

    /// What the paths of the tenant's pages start with.
    pub fn base(&self) -> String {
        match &self.tenant {
            Some(tenant) if !self.is_portal => format!("/tenants/{}", tenant.label()),
            _ => "/portal".into(),
        }
    }

    /// The hidden field that each form has.
    pub fn token(&self) -> Safe<String> {
        Safe(format!(
            r#"<input type="hidden" name="token" value="{}">"#,
            session::form_token(&self.session)
        ))
    }

    /// An id for what a form creates, so that sending it twice creates one.
    pub fn once(&self) -> Safe<String> {
        Safe(format!(
            r#"<input type="hidden" name="id" value="{}">"#,
            kontingent_catalog::new_id("frm")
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
        crate::words::link("", &kept.chain([("cursor", cursor)]).collect::<Vec<_>>())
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
        Ok(if self.notice.is_some() { Kept::Notice.clear(response) } else { response })
    }

    /// After a change: on to a page that says what was done.
    pub async fn done(&self, notice: &str, next: &str) -> Shown {
        self.site.enforcer.catch_up().await;
        Ok(Kept::Notice.set(Redirect::to(next).into_response(), notice, Duration(30_000)))
    }

    /// The page that asks first, unless the form has been through it.
    pub fn confirm(
        &self,
        form: &Form,
        question: &str,
        consequence: &str,
        back: &str,
    ) -> Option<Shown> {
        let page = || self.page(question, Confirm { v: self, form, question, consequence, back });
        (!form.is("confirmed")).then(page)
    }

    /// The only page on which a secret is ever shown.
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
