//! The caps that a tenant sets on itself.

use askama::Template;
use futures_util::TryStreamExt;
use kontingent_catalog::{TenantScope, tenants::caps};
use kontingent_domain::Counts;
use kontingent_http::{Allowed, may};
use kontingent_identity::Permission;
use kontingent_ledger::report;

use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    humanize,
    visitor::{TenantPage, Visitor},
};

#[derive(Template)]
#[template(path = "tenant/caps.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    /// Names, with their limits as sentences.
    caps: Vec<(String, String)>,
}

fn page(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let caps = tenant.caps_in_force();
    let caps = caps.map(|cap| (cap.name().to_string(), humanize::limit(&cap.limit()))).collect();
    v.form_page("Caps", form, List { v, form, caps })
}

pub async fn list(TenantPage(v, tenant): TenantPage) -> PageResult {
    page(&v, &tenant, &Form::default())
}

async fn is_reached(v: &Visitor, tenant: &TenantScope, cap: &caps::NewCap) -> Result<bool> {
    let during = tenant.calendars.period(cap.period, v.now());
    let used = report::usage(&v.store().postgres.pool, tenant, during, &[])
        .await?
        .try_next()
        .await?
        .map(|line| line.sums)
        .unwrap_or_default();
    Ok(i128::from(cap.max)
        <= match cap.counts.unwrap_or(Counts::Units) {
            Counts::Requests => used.requests,
            Counts::Quantity => used.quantity,
            Counts::Units => used.units,
        })
}

pub async fn set(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageCaps>,
    form: Form,
) -> PageResult {
    let fields =
        [("max", FieldType::Count), ("counts", FieldType::Text), ("period", FieldType::Text)];
    if let Ok(cap) = form.read("", &fields)
        && is_reached(&v, &tenant, &cap).await?
    {
        let consequence = "That much has been used already, so requests are refused at once.";
        v.confirm(&form, "Set this cap?", consequence, &format!("{}/caps", v.tenant_path()))?;
    }
    let set: Result<_> = async {
        let cap = form.read("", &fields)?;
        Ok(caps::set(v.store(), &tenant, cap).await?)
    }
    .await;
    match set {
        Ok(_) => {
            v.redirect_with_notice("The cap is set.", &format!("{}/caps", v.tenant_path())).await
        }
        Err(failure) => page(&v, &tenant, &form.with_error(failure)?),
    }
}

pub async fn remove(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageCaps>,
    form: Form,
) -> PageResult {
    let back = format!("{}/caps", v.tenant_path());
    v.confirm(
        &form,
        "Remove this cap?",
        "Usage can then rise to what the plan allows, and be billed.",
        &back,
    )?;
    caps::remove(v.store(), &tenant, form.get("cap")).await?;
    v.redirect_with_notice("The cap is removed.", &back).await
}
