//! Creating a tenant, changing its settings, suspending it and deleting it.

use askama::Template;
use kontingent_catalog::{TenantScope, regions::Regions, tenants};
use kontingent_domain::{Invalid, Name, Period, PlanRef, Status, StripeExport, TenantChange};
use kontingent_http::{Allowed, may};

use super::{regions::Home, tenants::plan_names};
use crate::{
    PageResult, Result,
    forms::{FieldType, Form, features, if_taken, only_new},
    humanize,
    question::Question,
    visitor::{TenantPage, Visitor},
};

#[derive(Template)]
#[template(path = "console/tenant_form.html")]
struct Editor<'a> {
    v: &'a Visitor,
    form: &'a Form,
    plans: Vec<Name>,
    /// `None` for a new tenant.
    tenant: Option<&'a TenantScope>,
    home: Option<Home<'a>>,
    regions: Regions,
}

async fn editor(v: &Visitor, tenant: Option<&TenantScope>, form: &Form) -> PageResult {
    let title = if tenant.is_some() { "Settings" } else { "New tenant" };
    let regions = Regions::load(&v.store().postgres.pool).await?;
    let home = match tenant {
        Some(tenant) => Some(Home::of(v, tenant, &regions).await?),
        None => None,
    };
    v.form_page(title, form, Editor { v, form, plans: plan_names(v).await?, tenant, home, regions })
}

/// An optional text that is left empty clears the stored value.
fn read_change(form: &Form) -> Result<TenantChange, Invalid> {
    let fields = [
        ("time_zone", FieldType::Text),
        ("billing_day", FieldType::Count),
        ("week_start", FieldType::Text),
    ];
    Ok(TenantChange {
        display_name: Some(form.optional("display_name", FieldType::Text)?),
        billing_reference: Some(form.optional("billing_reference", FieldType::Text)?),
        stripe: Some(form.optional("stripe", FieldType::Text)?),
        low_credit: Some(form.optional("low_credit", FieldType::Money)?),
        features: Some(features::read(form, "features")?),
        ..form.read("", &fields)?
    })
}

/// Only the form for a new tenant has these fields.
fn read_new(form: &Form) -> Result<TenantChange, Invalid> {
    let fields = ["name", "plan", "region"].map(|field| (field, FieldType::Text));
    let TenantChange { name, plan, region, .. } = form.read::<TenantChange>("", &fields)?;
    Ok(TenantChange { name, plan, region, ..read_change(form)? })
}

pub async fn new(Allowed(v, _): Allowed<Visitor, may::ManageTenants>) -> PageResult {
    editor(&v, None, &v.draft_or(Form::parse(b"time_zone=UTC&billing_day=1")).await?).await
}

pub async fn create(Allowed(v, _): Allowed<Visitor, may::ManageTenants>, form: Form) -> PageResult {
    match try_to_create(&v, &form).await {
        Err(failure) => editor(&v, None, &form.with_error(failure)?).await,
        page => page,
    }
}

async fn try_to_create(v: &Visitor, form: &Form) -> PageResult {
    const TAKEN: &str = "another tenant has this name";
    let (mut new, name) = (read_new(form)?, form.get("name"));
    if !form.is_confirmed() {
        let proposal = tenants::propose_new(v.store(), &v.actor, new.clone()).await;
        let proposal = proposal.map_err(if_taken("name", TAKEN))?;
        let (timeline, versions) = (&proposal.after.timeline, &proposal.versions);
        if let Some(version) = versions.get(timeline[0].plan_version_id)
            && timeline.iter().any(|terms| terms.prices(versions).is_some())
        {
            let prices = timeline[0].prices(versions).map(humanize::pricing).unwrap_or_default();
            let question = Question::new(format!("Create {name} on the plan {}?", version.plan))
                .say("Its service starts at once, and is billed from then on.")
                .list("Its prices:", prices);
            let question = question.with_effects(v, &proposal, proposal.now, None).await?;
            return v.ask(&form.about_version(version.version), question).await;
        }
    }
    if let Some(Some(PlanRef { version, .. })) = &mut new.plan {
        *version = form.shown_version()?;
    }
    let notice = match only_new(tenants::create(v.store(), &v.actor, new).await, "name", TAKEN)?
        .plan
    {
        Some(_) => "The tenant is there. Now give it a key.",
        None => {
            "The tenant is there. Give it a key, and a plan: without one, its requests are refused."
        }
    };
    v.redirect_with_notice(notice, &format!("/tenants/{name}/keys")).await
}

