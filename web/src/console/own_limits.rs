//! The editor of a tenant's own limits, which replace or add to those of its plan.

use askama::Template;
use kontingent_catalog::{TenantScope, tenants};
use kontingent_domain::{Limits, Name, OwnLimits, TenantChange};
use kontingent_http::{Allowed, may};

use crate::{
    PageResult, consequences,
    cut_offs::NewLimits,
    forms::{Button, Form, limits},
    humanize,
    question::Question,
    visitor::{TenantPage, Visitor},
};

#[derive(Template)]
#[template(path = "console/own_limits.html")]
struct Editor<'a> {
    v: &'a Visitor,
    form: &'a Form,
    plan_limits: Limits,
    /// Lifted limits that the current plan lacks.
    other_lifts: Vec<Name>,
}

async fn editor(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let versions = tenant.versions(v.store()).await?;
    let plan_limits =
        tenant.plan_version_at(&versions, v.now()).map(|version| version.definition.limits.clone());
    let plan_limits = plan_limits.unwrap_or_default();
    let mut other_lifts = tenant.timeline.current(v.now()).limits.clone();
    other_lifts.retain(|name, limit| limit.is_none() && !plan_limits.contains_key(name));
    let other_lifts = other_lifts.into_keys().collect();
    v.editor_page("Own limits", form, Editor { v, form, plan_limits, other_lifts }).await
}

pub async fn edit(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
) -> PageResult {
    let (own, mut form) = (&tenant.timeline.current(v.now()).limits, Form::default());
    form.set_tag(own);
    form.fill_rows("limits", own.iter().filter_map(|(name, limit)| Some((name, limit.as_ref()?))));
    own.iter()
        .filter(|(_, limit)| limit.is_none())
        .for_each(|(name, _)| form.set(format!("without.{name}"), true));
    editor(&v, &tenant, &v.draft_or(form).await?).await
}

pub async fn submit(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    mut form: Form,
) -> PageResult {
    if form.button() != Button::Save {
        form.apply_row_button();
        return editor(&v, &tenant, &form).await;
    }
    match save(&v, &tenant, &form).await {
        Err(failure) => editor(&v, &tenant, &form.with_error(failure)?).await,
        page => page,
    }
}

async fn save(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    form.check_unchanged(&tenant.timeline.current(v.now()).limits)?;
    let removed = form.pairs().filter_map(|(name, _)| name.strip_prefix("without.")?.parse().ok());
    let mut own: OwnLimits = removed.map(|name| (name, None)).collect();
    own.extend(limits::read_all(form)?.into_iter().map(|(name, limit)| (name, Some(limit))));
    let change = TenantChange { limits: Some(own), ..TenantChange::default() };
    if !form.is_confirmed() {
        let proposal = tenants::propose_update(v.store(), tenant, change.clone()).await?;
        let [before, after] = [&**tenant, &proposal.after]
            .map(|record| record.timeline.current_limits(proposal.now, &proposal.versions));
        let question = Question::new(format!("Change the limits of {}?", tenant.label())).list(
            "Within a second, and through later plan changes:",
            consequences::limit_changes(&before, &after),
        );
        let question = question.with_cut_offs(v, &[NewLimits { tenant, before, after }]).await?;
        if question.has_points() {
            return v.ask(form, question).await;
        }
    }
    tenants::update(v.store(), tenant, change).await?;
    v.redirect_to_tab("The limits are in force.", "/plan").await
}
