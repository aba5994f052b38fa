//! Listing, creating, rotating and revoking a tenant's keys.

use askama::Template;
use kontingent_catalog::{
    TenantScope,
    keys::{self, Filter, Key, NewKey},
};
use kontingent_domain::{Date, Text};
use kontingent_http::{Allowed, may};
use kontingent_identity::Permission;
use kontingent_store::Page;

use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    humanize,
    visitor::{TenantPage, Visitor},
};

const ADVICE: &str = "Copy it now: it is not shown again. Send it with each request.";

#[derive(Template)]
#[template(path = "tenant/keys.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    page: Page<Key>,
    is_active: bool,
}

async fn page(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let is_active = !v.query.is_true("ended");
    let page = keys::list(
        v.store(),
        tenant,
        &Filter { active: Some(is_active), search: None },
        &v.query.paging()?,
    )
    .await?;
    v.form_page("Keys", form, List { v, form, page, is_active })
}

pub async fn list(TenantPage(v, tenant): TenantPage) -> PageResult {
    page(&v, &tenant, &Form::default()).await
}

async fn create_from_form(v: &Visitor, tenant: &TenantScope, form: &Form) -> Result<Key> {
    let new = NewKey {
        name: Some(form.required("name", FieldType::Text)?),
        expires_at: form
            .optional::<Date>("expires_at", FieldType::Text)?
            .map(|day| tenant.calendars.start_of(day)),
        // Ignored in the portal: the error for an unknown operation lists all operations, which a
        // tenant must not see.
        operations: form.optional("operations", FieldType::Names)?.filter(|_| !v.is_portal),
        ..NewKey::default()
    };
    if new.expires_at.is_some_and(|end| end <= v.now()) {
        return Err(kontingent_domain::Invalid::at(
            "expires_at",
            "choose a day after today: a key ends when that day begins",
        )
        .into());
    }
    let made = keys::create(v.store(), tenant, new).await?;
    Ok(made.only_new("name", "another key has this name")?)
}

pub async fn create(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageKeys>,
    form: Form,
) -> PageResult {
    match create_from_form(&v, &tenant, &form).await {
        Ok(key) => {
            v.show_secret("The new key", key.secret, ADVICE, &format!("{}/keys", v.tenant_path()))
                .await
        }
        Err(failure) => page(&v, &tenant, &form.with_error(failure)?).await,
    }
}

/// The id of the key that the form names, and a name to show for it.
async fn chosen_key(v: &Visitor, tenant: &TenantScope, form: &Form) -> Result<(Text, String)> {
    let id: Text = form.required("key", FieldType::Text)?;
    let key = keys::get(v.store(), tenant, &id).await?;
    Ok((id, key.name.unwrap_or(key.id.to_string())))
}

#[derive(Template)]
#[template(path = "tenant/rotate.html")]
struct Rotate<'a> {
    v: &'a Visitor,
    form: &'a Form,
    name: String,
}

pub async fn rotate(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageKeys>,
    form: Form,
) -> PageResult {
    let (id, name) = chosen_key(&v, &tenant, &form).await?;
    if !form.is_true("confirmed") {
        return v.page("Rotate a key", Rotate { v: &v, form: &form, name });
    }
    let key =
        keys::rotate(v.store(), &tenant, &id, form.read("", &[("grace", FieldType::Duration)])?)
            .await?;
    v.show_secret(
        &format!("The new secret of {name}"),
        key.secret,
        ADVICE,
        &format!("{}/keys", v.tenant_path()),
    )
    .await
}

pub async fn revoke(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageKeys>,
    form: Form,
) -> PageResult {
    let ((id, name), back) =
        (chosen_key(&v, &tenant, &form).await?, format!("{}/keys", v.tenant_path()));
    let consequence = "Requests with it are refused within a second. This cannot be undone.";
    v.confirm(&form, &format!("Revoke the key {name}?"), consequence, &back)?;
    keys::revoke(v.store(), &tenant, &id).await?;
    v.redirect_with_notice("The key is revoked.", &back).await
}
