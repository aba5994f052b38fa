//! Tries a limit on a plan's tenants, enforces it, or takes it back. Nobody's prices change.

use askama::Template;
use kontingent_catalog::{
    entries,
    plans::{self, Cohort, Rollout},
};
use kontingent_domain::{Invalid, Limit, Mode, Name, PlanRef, RolloutStep, check_limits};
use kontingent_http::{Allowed, may};

use super::plans::{page, versions};
use crate::{
    PageResult, Result, consequences,
    cut_offs::NewLimits,
    forms::{Button, FieldType, Form, limits},
    humanize,
    question::Question,
    visitor::{LastParam, Visitor},
};

type Admin = Allowed<Visitor, may::Administer>;

#[derive(Template)]
#[template(path = "console/trial.html")]
struct TrialEditor<'a> {
    v: &'a Visitor,
    form: &'a Form,
    plan: &'a Name,
}

/// The limit that the field `limit` names, such as `daily@3`, with the name that it has in force.
async fn chosen_limit(v: &Visitor, plan: &Name, form: &Form) -> Result<(Name, Limit)> {
    let PlanRef { name, version } = form.required("limit", FieldType::Text)?;
    let versions = versions(v, plan).await?;
    let version = versions.iter().find(|own| version.is_none_or(|wanted| wanted == own.version));
    let limit = version.and_then(|version| version.definition.limits.get(&name));
    let limit = limit.ok_or_else(|| Invalid::at("limit", "the plan has no such limit"))?;
    Ok((if limit.mode == Mode::Shadow { name.in_force() } else { name }, limit.clone()))
}

pub async fn try_on(
    Allowed(v, _): Admin,
    LastParam(plan): LastParam<Name>,
    form: Form,
) -> PageResult {
    on_chosen_limit(&v, &plan, form, |name, limit| RolloutStep::Try { name, limit }).await
}

pub async fn end_trial(
    Allowed(v, _): Admin,
    LastParam(plan): LastParam<Name>,
    form: Form,
) -> PageResult {
    on_chosen_limit(&v, &plan, form, |name, _| RolloutStep::EndTrial { name }).await
}

pub async fn enforce(
    Allowed(v, _): Admin,
    LastParam(plan): LastParam<Name>,
    form: Form,
) -> PageResult {
    let only_on_trial = form.is_true("only_on_trial");
    on_chosen_limit(&v, &plan, form, |name, limit| RolloutStep::Enforce {
        name,
        limit,
        only_on_trial,
    })
    .await
}

pub async fn roll_back(
    Allowed(v, _): Admin,
    LastParam(plan): LastParam<Name>,
    form: Form,
) -> PageResult {
    on_chosen_limit(&v, &plan, form, |name, limit| RolloutStep::RollBack { name, limit }).await
}

async fn on_chosen_limit(
    v: &Visitor,
    plan: &Name,
    form: Form,
    step: impl FnOnce(Name, Limit) -> RolloutStep,
) -> PageResult {
    let taking = async {
        let (name, limit) = chosen_limit(v, plan, &form).await?;
        take(v, plan, &form, step(name, limit)).await
    };
    match taking.await {
        Err(failure) => page(v, plan, &form.with_error(failure)?).await,
        page => page,
    }
}

pub async fn restore(
    Allowed(v, _): Admin,
    LastParam(plan): LastParam<Name>,
    form: Form,
) -> PageResult {
    let restoring = async {
        let number: i32 = form.required("version", FieldType::Count)?;
        let version = versions(&v, &plan).await?.into_iter().find(|own| own.version == number);
        let version = version.ok_or_else(|| Invalid::new("the plan has no such version"))?;
        take(&v, &plan, &form, RolloutStep::Restore(version.definition.limits)).await
    };
    match restoring.await {
        Err(failure) => page(&v, &plan, &Form::default().with_error(failure)?).await,
        page => page,
    }
}

pub async fn new_trial(Allowed(v, _): Admin, LastParam(plan): LastParam<Name>) -> PageResult {
    versions(&v, &plan).await?;
    let mut form = Form::parse(b"type=token_bucket");
    if !v.query.get("limit").is_empty() {
        let (name, limit) = chosen_limit(&v, &plan, &v.query).await?;
        form.fill("", &limit.in_mode(Mode::Enforce));
        form.set("name", name);
    }
    form.set("tag", v.query.get("limit"));
    let form = v.draft_or(form).await?;
    v.editor_page("Try a limit", &form, TrialEditor { v: &v, form: &form, plan: &plan }).await
}

