//! The list of tenants, and a tenant's usage page.

use askama::Template;
use axum::response::{IntoResponse, Redirect};
use kontingent_catalog::{
    TenantScope, entries, portal,
    tenants::{self, Tenant},
};
use kontingent_domain::{Name, Plan, Status};
use kontingent_http::{Allowed, may};
use kontingent_identity::PortalRights;
use kontingent_ledger::refusals::{self, RefusalTotal, Selection};
use kontingent_store::Page;

use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    humanize, links,
    tenant::{quotas::Quotas, usage::Usage},
    visitor::{TenantPage, Visitor},
};

#[derive(Template)]
#[template(path = "console/tenants.html")]
struct List<'a> {
    v: &'a Visitor,
    page: Page<Tenant>,
    plans: Vec<Name>,
}

#[derive(Template)]
#[template(path = "console/tenant.html")]
struct Detail<'a> {
    v: &'a Visitor,
    tenant: &'a TenantScope,
    quotas: Quotas<'a>,
    usage: Usage<'a>,
    refusals: Vec<RefusalTotal>,
}

pub async fn plan_names(v: &Visitor) -> Result<Vec<Name>> {
    Ok(entries::all::<Plan>(v.store(), &v.actor).await?.into_keys().collect())
}

pub async fn list(v: Visitor) -> PageResult {
    if !v.query.get("near_limit").is_empty() {
        let list = links::with_query("/near-limit", &[("percent", v.query.get("near_limit"))]);
        return Ok(Redirect::to(&list).into_response());
    }
    let filter = v.query.read(
        "",
        &[
            ("search", FieldType::Text),
            ("plan", FieldType::Text),
            ("plan_version", FieldType::Count),
            ("moving_to", FieldType::Text),
            ("region", FieldType::Text),
            ("status", FieldType::Text),
        ],
    )?;
    let page = tenants::list(v.store(), &v.actor, &filter, &v.query.paging()?).await?;
    v.page("Tenants", List { v: &v, page, plans: plan_names(&v).await? })
}

pub async fn show(TenantPage(v, tenant): TenantPage) -> PageResult {
    let (quotas, usage) = (Quotas::read(&v, &tenant).await?, Usage::read(&v, &tenant).await?);
    let selection = Selection { tenant: Some(&tenant), ..Selection::default() };
    let refusals = refusals::totals(v.store(), &v.actor, selection, usage.during).await?;
    v.page(tenant.label(), Detail { v: &v, tenant: &tenant, quotas, usage, refusals })
}

pub async fn create_portal_link(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    form: Form,
) -> PageResult {
    let rights =
        PortalRights { manage_keys: form.is_true("manage_keys"), ..PortalRights::default() };
    let link = portal::create_link(v.store(), &tenant, &v.site.public_url, rights).await?;
    v.show_secret(
        "A link to the portal",
        Some(link.url),
        "It signs in as this tenant, once, within five minutes.",
        &v.tenant_path(),
    )
    .await
}
