//! The caps and the budget that a tenant sets on itself.

use askama::Template;
use kontingent_billing::credits::{self, Balance};
use kontingent_catalog::{
    TenantScope,
    tenants::{
        budget::{self, NewBudget},
        caps,
    },
};
use kontingent_domain::{Currency, Money};
use kontingent_http::{Allowed, may};
use kontingent_identity::Permission;

use crate::{
    PageResult,
    cut_offs::cap_is_used_up,
    forms::{FieldType, Form},
    humanize,
    question::Question,
    visitor::{TenantPage, Visitor},
};

#[derive(Template)]
#[template(path = "tenant/caps.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    /// Names, with their limits as sentences.
    caps: Vec<(String, String)>,
    /// `None` unless its usage has prices, or it has a budget from when it did.
    currency: Option<Currency>,
    budget: Option<Money>,
}

async fn page(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let caps = tenant.caps_in_force();
    let caps = caps.map(|cap| (cap.name().to_string(), humanize::limit(&cap.limit()))).collect();
    let (versions, budget) =
        (tenant.versions(v.store()).await?, tenant.budget_in_force().map(|own| own.amount));
    let currency = tenant.spend_currency(&versions, v.now());
    let currency = currency.or(budget.and(tenant.currency(&versions, v.now())));
    v.form_page("Caps", form, List { v, form, caps, currency, budget })
}

pub async fn list(TenantPage(v, tenant): TenantPage) -> PageResult {
    let mut stored = Form::default();
    tenant.budget_in_force().iter().for_each(|budget| stored.fill("", budget));
    page(&v, &tenant, &v.draft_or(stored).await?).await
}

pub async fn set(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageCaps>,
    form: Form,
) -> PageResult {
    match try_to_set(&v, &tenant, &form).await {
        Err(failure) => page(&v, &tenant, &form.with_error(failure)?).await,
        page => page,
    }
}

async fn try_to_set(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let fields =
        [("max", FieldType::Count), ("counts", FieldType::Text), ("period", FieldType::Text)];
    let new: caps::NewCap = form.read("", &fields)?;
    let limit = new.check()?.limit();
    if !form.is_confirmed() && cap_is_used_up(v, tenant, &limit).await? {
        let question = Question::new(format!("Set a cap of {}?", humanize::limit(&limit)))
            .say("That much has been used already, so requests are refused at once.");
        return v.ask(form, question).await;
    }
    caps::set(v.store(), tenant, new).await?;
    v.redirect_to_tab("The cap is set.", "/caps").await
}

pub async fn remove(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageCaps>,
    form: Form,
) -> PageResult {
    if !form.is_confirmed() {
        let question = Question::new("Remove this cap?")
            .say("From now on, usage can rise to what the plan allows, and is billed.");
        return v.ask(&form, question).await;
    }
    caps::remove(v.store(), &tenant, form.get("cap")).await?;
    v.redirect_to_tab("The cap is removed.", "/caps").await
}

pub async fn set_budget(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageCaps>,
    form: Form,
) -> PageResult {
    match try_to_set_budget(&v, &tenant, &form).await {
        Err(failure) => page(&v, &tenant, &form.with_error(failure)?).await,
        page => page,
    }
}

async fn try_to_set_budget(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let new: NewBudget =
        form.read("", &[("amount", FieldType::Money), ("alert_at", FieldType::Percentages)])?;
    let amount = new.clone().check(tenant, &tenant.versions(v.store()).await?, v.now())?.amount;
    v.site.enforcer.post_own_usage().await;
    if !form.is_confirmed()
        && let Some(Balance { spend, currency, .. }) = credits::balance(v.store(), tenant).await?
        && spend >= amount
    {
        let question = Question::new(format!(
            "Set a budget of {} a month?",
            humanize::price(amount, currency)
        ))
        .say(format!(
            "This month's usage costs {} already, so paid requests are refused at once.",
            humanize::money(spend, &currency)
        ));
        return v.ask(form, question).await;
    }
    budget::set(v.store(), tenant, new).await?;
    v.redirect_to_tab("The budget is set.", "/caps").await
}

pub async fn remove_budget(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageCaps>,
    form: Form,
) -> PageResult {
    if !form.is_confirmed() {
        let question = Question::new("Remove the budget?")
            .say("From now on, usage can rise to what the plan allows, and is billed.");
        return v.ask(&form, question).await;
    }
    budget::remove(v.store(), &tenant).await?;
    v.redirect_to_tab("The budget is removed.", "/caps").await
}
