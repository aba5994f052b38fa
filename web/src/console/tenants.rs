//! The list of tenants, a tenant's usage page, and its settings.

use askama::Template;
use kontingent_catalog::{
    TenantScope, entries, portal,
    tenants::{self, Tenant},
};
use kontingent_domain::{Invalid, Name, Plan, Status, TenantChange};
use kontingent_http::{Allowed, may};
use kontingent_identity::PortalRights;
use kontingent_ledger::refusals::{self, RefusalTotal};
use kontingent_store::Page;

use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    humanize,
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

#[derive(Template)]
#[template(path = "console/tenant_form.html")]
struct Editor<'a> {
    v: &'a Visitor,
    form: &'a Form,
    plans: Vec<Name>,
    /// `None` for a new tenant.
    tenant: Option<&'a TenantScope>,
}

pub async fn plan_names(v: &Visitor) -> Result<Vec<Name>> {
    Ok(entries::all::<Plan>(v.store(), &v.actor).await?.into_keys().collect())
}

pub async fn list(v: Visitor) -> PageResult {
    let filter = v.query.read(
        "",
        &[
            ("search", FieldType::Text),
            ("plan", FieldType::Text),
            ("plan_version", FieldType::Count),
            ("status", FieldType::Text),
        ],
    )?;
    let page = tenants::list(v.store(), &v.actor, &filter, &v.query.paging()?).await?;
    v.page("Tenants", List { v: &v, page, plans: plan_names(&v).await? })
}

pub async fn show(TenantPage(v, tenant): TenantPage) -> PageResult {
    let (quotas, usage) = (Quotas::read(&v, &tenant).await?, Usage::read(&v, &tenant).await?);
    let refusals = refusals::totals(v.store(), &v.actor, Some(&tenant), None, usage.during).await?;
    v.page(tenant.label(), Detail { v: &v, tenant: &tenant, quotas, usage, refusals })
}

async fn editor(v: &Visitor, tenant: Option<&TenantScope>, form: &Form) -> PageResult {
    let title = if tenant.is_some() { "Settings" } else { "New tenant" };
    v.form_page(title, form, Editor { v, form, plans: plan_names(v).await?, tenant })
}

/// An optional text that is left empty clears the stored value.
fn read_change(form: &Form) -> Result<TenantChange, Invalid> {
    let fields = [
        ("name", FieldType::Text),
        ("plan", FieldType::Text),
        ("time_zone", FieldType::Text),
        ("billing_day", FieldType::Count),
        ("week_start", FieldType::Text),
    ];
    Ok(TenantChange {
        display_name: Some(form.optional("display_name", FieldType::Text)?),
        billing_reference: Some(form.optional("billing_reference", FieldType::Text)?),
        stripe: Some(form.optional("stripe", FieldType::Text)?),
        ..form.read("", &fields)?
    })
}

pub async fn new(Allowed(v, _): Allowed<Visitor, may::ManageTenants>) -> PageResult {
    editor(&v, None, &Form::parse(b"time_zone=UTC&billing_day=1")).await
}

pub async fn create(Allowed(v, _): Allowed<Visitor, may::ManageTenants>, form: Form) -> PageResult {
    let made: Result<_> = async {
        match tenants::create(v.store(), &v.actor, read_change(&form)?).await {
            Err(kontingent_store::Error::Conflict(_)) => {
                Err(Invalid::at("name", "another tenant has this name").into())
            }
            made => Ok(made?),
        }
    }
    .await;
    match made {
        Ok(_) => {
            v.redirect_with_notice(
                "The tenant is there. Now give it a key.",
                &format!("/tenants/{}/keys", form.get("name")),
            )
            .await
        }
        Err(failure) => editor(&v, None, &form.with_error(failure)?).await,
    }
}

/// What the settings form would overwrite.
fn editable_settings(tenant: &TenantScope) -> impl serde::Serialize {
    (
        &tenant.display_name,
        &tenant.billing_reference,
        tenant.calendars.latest(),
        tenant.stripe.latest(),
    )
}

pub async fn settings(TenantPage(v, tenant): TenantPage) -> PageResult {
    let mut form = Form::default();
    form.fill("", &tenants::get(v.store(), &tenant).await?);
    form.set_tag(&editable_settings(&tenant));
    editor(&v, Some(&tenant), &form).await
}

pub async fn update(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    form: Form,
) -> PageResult {
    let changed: Result<_> = async {
        form.check_unchanged(&editable_settings(&tenant))?;
        Ok(tenants::update(v.store(), &tenant, read_change(&form)?).await?)
    }
    .await;
    match changed {
        Ok(_) => v.redirect_with_notice("Saved.", &format!("{}/settings", v.tenant_path())).await,
        Err(failure) => editor(&v, Some(&tenant), &form.with_error(failure)?).await,
    }
}

pub async fn set_status(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    form: Form,
) -> PageResult {
    let change: TenantChange = form.read("", &[("status", FieldType::Text)])?;
    let (question, back) =
        (format!("Suspend {}?", tenant.label()), format!("{}/settings", v.tenant_path()));
    if change.status == Some(Status::Suspended) {
        v.confirm(
            &form,
            &question,
            "All of its requests are refused until you resume it. Its fee goes on.",
            &back,
        )?;
    }
    let status = tenants::update(v.store(), &tenant, change).await?.status;
    v.redirect_with_notice(&format!("The tenant is {}.", humanize::variant_name(status)), &back)
        .await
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

pub async fn delete(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    form: Form,
) -> PageResult {
    let consequence = "Its service ends now, and its open period is billed. Its names, keys and user ids are erased for good; its statements stay.";
    v.confirm(
        &form,
        &format!("Delete {}?", tenant.label()),
        consequence,
        &format!("{}/settings", v.tenant_path()),
    )?;
    kontingent_control::delete_tenant(v.store(), &tenant).await?;
    v.redirect_with_notice("The tenant is deleted.", "/tenants").await
}