/// What the settings form would overwrite.
fn editable_settings(tenant: &TenantScope) -> impl serde::Serialize {
    (
        &tenant.display_name,
        &tenant.billing_reference,
        tenant.calendars.latest(),
        tenant.stripe.latest(),
        tenant.low_credit,
        &tenant.features,
    )
}

pub async fn settings(TenantPage(v, tenant): TenantPage) -> PageResult {
    let mut form = Form::default();
    form.fill("", &tenants::get(v.store(), &tenant).await?);
    features::fill(&mut form, "features", &tenant.features);
    form.set_tag(&editable_settings(&tenant));
    editor(&v, Some(&tenant), &v.draft_or(form).await?).await
}

pub async fn update(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    form: Form,
) -> PageResult {
    match try_to_update(&v, &tenant, &form).await {
        Err(failure) => editor(&v, Some(&tenant), &form.with_error(failure)?).await,
        page => page,
    }
}

async fn try_to_update(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    form.check_unchanged(&editable_settings(tenant))?;
    let change = read_change(form)?;
    if !form.is_confirmed()
        && let Some(question) = question_about_settings(v, tenant, change.clone()).await?
    {
        return v.ask(form, question).await;
    }
    tenants::update(v.store(), tenant, change).await?;
    v.redirect_to_tab("Saved.", "/settings").await
}

/// `None` unless the change affects what is billed, or where.
async fn question_about_settings(
    v: &Visitor,
    tenant: &TenantScope,
    change: TenantChange,
) -> Result<Option<Question>> {
    let proposal = tenants::propose_update(v.store(), tenant, change).await?;
    let (after, mut question) =
        (&proposal.after, Question::new(format!("Change how {} is billed?", tenant.label())));
    if (after.stripe.latest(), &after.billing_reference)
        != (tenant.stripe.latest(), &tenant.billing_reference)
    {
        let customer = after.billing_reference.as_deref().unwrap_or_default();
        question = match after.stripe.latest() {
            Some(StripeExport::Invoices) => question.say(format!(
                "Each final statement becomes an invoice to the Stripe customer {customer}, which Stripe collects."
            )),
            Some(StripeExport::InvoiceItems) => question.say(format!(
                "Its final statements are sent to the Stripe customer {customer}, as invoice items."
            )),
            Some(StripeExport::MeterEvents) => question.say(format!(
                "Its usage is sent to the Stripe customer {customer}, as meter events."
            )),
            None => question.say_if(
                tenant.stripe.latest().is_some(),
                "Sending to Stripe ends, so Stripe will no longer bill it.",
            ),
        };
    }
    let end = tenant.calendars.period(Period::Month, proposal.now).end;
    let next = after.calendars.period(Period::Month, end);
    if next != tenant.calendars.period(Period::Month, end) {
        let [start, end] =
            [next.start, next.end].map(|at| humanize::time_in_zone(&after.calendars, at));
        question = question.say(format!(
            "Its next period runs from {start} to {end}. A shortened period has a share of the fee, and whole quotas and free units."
        ));
        question = question.with_effects(v, &proposal, next.start, None).await?;
    }
    Ok(question.has_points().then_some(question))
}

pub async fn set_status(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    form: Form,
) -> PageResult {
    let change: TenantChange = form.read("", &[("status", FieldType::Text)])?;
    if change.status == Some(Status::Suspended) && !form.is_confirmed() {
        let question = Question::new(format!("Suspend {}?", tenant.label()))
            .say("Within a second, all of its requests are refused, until you resume it. Its fee goes on.");
        return v.ask(&form, question).await;
    }
    let status = tenants::update(v.store(), &tenant, change).await?.status;
    let notice = format!("The tenant is {}.", humanize::variant_name(status));
    v.redirect_to_tab(&notice, "/settings").await
}

pub async fn delete(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    form: Form,
) -> PageResult {
    if !form.is_confirmed() {
        let proposal = tenants::propose_deletion(v.store(), &tenant).await?;
        let question = Question::new(format!("Delete {}?", tenant.label()))
            .say("Its service ends now, and its open period is billed.")
            .say("Its names, keys and user ids are erased for good. Its statements stay.");
        return v.ask(&form, question.with_effects(&v, &proposal, proposal.now, None).await?).await;
    }
    kontingent_control::delete_tenant(v.store(), &tenant).await?;
    v.redirect_with_notice("The tenant is deleted.", "/tenants").await
}
