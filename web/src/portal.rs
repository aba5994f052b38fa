//! The pages that only a tenant has. Its others are under `tenant/`.

use askama::Template;
use axum::{
    extract::State,
    http::Method,
    response::{IntoResponse, Redirect},
};
use kontingent_catalog::{portal, tenants::Tenant};
use kontingent_domain::{Limit, Mode, Name, Pricing};
use kontingent_store::Error;

use crate::{
    Shown, Site,
    failure::{Failure, notice},
    forms::Form,
    humanize,
    security::CookieKind,
    tenant::{quotas::Quotas, usage::Usage},
    visitor::{At, Last, Visitor},
};

pub async fn enter(site: State<Site>, method: Method, Last(link): Last) -> Shown {
    // Link checkers ask with HEAD, and must not use the link up.
    if method == Method::HEAD {
        return Ok(().into_response());
    }
    let session = match portal::start_session(&site.store, &link).await {
        Err(Error::UnknownToken) => return Err(Failure::PortalEnded),
        session => session?,
    };
    Ok(CookieKind::Portal.set(
        Redirect::to("/portal").into_response(),
        session.reveal(),
        portal::SESSION_LIFE,
    ))
}

pub async fn sign_out(v: Visitor, _: Form) -> Shown {
    portal::end_session(v.store(), &v.session).await?;
    Ok(CookieKind::Portal.clear(notice(200, "You have signed out", "You can close this page.")))
}

#[derive(Template)]
#[template(source = r#"<h1>What you have left</h1>{{ quotas }}{{ usage }}"#, ext = "html")]
struct Home<'a> {
    quotas: Quotas<'a>,
    usage: Usage<'a>,
}

pub async fn home(At(v, tenant): At) -> Shown {
    v.page(
        "Usage",
        Home { quotas: Quotas::read(&v, &tenant).await?, usage: Usage::read(&v, &tenant).await? },
    )
}

#[derive(Template)]
#[template(path = "tenant/plan.html")]
struct Plan<'a> {
    v: &'a Visitor,
    tenant: Tenant,
    limits: Vec<(Name, Limit)>,
    pricing: Option<Pricing>,
    /// With their routes and costs.
    operations: Vec<(Name, String, i64)>,
}

pub async fn plan(At(v, tenant): At) -> Shown {
    let sold = v.site.enforcer.operations_sold_to(&tenant).await?;
    let (terms, versions) = (tenant.timeline.current(v.now()), tenant.versions(v.store()).await?);
    let limits = terms
        .all_limits(versions.get(terms.plan_version_id))
        .into_iter()
        .filter(|(_, limit)| limit.mode != Mode::Shadow)
        .collect();
    let pricing = terms.prices(&versions).cloned();
    let tenant = kontingent_catalog::tenants::get(v.store(), &tenant).await?;
    let operations =
        sold.into_iter().map(|(name, routes, cost)| (name, humanize::list(routes), cost)).collect();
    v.page("Plan", Plan { v: &v, tenant, limits, pricing, operations })
}
