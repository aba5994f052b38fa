//! Gives a tenant a discount, and withdraws one.

use kontingent_catalog::{
    TenantScope,
    tenants::discounts::{self, NewDiscount},
};
use kontingent_http::{Allowed, may};

use super::tenant_plan::page;
use crate::{
    PageResult,
    forms::{FieldType, Form, within},
    humanize,
    question::Question,
    visitor::{TenantPage, Visitor},
};

pub async fn create(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::Bill>,
    form: Form,
) -> PageResult {
    match try_to_create(&v, &tenant, &form).await {
        Err(failure) => page(&v, &tenant, &form.with_error(failure)?).await,
        page => page,
    }
}

async fn try_to_create(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let new = NewDiscount {
        id: form.required("id", FieldType::Text)?,
        percent: form.required("discount.percent", FieldType::Money)?,
        periods: form.optional("discount.periods", FieldType::Count)?,
        at: form.required("discount.at", FieldType::Text)?,
    };
    if !form.is_confirmed() {
        let (proposal, discount) =
            discounts::propose(v.store(), tenant, new).await.map_err(within("discount"))?;
        let time = |at| humanize::time_in_zone(&tenant.calendars, at);
        let end = discount.ends_at.map_or("it is withdrawn".into(), time);
        let question =
            Question::new(format!("Give {} a discount of {}%?", tenant.label(), discount.percent))
                .say(format!(
                    "It comes off fees and add-ons from {} until {end}.",
                    time(discount.starts_at)
                ));
        let question =
            question.with_effects(v, &proposal, discount.starts_at.max(proposal.now), None).await?;
        return v.ask(form, question).await;
    }
    discounts::create(v.store(), tenant, new).await.map_err(within("discount"))?;
    v.redirect_to_tab("The discount is given.", "/plan").await
}

pub async fn withdraw(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::Bill>,
    form: Form,
) -> PageResult {
    let id = form.get("discount");
    if !form.is_confirmed() {
        let proposal = discounts::propose_withdrawing(v.store(), &tenant, id).await?;
        let question = Question::new(format!("Withdraw this discount of {}?", tenant.label()))
            .say("The current period and all later ones lose it. Those that have ended keep it.");
        return v.ask(&form, question.with_effects(&v, &proposal, proposal.now, None).await?).await;
    }
    discounts::withdraw(v.store(), &tenant, id).await?;
    v.redirect_to_tab("The discount is withdrawn.", "/plan").await
}
