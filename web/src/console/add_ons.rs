//! Changes how many a tenant has of an add-on.

use kontingent_catalog::{
    TenantScope,
    tenants::{
        add_ons::{self, NewAddOnChange},
        plan_changes::PlanChangeStatus,
    },
};
use kontingent_domain::Subscription;
use kontingent_http::{Allowed, may};

use super::tenant_plan::page;
use crate::{
    PageResult, Result, consequences,
    cut_offs::NewLimits,
    forms::{FieldType, Form, within},
    humanize,
    question::Question,
    visitor::{TenantPage, Visitor},
};

const FIELDS: [(&str, FieldType); 3] =
    [("name", FieldType::Text), ("count", FieldType::Count), ("at", FieldType::Text)];

pub async fn change(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    form: Form,
) -> PageResult {
    match try_to_change(&v, &tenant, &form).await {
        Err(failure) => page(&v, &tenant, &form.with_error(failure)?).await,
        page => page,
    }
}

async fn try_to_change(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let new = NewAddOnChange {
        id: form.optional("id", FieldType::Text)?,
        ..form.read("add_on.", &FIELDS)?
    };
    if !form.is_confirmed() {
        return v.ask(form, question(v, tenant, new).await?).await;
    }
    let at = add_ons::create(v.store(), tenant, new).await.map_err(within("add_on"))?.value.at;
    let notice =
        format!("The change takes effect on {}.", humanize::time_in_zone(&tenant.calendars, at));
    v.redirect_to_tab(&notice, "/plan").await
}

async fn question(v: &Visitor, tenant: &TenantScope, new: NewAddOnChange) -> Result<Question> {
    let (change, proposal) =
        add_ons::propose(v.store(), tenant, new).await.map_err(within("add_on"))?;
    let (versions, is_at_once) = (&proposal.versions, change.status == PlanChangeStatus::Applied);
    let (old, new) = (tenant.timeline.at(change.at), proposal.after.timeline.at(change.at));
    let when = if is_at_once {
        "At once".into()
    } else {
        format!("On {}", humanize::time_in_zone(&tenant.calendars, change.at))
    };
    let [before, after] =
        [old.add_ons.get(&change.name).copied().unwrap_or(0), change.count].map(humanize::number);
    let limits = |terms: &Subscription| terms.all_limits(versions.get(terms.plan_version_id));
    let question =
        Question::new(format!("Change the add-on {} of {}?", change.name, tenant.label()))
            .say(format!("{when}, it has {after} in place of {before}."))
            .list("Its limits change:", consequences::limit_changes(&limits(old), &limits(new)))
            .list(
                "Its features change:",
                consequences::feature_changes(tenant, versions, old, new),
            );
    let changes = is_at_once.then(|| NewLimits { tenant, before: limits(old), after: limits(new) });
    question
        .with_cut_offs(v, changes.as_slice())
        .await?
        .with_effects(v, &proposal, change.at, Some(new))
        .await
}
