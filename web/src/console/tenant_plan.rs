//! A tenant's plan, its plan changes and its grants.

use askama::Template;
use kontingent_catalog::{
    TenantScope,
    tenants::{
        self, Tenant,
        grants::{self, Grant},
        plan_changes::{self, NewPlanChange, PlanChange, PlanChangeStatus},
    },
};
use kontingent_domain::{Cause, Limits, Name, Pricing, Rule};
use kontingent_http::{Allowed, may};
use kontingent_identity::Permission;
use kontingent_store::Page;

use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    humanize,
    visitor::{TenantPage, Visitor},
};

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
}

impl TenantPlan<'_> {
    fn is_own(&self, limit: &str) -> bool {
        self.tenant.limits.contains_key(limit)
    }

    fn quotas(&self) -> Vec<&Name> {
        self.limits
            .iter()
            .filter(|(_, limit)| matches!(limit.rule, Rule::Quota(_)))
            .map(|(name, _)| name)
            .collect()
    }
}

async fn page(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let store = v.store();
    let (versions, terms) = (tenant.versions(store).await?, tenant.timeline.current(v.now()));
    let page = TenantPlan {
        v,
        form,
        tenant: tenants::get(store, tenant).await?,
        limits: terms.all_limits(versions.get(terms.plan_version_id)),
        pricing: terms.prices(&versions).cloned(),
        plans: super::tenants::plan_names(v).await?,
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
    page(&v, &tenant, &form).await
}

async fn show_outcome<T>(
    v: &Visitor,
    tenant: &TenantScope,
    form: Form,
    outcome: Result<T>,
    notice: impl FnOnce(T) -> String,
) -> PageResult {
    match outcome {
        Ok(made) => {
            v.redirect_with_notice(&notice(made), &format!("{}/plan", v.tenant_path())).await
        }
        Err(failure) => page(v, tenant, &form.with_error(failure)?).await,
    }
}

pub async fn change_plan(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    form: Form,
) -> PageResult {
    let (name, has_prices) = (tenant.label(), tenant.timeline.current(v.now()).pricing.is_some());
    let is_same = tenants::get(v.store(), &tenant).await?.plan.as_deref() == Some(form.get("plan"));
    let (question, consequences) = match form.get("plan") {
        "" => (
            format!("End the service of {name}?"),
            vec!["From then on its requests are refused, and its period is billed."],
        ),
        plan => {
            let all = [
                (is_same, "It is on that plan already, and moves to the latest version."),
                (has_prices, "Its own prices end, and the plan's apply."),
                (form.is_true("reset_usage"), "Its quotas and tiers start again."),
            ];
            (
                format!("Move {name} to {plan}?"),
                all.into_iter().filter_map(|(holds, text)| holds.then_some(text)).collect(),
            )
        }
    };
    if !consequences.is_empty() {
        v.confirm(&form, &question, &consequences.join(" "), &format!("{}/plan", v.tenant_path()))?;
    }
    let outcome = async {
        let (id, plan, at) = (
            form.optional("id", FieldType::Text)?,
            form.optional("plan", FieldType::Text)?,
            form.required("at", FieldType::Text)?,
        );
        let new = NewPlanChange {
            id,
            plan,
            at,
            reset_usage: form.is_true("reset_usage"),
            limits: None,
            pricing: None,
        };
        Ok(plan_changes::create(v.store(), &tenant, new).await?.value.at)
    }
    .await;
    show_outcome(&v, &tenant, form, outcome, |at| {
        format!("The change takes effect on {}.", v.time(&at))
    })
    .await
}

pub async fn cancel(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    form: Form,
) -> PageResult {
    v.confirm(
        &form,
        "Cancel this plan change?",
        "The tenant stays on the plan before it.",
        &format!("{}/plan", v.tenant_path()),
    )?;
    let outcome =
        plan_changes::cancel(v.store(), &tenant, form.get("change")).await.map_err(Into::into);
    show_outcome(&v, &tenant, form, outcome, |()| "The change is cancelled.".into()).await
}

pub async fn grant(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::Bill>,
    form: Form,
) -> PageResult {
    let fields = [
        ("id", FieldType::Text),
        ("limit", FieldType::Text),
        ("count", FieldType::Count),
        ("reason", FieldType::Text),
    ];
    let outcome =
        async { Ok(grants::create(v.store(), &tenant, form.read("", &fields)?).await?) }.await;
    show_outcome(&v, &tenant, form, outcome, |_| "The grant is in force.".into()).await
}
