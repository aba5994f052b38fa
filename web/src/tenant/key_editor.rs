//! The editor of one key. Its operations and limits are the operator's, so the portal leaves them out.

use askama::Template;
use kontingent_catalog::{
    TenantScope,
    keys::{self, Key, KeyChange},
};
use kontingent_domain::Text;
use kontingent_http::{Allowed, may};

use crate::{
    PageResult, Result, consequences,
    forms::{Button, FieldType, Form, if_taken, limits},
    humanize,
    question::Question,
    visitor::{LastParam, TenantPage, Visitor},
};

#[derive(Template)]
#[template(path = "tenant/key.html")]
struct Editor<'a> {
    v: &'a Visitor,
    form: &'a Form,
    key: &'a Key,
}

async fn editor(v: &Visitor, key: &Key, form: &Form) -> PageResult {
    v.editor_page("Key", form, Editor { v, form, key }).await
}

/// What the form edits.
fn state(key: &Key) -> impl serde::Serialize {
    (&key.name, &key.project, key.expires_at, &key.operations, &key.limits)
}

fn day_of_expiry(v: &Visitor, key: &Key) -> String {
    key.expires_at.map(|end| v.format_time(end, "%F")).unwrap_or_default()
}

pub async fn edit(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageKeys>,
    LastParam(id): LastParam,
) -> PageResult {
    let (key, mut form) = (keys::get(v.store(), &tenant, &id).await?, Form::default());
    form.fill("", &serde_json::json!({"name": key.name, "project": key.project, "operations": key.operations}));
    form.set("expires_at", day_of_expiry(&v, &key));
    form.fill_rows("limits", &key.limits.as_deref().cloned().unwrap_or_default());
    form.set_tag(&state(&key));
    editor(&v, &key, &v.draft_or(form).await?).await
}

pub async fn submit(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageKeys>,
    LastParam(id): LastParam,
    mut form: Form,
) -> PageResult {
    let key = keys::get(v.store(), &tenant, &id).await?;
    if form.button() != Button::Save {
        form.apply_row_button();
        return editor(&v, &key, &form).await;
    }
    match save(&v, &tenant, &id, &key, &form).await {
        Err(failure) => editor(&v, &key, &form.with_error(failure)?).await,
        page => page,
    }
}

async fn save(v: &Visitor, tenant: &TenantScope, id: &Text, key: &Key, form: &Form) -> PageResult {
    form.check_unchanged(&state(key))?;
    let change = read(v, tenant, key, form)?;
    let question = question(v, key, &change);
    if !form.is_confirmed() && question.has_points() {
        return v.ask(form, question).await;
    }
    let updated = keys::update(v.store(), tenant, id, change).await;
    updated.map_err(if_taken("name", "another key has this name"))?;
    v.redirect_to_tab("The key is saved.", "/keys").await
}

fn read(v: &Visitor, tenant: &TenantScope, key: &Key, form: &Form) -> Result<KeyChange> {
    // An expiry that was set through the API keeps its time of day.
    let has_new_expiry = form.get("expires_at") != day_of_expiry(v, key);
    let mut change = KeyChange {
        name: Some(form.optional("name", FieldType::Text)?),
        project: Some(form.optional("project", FieldType::Text)?),
        expires_at: has_new_expiry
            .then(|| form.expiry("a key", &tenant.calendars, v.now()))
            .transpose()?,
        ..KeyChange::default()
    };
    if !v.is_portal {
        change.operations = Some(form.optional("operations", FieldType::Names)?);
        change.limits = Some(Some(limits::read_all(form)?));
    }
    Ok(change)
}

fn question(v: &Visitor, key: &Key, change: &KeyChange) -> Question {
    let project = change.project.iter().filter(|new| new.as_deref() != key.project.as_deref());
    let project = project.map(|new| match new {
        Some(name) => format!("It counts toward the project {name}, and under its limits."),
        None => "It no longer counts toward its project.".into(),
    });
    let operations =
        change.operations.iter().filter(|new| new.as_ref() != key.operations.as_deref());
    let operations = operations.map(|new| match new {
        Some(names) => format!("It is refused for all but {}.", humanize::list(names)),
        None => "It can ask for all that the plan has.".into(),
    });
    let before = key.limits.as_deref().cloned().unwrap_or_default();
    let limits =
        change.limits.iter().flatten().flat_map(|new| consequences::limit_changes(&before, new));
    let ends =
        change.expires_at.flatten().map(|end| format!("It stops working on {}.", v.time(&end)));
    let question = Question::new("Change this key?")
        .list("Within a second:", project.chain(operations).chain(limits));
    ends.into_iter().fold(question, Question::say)
}
