//! The caps that a tenant sets on itself.

use askama::Template;
use kontingent_catalog::{TenantScope, tenants::caps};
use kontingent_http::{Allowed, may};
use kontingent_identity::Permission;

use crate::{
    PageResult,
    cut_offs::cap_is_used_up,
    forms::{FieldType, Form},
    humanize,
    question::Question,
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
    page(&v, &tenant, &v.draft_or(Form::default()).await?)
}

pub async fn set(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageCaps>,
    form: Form,
) -> PageResult {
    match try_to_set(&v, &tenant, &form).await {
        Err(failure) => page(&v, &tenant, &form.with_error(failure)?),
        page => page,
    }
}

async fn try_to_set(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let fields =
        [("max", FieldType::Count), ("counts", FieldType::Text), ("period", FieldType::Text)];
    let new: caps::NewCap = form.read("", &fields)?;
    let limit = new.check()?.limit();
    if !form.is_confirmed() && cap_is_used_up(v, tenant, &limit).await? {
        let question = Question::new(format!("Set a cap of {}?", humanize::limit(&limit)))
            .say("That much has been used already, so requests are refused at once.");
        return v.ask(form, question).await;
    }
    caps::set(v.store(), tenant, new).await?;
    v.redirect_with_notice("The cap is set.", &format!("{}/caps", v.tenant_path())).await
}

pub async fn remove(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageCaps>,
    form: Form,
) -> PageResult {
    let back = format!("{}/caps", v.tenant_path());
    if !form.is_confirmed() {
        let question = Question::new("Remove this cap?")
            .say("From now on, usage can rise to what the plan allows, and is billed.");
        return v.ask(&form, question).await;
    }
    caps::remove(v.store(), &tenant, form.get("cap")).await?;
    v.redirect_with_notice("The cap is removed.", &back).await
}
