//! Gives a tenant more of a quota for its current period, or takes some away.

use kontingent_catalog::{
    TenantScope,
    tenants::grants::{self, NewGrant},
};
use kontingent_domain::Mode;
use kontingent_http::{Allowed, may};

use super::tenant_plan::page;
use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    humanize,
    question::Question,
    visitor::{TenantPage, Visitor},
};

const FIELDS: [(&str, FieldType); 4] = [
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
    let new: NewGrant = form.read("", &FIELDS)?;
    if new.count < 0 && !form.is_confirmed() {
        return v.ask(form, question(v, tenant, &new).await?).await;
    }
    grants::create(v.store(), tenant, new).await?;
    v.redirect_with_notice("The grant is in force.", &format!("{}/plan", v.tenant_path())).await
}

async fn question(
    v: &Visitor,
    tenant: &TenantScope,
    NewGrant { limit, count, .. }: &NewGrant,
) -> Result<Question> {
    let taken = humanize::number(count.unsigned_abs());
    let question = Question::new(format!("Take {taken} away from the quota {limit} of {}?", tenant.label()))
        .say("This applies within a second, for the quota's current period, and does not change the bill. A grant of the same size undoes it.");
    let quotas = v.site.enforcer.quota(tenant, None, None).await?.limits;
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
