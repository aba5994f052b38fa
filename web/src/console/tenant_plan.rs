//! A tenant's plan, and its plan changes. The page also has its add-ons, discounts and grants.

use askama::Template;
use kontingent_catalog::{
    TenantScope,
    tenants::{
        self, Tenant,
        grants::{self, Grant},
        plan_changes::{self, NewPlanChange, PlanChange, PlanChangeStatus},
    },
};
use kontingent_domain::{Cause, Limits, Name, PlanRef, Pricing, Rule, Subscription, Time};
use kontingent_http::{Allowed, may};
use kontingent_identity::Permission;
use kontingent_store::Page;

use crate::{
    PageResult, Result, consequences,
    cut_offs::NewLimits,
    forms::{FieldType, Form},
    humanize,
    question::Question,
    tenant::extras::Extras,
    visitor::{TenantPage, Visitor},
};

const TIMES: &str = "now|period_end=At the period's end|term_end=At the end of the paid term";

#[derive(Template)]
#[template(path = "console/tenant_plan.html")]
struct TenantPlan<'a> {
    v: &'a Visitor,
    form: &'a Form,
    tenant: Tenant,
    limits: Limits,
    pricing: Option<Pricing>,
    plans: Vec<Name>,
    changes: Vec<PlanChange>,
    grants: Vec<Grant>,
    extras: Extras<'a>,
}

impl TenantPlan<'_> {
    fn is_own(&self, limit: &str) -> bool {
        self.tenant.limits.contains_key(limit)
    }

    /// Whether a later change for the same instant wins over this one.
    fn is_overridden(&self, change: &PlanChange) -> bool {
        change.cause != Cause::AddOn
            && self
                .changes
                .iter()
                .rfind(|other| other.at == change.at && other.cause != Cause::AddOn)
                .is_some_and(|last| last.id != change.id)
    }

    fn quotas(&self) -> Vec<&Name> {
        self.limits
            .iter()
            .filter(|(_, limit)| matches!(limit.rule, Rule::Quota(_)))
            .map(|(name, _)| name)
            .collect()
    }
}

pub(super) async fn page(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let store = v.store();
    let (versions, terms) = (tenant.versions(store).await?, tenant.timeline.current(v.now()));
    let page = TenantPlan {
        v,
        form,
        tenant: tenants::get(store, tenant).await?,
        limits: terms.all_limits(versions.get(terms.plan_version_id)),
        pricing: terms.prices(&versions).cloned(),
        plans: super::tenants::plan_names(v).await?,
        extras: Extras::new(v, tenant, &versions),
        changes: Page::all(async |paging| {
            plan_changes::list(store, tenant, &Default::default(), &paging).await
        })
        .await?,
        grants: Page::all(async |paging| grants::list(store, tenant, &paging).await).await?,
    };
    v.form_page("Plan", form, page)
}

pub async fn show(TenantPage(v, tenant): TenantPage) -> PageResult {
    let mut form = Form::default();
    tenants::get(v.store(), &tenant)
        .await?
        .plan
        .into_iter()
        .for_each(|plan| form.set("plan", plan));
    page(&v, &tenant, &v.draft_or(form).await?).await
}

pub async fn change_plan(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    form: Form,
) -> PageResult {
    match try_to_change(&v, &tenant, &form).await {
        Err(failure) => page(&v, &tenant, &form.with_error(failure)?).await,
        page => page,
    }
}

async fn try_to_change(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let (plan, version) = (form.optional("plan", FieldType::Text)?, form.shown_version()?);
    let new = NewPlanChange {
        id: form.optional("id", FieldType::Text)?,
        plan: plan.map(|name| PlanRef { name, version }),
        at: form.required("at", FieldType::Text)?,
        reset_usage: form.is_true("reset_usage"),
        restart_period: form.is_true("restart_period"),
        add_ons: Default::default(),
        limits: None,
        pricing: None,
        dry_run: false,
    };
    if !form.is_confirmed() {
        let (question, version) = question(v, tenant, new).await?;
        return v
            .ask(
                &version.map_or_else(|| form.clone(), |version| form.about_version(version)),
                question,
            )
            .await;
    }
    let at = plan_changes::create(v.store(), tenant, new).await?.value.at;
    let notice =
        format!("The change takes effect on {}.", humanize::time_in_zone(&tenant.calendars, at));
    v.redirect_to_tab(&notice, "/plan").await
}

