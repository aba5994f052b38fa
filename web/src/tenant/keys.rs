//! Listing, creating, pausing, rotating and revoking a tenant's keys.

use askama::Template;
use kontingent_catalog::{
    TenantScope,
    keys::{self, Filter, Key, KeyChange, NewKey},
    projects,
};
use kontingent_domain::{Mode, Per, Text, Time};
use kontingent_http::{Allowed, may};
use kontingent_identity::Permission;
use kontingent_store::{Page, Paging};

use crate::{
    PageResult, Result,
    forms::{FieldType, Form, only_new},
    humanize,
    question::Question,
    visitor::{TenantPage, Visitor},
};

const ADVICE: &str = "Send it with each request.";

#[derive(Template)]
#[template(path = "tenant/keys.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    page: Page<Key>,
    is_active: bool,
    /// Whether some limit counts each key separately.
    has_limits_per_key: bool,
    has_projects: bool,
}

impl List<'_> {
    /// Until when the secret before the last rotation works, if it still does.
    fn old_secret_works_until(&self, key: &Key) -> Option<Time> {
        let until = key.previous_secret_expires_at?.min(key.expires_at.unwrap_or(Time::END));
        (key.revoked_at.is_none() && until > self.v.now()).then_some(until)
    }
}

async fn page(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let is_active = !v.query.is_true("ended");
    let page = keys::list(
        v.store(),
        tenant,
        &Filter {
            active: Some(is_active),
            search: None,
            project: v.query.optional("project", FieldType::Text)?,
        },
        &v.query.paging()?,
    )
    .await?;
    let limits = tenant.timeline.current_limits(v.now(), &tenant.versions(v.store()).await?);
    let has_limits_per_key = page.items.iter().any(|key| key.limits.is_some())
        || limits.values().any(|limit| limit.per.contains(&Per::Key) && limit.mode != Mode::Shadow);
    let one = Paging { cursor: None, limit: Some(1) };
    let has_projects =
        !projects::list(v.store(), tenant, &Default::default(), &one).await?.items.is_empty();
    v.form_page("Keys", form, List { v, form, page, is_active, has_limits_per_key, has_projects })
}

pub async fn list(TenantPage(v, tenant): TenantPage) -> PageResult {
    let mut empty = Form::default();
    empty.set("project", v.query.get("project"));
    page(&v, &tenant, &v.draft_or(empty).await?).await
}

async fn create_from_form(v: &Visitor, tenant: &TenantScope, form: &Form) -> Result<Key> {
    let new = NewKey {
        name: Some(form.required("name", FieldType::Text)?),
        project: form.optional("project", FieldType::Text)?,
        expires_at: form.expiry("a key", &tenant.calendars, v.now())?,
        // Ignored in the portal: the error for an unknown operation lists all operations, which a
        // tenant must not see.
        operations: form.optional("operations", FieldType::Names)?.filter(|_| !v.is_portal),
        test: form.is_true("test"),
        ..NewKey::default()
    };
    only_new(keys::create(v.store(), tenant, new).await, "name", "another key has this name")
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

pub async fn rotate(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageKeys>,
    form: Form,
) -> PageResult {
    let (id, name) = chosen_key(&v, &tenant, &form).await?;
    if !form.is_confirmed() {
        let grace = form.field("grace", "The old secret works");
        let question = Question::new(format!("Give {name} a new secret?"))
            .say("The key keeps its name and its usage. Requests with the old secret are refused after the time that you choose.")
            .show(grace.select("1h=For another hour|1d=For another day|7d=For another week|0s=No longer"));
        return v.ask(&form, question).await;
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

pub async fn pause(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageKeys>,
    form: Form,
) -> PageResult {
    let (id, name) = chosen_key(&v, &tenant, &form).await?;
    if !form.is_confirmed() {
        let question = Question::new(format!("Pause the key {name}?"))
            .say("Requests with it are refused within a second, until it is resumed. It keeps its secret and its usage.");
        return v.ask(&form, question).await;
    }
    set_enabled(&v, &tenant, &id, false).await
}

pub async fn resume(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageKeys>,
    form: Form,
) -> PageResult {
    set_enabled(&v, &tenant, &form.required("key", FieldType::Text)?, true).await
}

async fn set_enabled(v: &Visitor, tenant: &TenantScope, id: &Text, enabled: bool) -> PageResult {
    let change = KeyChange { enabled: Some(enabled), ..KeyChange::default() };
    keys::update(v.store(), tenant, id, change).await?;
    let notice = if enabled { "The key works again." } else { "The key is paused." };
    v.redirect_to_tab(notice, "/keys").await
}

pub async fn revoke(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageKeys>,
    form: Form,
) -> PageResult {
    let (id, name) = chosen_key(&v, &tenant, &form).await?;
    if !form.is_confirmed() {
        let question = Question::new(format!("Revoke the key {name}?"))
            .say("Requests with it are refused within a second. This cannot be undone.");
        return v.ask(&form, question).await;
    }
    keys::revoke(v.store(), &tenant, &id).await?;
    v.redirect_to_tab("The key is revoked.", "/keys").await
}