pub async fn submit_trial(
    Allowed(v, _): Admin,
    LastParam(plan): LastParam<Name>,
    mut form: Form,
) -> PageResult {
    if form.button() == Button::Save {
        match start_trial(&v, &plan, &form).await {
            Err(failure) => form = form.with_error(failure)?,
            page => return page,
        }
    }
    v.editor_page("Try a limit", &form, TrialEditor { v: &v, form: &form, plan: &plan }).await
}

async fn start_trial(v: &Visitor, plan: &Name, form: &Form) -> PageResult {
    let name = form.required::<Name>("name", FieldType::Text)?.in_force();
    let limit = limits::read_one(form, "")?;
    // An error's path starts with the limit's name, which this form's field names lack.
    check_limits([(&name, &limit)], &entries::all(v.store(), &v.actor).await?)
        .map_err(|invalid| Invalid { path: invalid.path[1..].into(), ..invalid })?;
    take(v, plan, form, RolloutStep::Try { name, limit }).await
}

/// Asks, and then takes the step for the tenants in the field `for`, or for all.
async fn take(v: &Visitor, plan: &Name, form: &Form, step: RolloutStep) -> PageResult {
    let rollout = Rollout { step: step.clone(), tenants: form.optional("for", FieldType::Names)? };
    let cohorts = match form.is_confirmed() {
        true => plans::roll_out(v.store(), &v.actor, plan, rollout).await,
        false => plans::propose_rollout(v.store(), &v.actor, plan, rollout).await,
    };
    let cohorts = cohorts.map_err(|error| match error {
        kontingent_store::Error::Invalid(invalid) if invalid.path == ["tenants"] => {
            Invalid::at("for", invalid.reason).into()
        }
        other => other,
    })?;
    if cohorts.is_empty() {
        return Err(Invalid::new("this would change nothing, for any tenant").into());
    }
    let (title, done) = wording(&step);
    let count: usize = cohorts.iter().map(|cohort| cohort.tenants.len()).sum();
    let has_new_tenants = cohorts.iter().any(|cohort| cohort.has_new_tenants);
    if form.is_confirmed() {
        let new = if has_new_tenants { ", and for new ones" } else { "" };
        let notice = format!("{done} for {}{new}.", humanize::plural(count, "tenant"));
        return v.redirect_with_notice(&notice, &format!("/plans/{plan}")).await;
    }
    let on_plan: i64 = versions(v, plan).await?.iter().map(|version| version.tenant_count).sum();
    let others = on_plan - count as i64;
    let mut new_limits = Vec::new();
    for Cohort { before, after, tenants, .. } in &cohorts {
        let own = |tenant| NewLimits { tenant, before: before.clone(), after: after.clone() };
        new_limits.extend(tenants.iter().map(own));
    }
    let question = cohorts.iter().fold(Question::new(title), describe);
    let question = question.with_cut_offs(v, &new_limits).await?
        .say_if(others > 0, format!("Nothing changes for {} of this plan.", humanize::plural(others, "other tenant")))
        .say_if(!has_new_tenants, "Nothing changes for new tenants.")
        .say("This takes effect within a second.")
        .say("Everybody keeps their prices, their scheduled moves, and any limit of their own with the same name.");
    v.ask(form, question).await
}

/// The question's title, and the start of the notice afterwards.
fn wording(step: &RolloutStep) -> (String, &'static str) {
    match step {
        RolloutStep::Try { name, .. } => {
            (format!("Try {name} in shadow?"), "The limit is on trial")
        }
        RolloutStep::EndTrial { name } => {
            (format!("End the trial of {name}?"), "The trial has ended")
        }
        RolloutStep::Enforce { name, .. } => (format!("Enforce {name}?"), "The limit is enforced"),
        RolloutStep::RollBack { name, .. } => {
            (format!("Roll back {name}?"), "The limit is rolled back")
        }
        RolloutStep::Restore(_) => {
            ("Restore these limits for everyone?".into(), "The limits are restored")
        }
    }
}

fn describe(
    question: Question,
    Cohort { before, after, tenants, later, has_new_tenants }: &Cohort,
) -> Question {
    let whom = match (tenants.len() + later.len(), has_new_tenants) {
        (0, _) => "new tenants".into(),
        (count, true) => format!("{}, and for new ones", humanize::plural(count, "tenant")),
        (count, false) => humanize::plural(count, "tenant"),
    };
    let mut changes = consequences::limit_changes(before, after);
    if changes.is_empty() {
        changes.push("Only notes or alerts change.".into());
    }
    let now = tenants.iter().map(|tenant| tenant.label().into());
    let later = later.iter().map(|name| format!("{name}, once its pending change happens"));
    question.list(format!("For {whom}:"), changes).list("They are:", now.chain(later))
}
