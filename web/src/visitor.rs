//! Extractors that say who is viewing a page, which tenant it is about, and what they may do.

use std::{borrow::Borrow, str::FromStr};

use axum::{
    extract::{FromRequestParts, RawPathParams},
    http::request::Parts,
};
use kontingent_catalog::{TenantScope, portal};
use kontingent_domain::{Duration, Interval, Mode, Text, Time};
use kontingent_http::{Authorize, Code};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Error, Store};

use crate::{Result, Site, cookies::CookieKind, failure::Failure, forms::Form, links, security};

/// A member in the console, or a tenant in its portal.
pub struct Visitor {
    pub site: Site,
    pub actor: Actor,
    pub is_portal: bool,
    pub path: String,
    /// The path of the page that is being viewed or, for a form, of the page that it is on.
    pub page: String,
    /// Whether the request is a form that is kept as a draft.
    pub has_sent_draft: bool,
    pub query: Form,
    /// The scheme and host at which the browser reached us.
    pub origin: String,
    /// The value of the session cookie.
    pub session: String,
    /// A message from the request that redirected here.
    pub notice: Option<String>,
    /// The tenant that the page is about.
    pub tenant: Option<TenantScope>,
}

/// The visitor and the tenant, for a page about one tenant. In the console the path names the
/// tenant, and in the portal the session does.
pub struct TenantPage(pub Visitor, pub TenantScope);

/// The path's last parameter.
pub struct LastParam<T = Text>(pub T);

impl FromRequestParts<Site> for Visitor {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, site: &Site) -> Result<Self> {
        let (cookie, store) = (CookieKind::session_for_path(parts.uri.path()), &site.store);
        let session = cookie.read(&parts.headers).unwrap_or_default();
        let is_portal = cookie == CookieKind::Portal;
        let form = parts.extensions.get::<Form>();
        let has_sent_draft = form.is_some_and(Form::is_draft);
        let page =
            form.map(|form| form.get("page").to_owned()).filter(|page| links::is_local_path(page));
        let found = match is_portal {
            true => portal::authenticate(store, &session)
                .await
                .map(|tenant| (tenant.actor().clone(), Some(tenant))),
            false => {
                Actor::authenticate(store, session.as_bytes()).await.map(|actor| (actor, None))
            }
        };
        let (actor, mut tenant) = match found {
            Ok(found) if is_portal || found.0.member_id().is_some() => found,
            Err(Error::UnknownToken) if is_portal => return Err(Failure::PortalSessionEnded),
            Ok(_) | Err(Error::UnknownToken) => {
                // After signing in, return to this page or, for a form, to the page that it was on.
                let asked_for = parts.uri.path_and_query().filter(|_| parts.method.is_safe());
                let back = page.or(asked_for.map(ToString::to_string)).unwrap_or("/".into());
                return Err(Failure::SignInRequired(back));
            }
            Err(error) => return Err(error.into()),
        };
        let parameters =
            RawPathParams::from_request_parts(parts, site).await.or(Err(Code::NotFound))?;
        if let Some((_, name)) = parameters.iter().find(|(name, _)| *name == "tenant") {
            tenant = Some(TenantScope::find(store, &actor, name).await?);
        }
        let mut path = parts.uri.path().to_owned();
        if let Some(own) = tenant.as_ref().filter(|_| is_portal) {
            match parameters.iter().find(|(name, _)| *name == "account") {
                Some((_, id)) if id == own.public_id => {}
                Some(_) => return Err(Failure::PortalSessionEnded),
                // Plain `/portal` is that of the link which was opened last.
                None => path = path.replacen("/portal", &links::portal_of(&own.public_id), 1),
            }
        }
        Ok(Self {
            site: site.clone(),
            actor,
            is_portal,
            page: page.unwrap_or_else(|| path.clone()),
            path,
            has_sent_draft,
            query: Form::parse(parts.uri.query().unwrap_or_default().as_bytes()),
            origin: security::origin(&parts.headers),
            session,
            notice: CookieKind::Notice.read(&parts.headers),
            tenant,
        })
    }
}

impl FromRequestParts<Site> for TenantPage {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, site: &Site) -> Result<Self> {
        let visitor = Visitor::from_request_parts(parts, site).await?;
        let tenant = visitor.tenant.clone().ok_or(Code::NotFound)?;
        Ok(Self(visitor, tenant))
    }
}

impl<T: FromStr> FromRequestParts<Site> for LastParam<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, site: &Site) -> Result<Self> {
        let all = RawPathParams::from_request_parts(parts, site).await.ok();
        Ok(Self(all.and_then(|all| all.iter().last()?.1.parse().ok()).ok_or(Code::NotFound)?))
    }
}

impl Authorize<Site> for Visitor {
    type Rejection = Failure;

    async fn authorize(parts: &mut Parts, site: &Site, needs: Permission) -> Result<Self> {
        let visitor = Self::from_request_parts(parts, site).await?;
        visitor.actor.require(needs)?;
        Ok(visitor)
    }
}

impl Authorize<Site> for TenantPage {
    type Rejection = Failure;

    async fn authorize(parts: &mut Parts, site: &Site, needs: Permission) -> Result<Self> {
        let page = Self::from_request_parts(parts, site).await?;
        page.0.actor.require(needs)?;
        Ok(page)
    }
}

impl Visitor {
    pub fn store(&self) -> &Store {
        &self.site.store
    }

    pub fn now(&self) -> Time {
        self.store().clock.now()
    }

    pub fn last_seven_days(&self) -> Interval {
        Interval { start: self.now() - Duration::days(7), ..Interval::ALWAYS }
    }

    pub fn may(&self, permission: Permission) -> bool {
        self.actor.require(permission).is_ok()
    }

    pub fn is_admin(&self) -> bool {
        self.may(Permission::Administer)
    }

    pub fn manages_tenants(&self) -> bool {
        self.may(Permission::ManageTenants)
    }

    /// Tenants never see a shadow limit.
    pub fn sees_limits_in(&self, mode: impl Borrow<Mode>) -> bool {
        !self.is_portal || *mode.borrow() != Mode::Shadow
    }

    /// The prefix of the paths of the tenant's pages. Empty on a page that is about no tenant.
    pub fn tenant_path(&self) -> String {
        match &self.tenant {
            Some(tenant) if self.is_portal => links::portal_of(&tenant.public_id),
            Some(tenant) => format!("/tenants/{}", tenant.label()),
            None => String::new(),
        }
    }
}