/// Also returns the number of the version that the question is about.
async fn question(
    v: &Visitor,
    tenant: &TenantScope,
    new: NewPlanChange,
) -> Result<(Question, Option<i32>)> {
    let asked_for = new.at;
    let (change, proposal) = plan_changes::propose(v.store(), tenant, new).await?;
    let (name, versions) = (tenant.label(), &proposal.versions);
    let is_at_once = matches!(change.status, PlanChangeStatus::Applied);
    // Another change for the same instant never takes effect, so it is not what comes before.
    let just_before = if is_at_once { change.at } else { Time(change.at.0 - 1) };
    let (old, new) = (tenant.timeline.at(just_before), proposal.after.timeline.at(change.at));
    let when = match change.status {
        PlanChangeStatus::Applied => "at once".into(),
        PlanChangeStatus::Pending => {
            format!("on {}", humanize::time_in_zone(&tenant.calendars, change.at))
        }
    };
    let limits = |terms: &Subscription| terms.all_limits(versions.get(terms.plan_version_id));
    let question = match versions.get(new.plan_version_id) {
        None => Question::new(format!("End the service of {name}?")).say(format!(
            "It ends {when}. From then on its requests are refused, and its period is billed."
        )),
        Some(to) => {
            let had =
                versions.get(old.plan_version_id).into_iter().flat_map(|from| from.costs.keys());
            Question::new(format!("Move {name} to {}?", to.plan))
                .say(format!("It moves to version {} of {} {when}.", to.version, to.plan))
                .say_if(
                    change.at > asked_for.time(tenant, versions, proposal.now)?,
                    "The currency changes, so the move waits for the end of the period.",
                )
                .say_if(old.pricing.is_some(), "Its own prices end, and the plan's apply.")
                .say_if(change.reset_usage, "Its quotas and tiers start again.")
                .say_if(
                    change.restart_period,
                    format!(
                        "Its period ends on {}. A whole new one starts then, \
                         and with it the new fee.",
                        humanize::time_in_zone(
                            &tenant.calendars,
                            tenant.calendars.midnight_from(change.at)
                        )
                    ),
                )
                .list(
                    "Its prices change:",
                    consequences::price_changes(old.prices(versions), new.prices(versions)),
                )
                .list("Its limits change:", consequences::limit_changes(&limits(old), &limits(new)))
                .list(
                    "Its features change:",
                    consequences::feature_changes(tenant, versions, old, new),
                )
                .list(
                    "It loses these operations:",
                    had.filter(|own| !to.definition.allows(own)).map(Name::to_string),
                )
        }
    };
    let keeps_its_usage = is_at_once && !change.reset_usage;
    let changes =
        keeps_its_usage.then(|| NewLimits { tenant, before: limits(old), after: limits(new) });
    let question = question.with_cut_offs(v, changes.as_slice()).await?;
    Ok((question.with_effects(v, &proposal, change.at, Some(new)).await?, change.plan_version))
}

pub async fn cancel(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    form: Form,
) -> PageResult {
    match try_to_cancel(&v, &tenant, &form).await {
        Err(failure) => page(&v, &tenant, &form.with_error(failure)?).await,
        page => page,
    }
}

async fn try_to_cancel(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    if !form.is_confirmed() {
        let proposal =
            plan_changes::propose_cancelling(v.store(), tenant, form.get("change")).await?;
        let at = proposal.cancelled().next().map_or(proposal.now, |change| change.starts_at);
        let question = Question::new(format!("Cancel this plan change of {}?", tenant.label()));
        return v.ask(form, question.with_effects(v, &proposal, at, None).await?).await;
    }
    plan_changes::cancel(v.store(), tenant, form.get("change")).await?;
    v.redirect_to_tab("The change is cancelled.", "/plan").await
}
