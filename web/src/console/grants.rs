//! Gives a tenant more of a quota, or takes some away.

use kontingent_billing::grants;
use kontingent_catalog::{
    TenantScope,
    tenants::grants::{Expiry, NewGrant},
};
use kontingent_domain::{Date, Invalid, Mode, Money};
use kontingent_http::{Allowed, may};

use super::{adjustments::with_effect, tenant_plan::page};
use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    humanize,
    question::Question,
    visitor::{TenantPage, Visitor},
};

const FIELDS: [(&str, FieldType); 5] = [
    ("price", FieldType::Money),
    ("id", FieldType::Text),
    ("limit", FieldType::Text),
    ("count", FieldType::Count),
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
    let expires_at = match (form.get("lasts"), form.optional("expires_at", FieldType::Date)?) {
        ("until", _) => Some(Expiry::At(
            tenant.calendars.start_of(form.required("expires_at", FieldType::Date)?),
        )),
        (_, Some::<Date>(_)) => {
            return Err(Invalid::at(
                "expires_at",
                "choose “Until a day” as well, or leave this empty",
            )
            .into());
        }
        ("never", None) => Some(Expiry::Never),
        (_, None) => None,
    };
    let new = NewGrant { expires_at, ..form.read("", &FIELDS)? };
    if new.count < 0 && !form.is_confirmed() {
        return v.ask(form, question(v, tenant, &new).await?).await;
    } else if let Some(price) =
        new.price.filter(|price| *price > Money::ZERO && !form.is_confirmed())
    {
        let title = format!(
            "Sell {} {} more of the quota {}?",
            tenant.label(),
            humanize::number(new.count),
            new.limit
        );
        let question = Question::new(title).say("A grant and its price cannot be withdrawn.");
        let currency = tenant.currency(&tenant.versions(v.store()).await?, v.now());
        let currency =
            currency.ok_or_else(|| Invalid::at("price", "the tenant's plan has no prices"))?;
        return v.ask(form, with_effect(question, v, tenant, price, currency).await?).await;
    }
    grants::create(v.store(), tenant, new).await?;
    v.redirect_to_tab("The grant is in force.", "/plan").await
}

async fn question(
    v: &Visitor,
    tenant: &TenantScope,
    NewGrant { limit, count, .. }: &NewGrant,
) -> Result<Question> {
    let taken = humanize::number(count.unsigned_abs());
    let question = Question::new(format!("Take {taken} away from the quota {limit} of {}?", tenant.label()))
        .say("This applies within a second, for the quota's current period, and does not change the bill. A grant of the same size undoes it.");
    let quotas = v.site.enforcer.quota(tenant, Default::default()).await?.limits;
    let Some(quota) = quotas.iter().find(|quota| quota.name == *limit) else { return Ok(question) };
    let max = quota.max.saturating_add(*count).max(0);
    let [before, after, used] = [quota.max, max, quota.used].map(humanize::number);
    Ok(question
        .say(format!("The quota falls from {before} to {after}, and {used} of that is used."))
        .say_if(
            max <= quota.used && quota.mode == Mode::Enforce,
            "So nothing is left, and its requests are refused at once.",
        ))
}
