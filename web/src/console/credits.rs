//! Adding credit, and voiding it.

use kontingent_billing::credits::{self, NewCredit};
use kontingent_catalog::TenantScope;
use kontingent_domain::{Money, Text};
use kontingent_http::{Allowed, may};

use crate::{
    PageResult,
    forms::{FieldType, Form},
    humanize,
    question::Question,
    tenant::credit::page,
    visitor::{TenantPage, Visitor},
};

const FIELDS: [(&str, FieldType); 4] = [
    ("id", FieldType::Text),
    ("amount", FieldType::Money),
    ("price", FieldType::Money),
    ("reason", FieldType::Text),
];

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
    let expires_at = form.expiry("credit", &tenant.calendars, v.now())?;
    let new = NewCredit { expires_at, ..form.read("", &FIELDS)? };
    if !form.is_confirmed() {
        let currency = credits::check(v.store(), tenant, &new).await?;
        let amount = humanize::money(new.amount.round(currency), &currency);
        let question = Question::new(format!("Give {} {amount} of credit?", tenant.label()))
            .say("Within a second, it pays for this period's unpaid usage, and then for new usage.")
            .say(match expires_at {
                Some(at) => format!(
                    "What is left expires on {}.",
                    humanize::time_in_zone(&tenant.calendars, at)
                ),
                None => "It never expires.".into(),
            });
        let question = match new.price.filter(|price| *price > Money::ZERO) {
            Some(price) => question.say(format!(
                "Its price of {} goes on the next statement, and stays if you void the credit.",
                humanize::price(price, currency)
            )),
            None => question.say("It has no price, so no statement bills it."),
        };
        return v.ask(form, question).await;
    }
    credits::create(v.store(), tenant, new).await?;
    v.redirect_to_tab("The credit is added.", "/credit").await
}

pub async fn void(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::Bill>,
    form: Form,
) -> PageResult {
    let id: Text = form.required("credit", FieldType::Text)?;
    v.site.enforcer.post_own_usage().await;
    if !form.is_confirmed() {
        let (credit, balance) = (
            credits::get(v.store(), &tenant, &id).await?,
            credits::balance(v.store(), &tenant).await?,
        );
        let left = humanize::money(credit.remaining.0, &credit.currency.0);
        let is_last = balance.is_some_and(|own| own.prepaid && own.balance <= credit.remaining.0);
        let question = Question::new(format!("Void the credit {id}?"))
            .say(format!(
                "{} loses the {left} that it has left. This cannot be undone.",
                tenant.label()
            ))
            .say_if(
                is_last,
                "That is all of its credit, so its paid requests are refused within a second.",
            )
            .say_if(
                credit.price.is_some(),
                "Its price stays billed. To give that back, make an adjustment.",
            );
        return v.ask(&form, question).await;
    }
    credits::void(v.store(), &tenant, &id).await?;
    v.redirect_to_tab("The credit is voided.", "/credit").await
}
