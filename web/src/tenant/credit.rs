//! A tenant's balance, entry by entry, and its credits.

use askama::Template;
use kontingent_billing::credits::{self, Balance, Credit};
use kontingent_catalog::TenantScope;
use kontingent_domain::{Money, Time};
use kontingent_identity::Permission;
use kontingent_store::Page;

use crate::{
    PageResult,
    forms::Form,
    humanize,
    visitor::{TenantPage, Visitor},
};

#[derive(Template)]
#[template(path = "tenant/credit.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    /// `None` if the tenant has never had a plan with prices.
    balance: Option<Balance>,
    page: Page<Credit>,
}

pub async fn page(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    v.site.enforcer.post_own_usage().await;
    let balance = credits::balance(v.store(), tenant).await?;
    let page = credits::list(v.store(), tenant, true, &v.query.paging()?).await?;
    v.form_page("Credit", form, List { v, form, balance, page })
}

pub async fn list(TenantPage(v, tenant): TenantPage) -> PageResult {
    page(&v, &tenant, &v.draft_or(Form::default()).await?).await
}

/// This includes a credit that was used up in this period, because a refund could refill it.
fn can_be_voided(credit: &Credit, balance: &Balance, now: Time) -> bool {
    let is_in_use = credit.remaining.0 > Money::ZERO
        || balance.period.entries.iter().any(|entry| entry.credit == credit.id);
    is_in_use && credit.voided_at.is_none() && credit.expires_at.is_none_or(|at| at > now)
}
