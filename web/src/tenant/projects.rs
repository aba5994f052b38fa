//! A tenant's projects, each with its budget and what it has left.

use askama::Template;
use kontingent_catalog::{
    TenantScope,
    projects::{self, Filter, NewProject, Project, ProjectChange},
};
use kontingent_domain::{Currency, Invalid, Limits, Money, Name, Per};
use kontingent_http::{Allowed, Code, may};
use kontingent_identity::Permission;
use kontingent_ledger::totals::Scope;
use kontingent_store::{Error, Page};

use super::cards::Cards;
use crate::{
    PageResult, Result,
    forms::{FieldType, Form, only_new},
    humanize,
    question::Question,
    visitor::{LastParam, TenantPage, Visitor},
};

#[derive(Template)]
#[template(path = "tenant/projects.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    page: Page<Project>,
    /// `None` unless the tenant's usage has prices.
    currency: Option<Currency>,
}

#[derive(Template)]
#[template(path = "tenant/project.html")]
struct Detail<'a> {
    v: &'a Visitor,
    form: &'a Form,
    project: Project,
    currency: Option<Currency>,
    /// `None` while Redis is down.
    cards: Option<Cards<'a>>,
}

async fn currency(v: &Visitor, tenant: &TenantScope) -> Result<Option<Currency>> {
    let versions = tenant.versions(v.store()).await?;
    Ok(tenant.spend_currency(&versions, v.now()))
}

async fn list_page(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let filter = Filter { search: v.query.optional("search", FieldType::Text)? };
    let page = projects::list(v.store(), tenant, &filter, &v.query.paging()?).await?;
    v.form_page("Projects", form, List { v, form, page, currency: currency(v, tenant).await? })
}

pub async fn list(TenantPage(v, tenant): TenantPage) -> PageResult {
    list_page(&v, &tenant, &v.draft_or(Form::default()).await?).await
}

pub async fn create(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageKeys>,
    form: Form,
) -> PageResult {
    match try_to_create(&v, &tenant, &form).await {
        Ok(project) => {
            v.redirect_with_notice("The project is created.", &path_of(&v, &project.name)).await
        }
        Err(failure) => list_page(&v, &tenant, &form.with_error(failure)?).await,
    }
}

async fn try_to_create(v: &Visitor, tenant: &TenantScope, form: &Form) -> Result<Project> {
    let name = form.required("name", FieldType::Text)?;
    let limits =
        Project::limits_with_budget(Limits::new(), form.optional("budget", FieldType::Money)?)?;
    let created = projects::create(v.store(), tenant, NewProject { name, limits }).await;
    only_new(created.map_err(in_budget_field), "name", "another project has this name")
}

/// These forms have one field for all that can be wrong with a project's limits.
fn in_budget_field(error: Error) -> Error {
    match error {
        Error::Invalid(invalid) => Invalid { path: vec!["budget".into()], ..invalid }.into(),
        other => other,
    }
}

pub fn path_of(v: &Visitor, project: &str) -> String {
    format!("{}/projects/{project}", v.tenant_path())
}

async fn detail_page(
    v: &Visitor,
    tenant: &TenantScope,
    name: &Name,
    form: Option<Form>,
) -> PageResult {
    let project = projects::get(v.store(), tenant, name).await?;
    let cards = match v
        .site
        .enforcer
        .quota(tenant, Scope { project: Some(project.id), ..Scope::default() })
        .await
    {
        Err(problem) if problem.code == Code::Unavailable => None,
        quota => {
            let mut quota = quota?;
            let is_own = |limit: &kontingent_domain::Limit| {
                limit.per.contains(&Per::Project)
                    && limit.rule.period().is_some()
                    && v.sees_limits_in(limit.mode)
            };
            quota.budgets.retain(|budget| is_own(&budget.counter.limit));
            let quotas = quota.limits.into_iter().filter(|own| is_own(&own.claim.counter.limit));
            let quotas = quotas.map(|own| (own, String::new())).collect();
            Some(Cards { v, tenant, balance: None, credit: None, budgets: quota.budgets, quotas })
        }
    };
    let mut stored = Form::default();
    project.budget().iter().for_each(|amount| stored.set("budget", amount));
    let form = &match form {
        Some(form) => form,
        None => v.draft_or(stored).await?,
    };
    v.form_page(
        name,
        form,
        Detail { v, form, project, currency: currency(v, tenant).await?, cards },
    )
}

pub async fn show(
    TenantPage(v, tenant): TenantPage,
    LastParam(name): LastParam<Name>,
) -> PageResult {
    detail_page(&v, &tenant, &name, None).await
}

pub async fn set_budget(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageKeys>,
    LastParam(name): LastParam<Name>,
    form: Form,
) -> PageResult {
    match try_to_set_budget(&v, &tenant, &name, &form).await {
        Err(failure) => detail_page(&v, &tenant, &name, Some(form.with_error(failure)?)).await,
        page => page,
    }
}

async fn try_to_set_budget(
    v: &Visitor,
    tenant: &TenantScope,
    name: &Name,
    form: &Form,
) -> PageResult {
    let amount: Option<Money> = form.optional("budget", FieldType::Money)?;
    let before = projects::get(v.store(), tenant, name).await?;
    Project::limits_with_budget(before.limits.0.clone(), amount)?;
    let question = match (before.budget(), amount) {
        (Some(_), None) => Some(Question::new(format!("Remove the budget of {name}?")).say("From now on, its usage can rise to what the account allows, and is billed.")),
        (before, Some(amount)) if before.is_none_or(|before| amount < before) => Some(
            Question::new(format!("Give {name} a budget of {} a month?", humanize::number(amount)))
                .say("It counts this month's usage so far. If that costs more already, the project's paid requests are refused at once."),
        ),
        _ => None,
    };
    if let Some(question) = question.filter(|_| !form.is_confirmed()) {
        return v.ask(form, question).await;
    }
    let change = |project: &Project| {
        Ok(ProjectChange {
            name: None,
            limits: Some(Project::limits_with_budget(project.limits.0.clone(), amount)?),
        })
    };
    projects::update(v.store(), tenant, name, change).await.map_err(in_budget_field)?;
    v.redirect_with_notice("The budget is saved.", &path_of(v, name)).await
}

pub async fn delete(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageKeys>,
    LastParam(name): LastParam<Name>,
    form: Form,
) -> PageResult {
    if !form.is_confirmed() {
        let question = Question::new(format!("Delete the project {name}?"))
            .say("Requests that name it are refused within a second. Its usage stays in reports and on the bill.")
            .say("Its keys must have been revoked.");
        return v.ask(&form, question).await;
    }
    match projects::delete(v.store(), &tenant, &name).await {
        Ok(()) => v.redirect_to_tab("The project is deleted.", "/projects").await,
        Err(error) => detail_page(&v, &tenant, &name, Some(form.with_error(error)?)).await,
    }
}
