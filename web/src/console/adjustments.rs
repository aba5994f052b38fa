//! Credits and charges on a tenant's next statement, and withdrawing them.

use kontingent_billing::{
    adjustments::{self, NewAdjustment},
    statements::{self, Selection, Status},
};
use kontingent_catalog::TenantScope;
use kontingent_domain::{Currency, Invalid, Money};
use kontingent_http::{Allowed, may};
use kontingent_store::Paging;

use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    humanize,
    question::Question,
    tenant::statements::page,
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

/// The field `direction` gives the amount its sign. A credit may also be typed as a negative amount.
fn read(form: &Form) -> Result<NewAdjustment, Invalid> {
    let fields =
        [("id", FieldType::Text), ("amount", FieldType::Money), ("reason", FieldType::Text)];
    let mut new: NewAdjustment = form.read("", &fields)?;
    match (form.get("direction"), new.amount < Money::ZERO) {
        ("credit", false) => new.amount = Money::ZERO - new.amount,
        ("charge", true) => {
            return Err(Invalid::at(
                "amount",
                "a charge cannot be negative; choose a credit instead",
            ));
        }
        _ => {}
    }
    Ok(new)
}

async fn try_to_create(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let new = read(form)?;
    if !form.is_confirmed() {
        let currency = adjustments::check(v.store(), tenant, &new).await?;
        let (name, amount) = (tenant.label(), new.amount.round(currency));
        let title = match amount < Money::ZERO {
            true => format!(
                "Give {name} a credit of {}?",
                humanize::money(Money::ZERO - amount, &currency)
            ),
            false => format!("Charge {name} an extra {}?", humanize::money(amount, &currency)),
        };
        let question = with_effect(Question::new(title), v, tenant, amount, currency)
            .await?
            .say(format!("The statement's line says: {}", new.reason))
            .say("You can withdraw it until that statement is final.");
        return v.ask(form, question).await;
    }
    adjustments::create(v.store(), tenant, new).await?;
    v.redirect_to_tab("The adjustment will be on the next statement.", "/statements").await
}

pub async fn withdraw(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::Bill>,
    form: Form,
) -> PageResult {
    let id = form.required::<kontingent_domain::Text>("adjustment", FieldType::Text)?;
    if !form.is_confirmed() {
        let adjustment = adjustments::get(v.store(), &tenant, &id).await?;
        let (currency, amount) = (adjustment.currency.0, Money::ZERO - adjustment.amount.0);
        let question = Question::new(format!("Withdraw the adjustment “{}”?", adjustment.reason));
        return v.ask(&form, with_effect(question, &v, &tenant, amount, currency).await?).await;
    }
    match adjustments::withdraw(v.store(), &tenant, &id).await {
        Ok(()) => v.redirect_to_tab("The adjustment is withdrawn.", "/statements").await,
        Err(error) => page(&v, &tenant, &form.with_error(error)?).await,
    }
}

/// Says what `amount` more does to the next statement in its currency.
pub(super) async fn with_effect(
    question: Question,
    v: &Visitor,
    tenant: &TenantScope,
    amount: Money,
    currency: Currency,
) -> Result<Question> {
    let selection = Selection { status: Some(Status::Open), ..Selection::default() };
    let open = statements::latest(v.store(), &v.actor, Some(tenant), selection, &Paging::default())
        .await?
        .items;
    let question =
        question.say(format!("It pays {}, before tax.", humanize::more_or_less(amount, currency)));
    let Some(next) = open.iter().rfind(|statement| statement.currency == Some(currency)) else {
        return Ok(question.say(
            "It has no open statement in this currency, so that gets a statement of its own.",
        ));
    };
    let [before, after] = [next.total, next.total + amount]
        .map(|total| humanize::money(total.round(currency), &currency));
    let period = humanize::period(&tenant.calendars, next.period());
    Ok(question
        .say(format!("With its usage so far, its statement for {period} comes to {after} in place of {before}."))
        .say_if(next.total + amount < Money::ZERO, "That is below zero: you would owe the tenant money."))
}
