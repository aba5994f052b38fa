//! A tenant's plan, its own limits and its grants.

use askama::Template;
use kontingent_catalog::{
    Page, Permission, TenantScope,
    tenants::{
        self, Tenant,
        grants::{self, Grant},
        plan_changes::{self, NewPlanChange, PlanChange, PlanChangeStatus},
    },
};
use kontingent_domain::{Cause, Limits, Name, OwnLimits, Pricing, Rule, TenantChange};

use crate::{
    Result, Shown,
    forms::{Form, Kind, limits},
    visitor::{At, ToBill, ToManage, Visitor},
    words,
};

#[derive(Template)]
#[template(path = "console/terms.html")]
struct Terms<'a> {
    v: &'a Visitor,
    form: &'a Form,
    tenant: Tenant,
    limits: Limits,
    pricing: Option<Pricing>,
    plans: Vec<Name>,
    changes: Vec<PlanChange>,
    grants: Vec<Grant>,
}

impl Terms<'_> {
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

#[derive(Template)]
#[template(path = "console/own_limits.html")]
struct Own<'a> {
    v: &'a Visitor,
    form: &'a Form,
    of_plan: Limits,
}

async fn page(v: &Visitor, tenant: &TenantScope, form: &Form) -> Shown {
    let catalog = v.catalog();
    let (versions, terms) = (tenant.versions(catalog).await?, tenant.timeline.current(v.now()));
    let page = Terms {
        v,
        form,
        tenant: tenants::get(catalog, tenant).await?,
        limits: terms.all_limits(versions.get(terms.plan_version_id)),
        pricing: terms.prices(&versions).cloned(),
        plans: super::tenants::plan_names(v).await?,
        changes: Page::all(async |paging| {
            plan_changes::list(catalog, tenant, &Default::default(), &paging).await
        })
        .await?,
        grants: Page::all(async |paging| grants::list(catalog, tenant, &paging).await).await?,
    };
    v.form_page("Plan", form, page)
}

pub async fn show(At(v, tenant): At) -> Shown {
    let mut form = Form::default();
    tenants::get(v.catalog(), &tenant)
        .await?
        .plan
        .into_iter()
        .for_each(|plan| form.set("plan", plan));
    page(&v, &tenant, &form).await
}

async fn finish<T>(
    v: &Visitor,
    tenant: &TenantScope,
    form: Form,
    outcome: Result<T>,
    notice: impl FnOnce(T) -> String,
) -> Shown {
    match outcome {
        Ok(made) => v.done(&notice(made), &format!("{}/plan", v.base())).await,
        Err(failure) => page(v, tenant, &form.failed(failure)?).await,
    }
}

pub async fn change_plan(ToManage(At(v, tenant)): ToManage, form: Form) -> Shown {
    let (name, has_prices) = (tenant.label(), tenant.timeline.current(v.now()).pricing.is_some());
    let is_same =
        tenants::get(v.catalog(), &tenant).await?.plan.as_deref() == Some(form.get("plan"));
    let (question, consequences) = match form.get("plan") {
        "" => (
            format!("End the service of {name}?"),
            vec!["From then on its requests are refused, and its period is billed."],
        ),
        plan => {
            let all = [
                (is_same, "It is on that plan already, and moves to the latest version."),
                (has_prices, "Its own prices end, and the plan's apply."),
                (form.is("reset_usage"), "Its quotas and tiers start again."),
            ];
            (
                format!("Move {name} to {plan}?"),
                all.into_iter().filter_map(|(holds, text)| holds.then_some(text)).collect(),
            )
        }
    };
    if !consequences.is_empty() {
        v.confirm(&form, &question, &consequences.join(" "), &format!("{}/plan", v.base()))?;
    }
    let outcome = async {
        let (id, plan, at) = (
            form.optional("id", Kind::Text)?,
            form.optional("plan", Kind::Text)?,
            form.required("at", Kind::Text)?,
        );
        let new = NewPlanChange {
            id,
            plan,
            at,
            reset_usage: form.is("reset_usage"),
            limits: None,
            pricing: None,
        };
        Ok(plan_changes::create(v.catalog(), &tenant, new).await?.value.at)
    }
    .await;
    finish(&v, &tenant, form, outcome, |at| format!("The change takes effect on {}.", v.time(&at)))
        .await
}

pub async fn cancel(ToManage(At(v, tenant)): ToManage, form: Form) -> Shown {
    v.confirm(
        &form,
        "Cancel this plan change?",
        "The tenant stays on the plan before it.",
        &format!("{}/plan", v.base()),
    )?;
    let outcome =
        plan_changes::cancel(v.catalog(), &tenant, form.get("change")).await.map_err(Into::into);
    finish(&v, &tenant, form, outcome, |()| "The change is cancelled.".into()).await
}

pub async fn grant(ToBill(At(v, tenant)): ToBill, form: Form) -> Shown {
    let fields =
        [("id", Kind::Text), ("limit", Kind::Text), ("count", Kind::Count), ("reason", Kind::Text)];
    let outcome =
        async { Ok(grants::create(v.catalog(), &tenant, form.read("", &fields)?).await?) }.await;
    finish(&v, &tenant, form, outcome, |_| "The grant is in force.".into()).await
}

async fn editor(v: &Visitor, tenant: &TenantScope, form: &Form) -> Shown {
    let versions = tenant.versions(v.catalog()).await?;
    let of_plan =
        tenant.version(&versions, v.now()).map(|version| version.definition.limits.clone());
    v.form_page("Own limits", form, Own { v, form, of_plan: of_plan.unwrap_or_default() })
}

pub async fn own_limits(ToManage(At(v, tenant)): ToManage) -> Shown {
    let (own, mut form) = (&tenant.timeline.current(v.now()).limits, Form::default());
    form.remember(own);
    form.fill_rows("limits", own.iter().filter_map(|(name, limit)| Some((name, limit.as_ref()?))));
    own.iter()
        .filter(|(_, limit)| limit.is_none())
        .for_each(|(name, _)| form.set(format!("without.{name}"), true));
    editor(&v, &tenant, &form).await
}

pub async fn submit_limits(ToManage(At(v, tenant)): ToManage, mut form: Form) -> Shown {
    if !form.is_to_be_saved() {
        return editor(&v, &tenant, &form).await;
    }
    let saved: Result<_> = async {
        form.check_unchanged(&tenant.timeline.current(v.now()).limits)?;
        let removed =
            form.pairs().filter_map(|(name, _)| name.strip_prefix("without.")?.parse().ok());
        let mut own: OwnLimits = removed.map(|name| (name, None)).collect();
        own.extend(limits::all(&form)?.into_iter().map(|(name, limit)| (name, Some(limit))));
        Ok(tenants::update(
            v.catalog(),
            &tenant,
            TenantChange { limits: Some(own), ..TenantChange::default() },
        )
        .await?)
    }
    .await;
    match saved {
        Ok(_) => v.done("The limits are in force.", &format!("{}/plan", v.base())).await,
        Err(failure) => editor(&v, &tenant, &form.failed(failure)?).await,
    }
}
