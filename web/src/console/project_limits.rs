//! The editor of a project's own limits.

use askama::Template;
use kontingent_catalog::{
    TenantScope,
    projects::{self, ProjectChange},
};
use kontingent_domain::Name;
use kontingent_http::{Allowed, may};

use crate::{
    PageResult, consequences,
    forms::{Button, Form, limits},
    question::Question,
    tenant::projects::path_of,
    visitor::{LastParam, TenantPage, Visitor},
};

#[derive(Template)]
#[template(path = "console/project_limits.html")]
struct Editor<'a> {
    v: &'a Visitor,
    form: &'a Form,
    name: &'a Name,
}

async fn editor(v: &Visitor, name: &Name, form: &Form) -> PageResult {
    v.editor_page("A project's limits", form, Editor { v, form, name }).await
}

pub async fn edit(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    LastParam(name): LastParam<Name>,
) -> PageResult {
    let (own, mut form) =
        (projects::get(v.store(), &tenant, &name).await?.limits.0, Form::default());
    form.set_tag(&own);
    form.fill_rows("limits", &own);
    editor(&v, &name, &v.draft_or(form).await?).await
}

pub async fn submit(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    LastParam(name): LastParam<Name>,
    mut form: Form,
) -> PageResult {
    if form.button() != Button::Save {
        form.apply_row_button();
        return editor(&v, &name, &form).await;
    }
    match save(&v, &tenant, &name, &form).await {
        Err(failure) => editor(&v, &name, &form.with_error(failure)?).await,
        page => page,
    }
}

async fn save(v: &Visitor, tenant: &TenantScope, name: &Name, form: &Form) -> PageResult {
    let before = projects::get(v.store(), tenant, name).await?.limits.0;
    form.check_unchanged(&before)?;
    let after = limits::read_all(form)?;
    if !form.is_confirmed() && after != before {
        let question = Question::new(format!("Change the limits of the project {name}?"))
            .list("Within a second:", consequences::limit_changes(&before, &after))
            .say("A quota or a budget counts its period's usage so far. If that is more already, requests are refused at once.");
        return v.ask(form, question).await;
    }
    projects::update(v.store(), tenant, name, |_| {
        Ok(ProjectChange { name: None, limits: Some(after) })
    })
    .await?;
    v.redirect_with_notice("The limits are in force.", &path_of(v, name)).await
}
