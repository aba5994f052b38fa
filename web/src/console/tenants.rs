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
    Result, Shown,
    forms::{Form, Kind},
    humanize,
    tenant::{quotas::Quotas, usage::Usage},
    visitor::{At, Visitor},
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
struct One<'a> {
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
    /// `None` for a new one.
    tenant: Option<&'a TenantScope>,
}

pub async fn plan_names(v: &Visitor) -> Result<Vec<Name>> {
    Ok(entries::all::<Plan>(v.store(), &v.actor).await?.into_keys().collect())
}

pub async fn list(v: Visitor) -> Shown {
    let filter = v.query.read(
        "",
        &[
            ("search", Kind::Text),
            ("plan", Kind::Text),
            ("plan_version", Kind::Count),
            ("status", Kind::Text),
        ],
    )?;
    let page = tenants::list(v.store(), &v.actor, &filter, &v.query.paging()?).await?;
    v.page("Tenants", List { v: &v, page, plans: plan_names(&v).await? })
}

pub async fn show(At(v, tenant): At) -> Shown {
    let (quotas, usage) = (Quotas::read(&v, &tenant).await?, Usage::read(&v, &tenant).await?);
    let refusals = refusals::totals(v.store(), &v.actor, Some(&tenant), None, usage.during).await?;
    v.page(tenant.label(), One { v: &v, tenant: &tenant, quotas, usage, refusals })
}

async fn editor(v: &Visitor, tenant: Option<&TenantScope>, form: &Form) -> Shown {
    let title = if tenant.is_some() { "Settings" } else { "New tenant" };
    v.form_page(title, form, Editor { v, form, plans: plan_names(v).await?, tenant })
}

/// A text that is left empty is cleared.
fn read(form: &Form) -> Result<TenantChange, Invalid> {
    let fields = [
        ("name", Kind::Text),
        ("plan", Kind::Text),
        ("time_zone", Kind::Text),
        ("billing_day", Kind::Count),
        ("week_start", Kind::Text),
    ];
    Ok(TenantChange {
        display_name: Some(form.optional("display_name", Kind::Text)?),
        billing_reference: Some(form.optional("billing_reference", Kind::Text)?),
        stripe: Some(form.optional("stripe", Kind::Text)?),
        ..form.read("", &fields)?
    })
}

pub async fn new(Allowed(v, _): Allowed<Visitor, may::ManageTenants>) -> Shown {
    editor(&v, None, &Form::parse(b"time_zone=UTC&billing_day=1")).await
}

pub async fn create(Allowed(v, _): Allowed<Visitor, may::ManageTenants>, form: Form) -> Shown {
    let made: Result<_> = async {
        match tenants::create(v.store(), &v.actor, read(&form)?).await {
            Err(kontingent_store::Error::Conflict(_)) => {
                Err(Invalid::at("name", "another tenant has this name").into())
            }
            made => Ok(made?),
        }
    }
    .await;
    match made {
        Ok(_) => {
            v.done(
                "The tenant is there. Now give it a key.",
                &format!("/tenants/{}/keys", form.get("name")),
            )
            .await
        }
        Err(failure) => editor(&v, None, &form.failed(failure)?).await,
    }
}

fn details(tenant: &TenantScope) -> impl serde::Serialize {
    (
        &tenant.display_name,
        &tenant.billing_reference,
        tenant.calendars.latest(),
        tenant.stripe.latest(),
    )
}

pub async fn settings(At(v, tenant): At) -> Shown {
    let mut form = Form::default();
    form.fill("", &tenants::get(v.store(), &tenant).await?);
    form.remember(&details(&tenant));
    editor(&v, Some(&tenant), &form).await
}

pub async fn update(
    Allowed(At(v, tenant), _): Allowed<At, may::ManageTenants>,
    form: Form,
) -> Shown {
    let changed: Result<_> = async {
        form.check_unchanged(&details(&tenant))?;
        Ok(tenants::update(v.store(), &tenant, read(&form)?).await?)
    }
    .await;
    match changed {
        Ok(_) => v.done("Saved.", &format!("{}/settings", v.base())).await,
        Err(failure) => editor(&v, Some(&tenant), &form.failed(failure)?).await,
    }
}

pub async fn set_status(
    Allowed(At(v, tenant), _): Allowed<At, may::ManageTenants>,
    form: Form,
) -> Shown {
    let change: TenantChange = form.read("", &[("status", Kind::Text)])?;
    let (question, back) =
        (format!("Suspend {}?", tenant.label()), format!("{}/settings", v.base()));
    if change.status == Some(Status::Suspended) {
        v.confirm(
            &form,
            &question,
            "All of its requests are refused until you resume it. Its fee goes on.",
            &back,
        )?;
    }
    let status = tenants::update(v.store(), &tenant, change).await?.status;
    v.done(&format!("The tenant is {}.", humanize::name(status)), &back).await
}

pub async fn open_portal(
    Allowed(At(v, tenant), _): Allowed<At, may::ManageTenants>,
    form: Form,
) -> Shown {
    let rights = PortalRights { manage_keys: form.is("manage_keys"), ..PortalRights::default() };
    let link = portal::create_link(v.store(), &tenant, &v.site.public_url, rights).await?;
    v.reveal(
        "A link to the portal",
        Some(link.url),
        "It signs in as this tenant, once, within five minutes.",
        &v.base(),
    )
    .await
}

pub async fn delete(
    Allowed(At(v, tenant), _): Allowed<At, may::ManageTenants>,
    form: Form,
) -> Shown {
    let consequence = "Its service ends now, and its open period is billed. Its names, keys and user ids are erased for good; its statements stay.";
    v.confirm(
        &form,
        &format!("Delete {}?", tenant.label()),
        consequence,
        &format!("{}/settings", v.base()),
    )?;
    kontingent_control::delete_tenant(v.store(), &tenant).await?;
    v.done("The tenant is deleted.", "/tenants").await
}
