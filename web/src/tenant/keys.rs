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
    Result, Shown,
    forms::{Form, Kind},
    humanize,
    visitor::{At, Visitor},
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

async fn page(v: &Visitor, tenant: &TenantScope, form: &Form) -> Shown {
    let is_active = !v.query.is("ended");
    let page = keys::list(
        v.store(),
        tenant,
        &Filter { active: Some(is_active), search: None },
        &v.query.paging()?,
    )
    .await?;
    v.form_page("Keys", form, List { v, form, page, is_active })
}

pub async fn list(At(v, tenant): At) -> Shown {
    page(&v, &tenant, &Form::default()).await
}

async fn make(v: &Visitor, tenant: &TenantScope, form: &Form) -> Result<Key> {
    let new = NewKey {
        name: Some(form.required("name", Kind::Text)?),
        expires_at: form
            .optional::<Date>("expires_at", Kind::Text)?
            .map(|day| tenant.calendars.start_of(day)),
        // Its error would list operations that are not the tenant's to know.
        operations: form.optional("operations", Kind::Names)?.filter(|_| !v.is_portal),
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

pub async fn create(Allowed(At(v, tenant), _): Allowed<At, may::ManageKeys>, form: Form) -> Shown {
    match make(&v, &tenant, &form).await {
        Ok(key) => v.reveal("The new key", key.secret, ADVICE, &format!("{}/keys", v.base())).await,
        Err(failure) => page(&v, &tenant, &form.failed(failure)?).await,
    }
}

/// The form's key, and what a question calls it.
async fn chosen(v: &Visitor, tenant: &TenantScope, form: &Form) -> Result<(Text, String)> {
    let id: Text = form.required("key", Kind::Text)?;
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

pub async fn rotate(Allowed(At(v, tenant), _): Allowed<At, may::ManageKeys>, form: Form) -> Shown {
    let (id, name) = chosen(&v, &tenant, &form).await?;
    if !form.is("confirmed") {
        return v.page("Rotate a key", Rotate { v: &v, form: &form, name });
    }
    let key =
        keys::rotate(v.store(), &tenant, &id, form.read("", &[("grace", Kind::Duration)])?).await?;
    v.reveal(
        &format!("The new secret of {name}"),
        key.secret,
        ADVICE,
        &format!("{}/keys", v.base()),
    )
    .await
}

pub async fn revoke(Allowed(At(v, tenant), _): Allowed<At, may::ManageKeys>, form: Form) -> Shown {
    let ((id, name), back) = (chosen(&v, &tenant, &form).await?, format!("{}/keys", v.base()));
    let consequence = "Requests with it are refused within a second. This cannot be undone.";
    v.confirm(&form, &format!("Revoke the key {name}?"), consequence, &back)?;
    keys::revoke(v.store(), &tenant, &id).await?;
    v.done("The key is revoked.", &back).await
}
