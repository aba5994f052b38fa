//! Statements, of one tenant or of all, and adjustments.

use std::collections::BTreeMap;

use askama::Template;
use kontingent_billing::{
    adjustments::{self, Adjustment},
    export::{self, Rows},
    statements::{self, Filter, Statement, Status},
    stripe::{self, Export},
};
use kontingent_catalog::{TenantScope, tenants};
use kontingent_domain::{Calendars, Duration, Text, Time, bill::Line};
use kontingent_http::{Allowed, may};
use kontingent_identity::Permission;
use kontingent_store::{Page, Paging};

use crate::{
    PageResult, Result, download,
    forms::{FieldType, Form},
    humanize,
    visitor::{LastParam, TenantPage, Visitor},
};

#[derive(Template)]
#[template(path = "tenant/statements.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    is_for_one_tenant: bool,
    page: Page<Statement>,
    calendars: BTreeMap<String, Calendars>,
    /// Adjustments that are on no statement yet.
    adjustments: Vec<Adjustment>,
    /// Records that have not reached Stripe yet.
    backlog: Vec<Export>,
}

/// Such as "1 Jan 2027 – 31 Jan 2027", with the last day included. One date if both are the same.
fn period(calendars: &Calendars, start: Time, end: Time) -> String {
    let day = |at| calendars.format(at, "%-d %b %Y");
    match (day(start), day((end - Duration(1)).max(start))) {
        (first, last) if first == last => first,
        (first, last) => format!("{first} – {last}"),
    }
}

impl List<'_> {
    /// The statement's page under its tenant, or under `/statements` if the tenant is deleted.
    fn link(&self, to: &Statement) -> String {
        let base = to.tenant.as_ref().map(|tenant| format!("/tenants/{tenant}"));
        format!(
            "{}/statements/{}",
            if self.is_for_one_tenant { self.v.tenant_path() } else { base.unwrap_or_default() },
            to.id
        )
    }

    fn period(&self, of: &Statement) -> String {
        period(&self.calendars[&of.tenant_id], of.period_start, of.period_end)
    }
}

/// By tenant id. A statement's dates are in its own tenant's zone, on any page.
async fn calendars(v: &Visitor, of: &[Statement]) -> Result<BTreeMap<String, Calendars>> {
    if let Some(tenant) = &v.tenant {
        return Ok([(tenant.public_id.clone(), tenant.calendars.clone())].into());
    }
    let ids: Vec<_> = of.iter().map(|statement| statement.tenant_id.clone()).collect();
    Ok(tenants::calendars(v.store(), &v.actor, &ids).await?)
}

async fn page(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let page = statements::latest(v.store(), &v.actor, Some(tenant), &v.query.paging()?).await?;
    let mut adjustments =
        Page::all(async |paging| adjustments::list(v.store(), tenant, &paging).await).await?;
    adjustments.retain(|adjustment| adjustment.statement_id.is_none() && !v.is_portal);
    let calendars = calendars(v, &page.items).await?;
    v.form_page(
        "Statements",
        form,
        List {
            v,
            form,
            is_for_one_tenant: true,
            page,
            calendars,
            adjustments,
            backlog: Vec::new(),
        },
    )
}

pub async fn list(TenantPage(v, tenant): TenantPage) -> PageResult {
    page(&v, &tenant, &Form::default()).await
}

pub async fn list_all(v: Visitor) -> PageResult {
    let page = statements::latest(v.store(), &v.actor, None, &v.query.paging()?).await?;
    let waiting = stripe::Filter { backlog: Some(true), ..Default::default() };
    let backlog = stripe::list(v.store(), &v.actor, &waiting, &Paging::default()).await?.items;
    let calendars = calendars(&v, &page.items).await?;
    v.page(
        "Statements",
        List {
            v: &v,
            form: &Form::default(),
            is_for_one_tenant: false,
            page,
            calendars,
            adjustments: Vec::new(),
            backlog,
        },
    )
}

pub async fn csv(v: Visitor) -> PageResult {
    let filter = Filter { status: Some(Status::Final), ..Filter::default() };
    download::csv(
        "statements.csv",
        export::statements(v.store().clone(), v.actor, None, filter, Rows::Lines),
    )
    .await
}

pub async fn adjust(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::Bill>,
    form: Form,
) -> PageResult {
    let made: Result<_> = async {
        let new = form.read(
            "",
            &[("id", FieldType::Text), ("amount", FieldType::Money), ("reason", FieldType::Text)],
        )?;
        Ok(adjustments::create(v.store(), &tenant, new).await?)
    }
    .await;
    match made {
        Ok(_) => {
            v.redirect_with_notice(
                "The adjustment will be on the next statement.",
                &format!("{}/statements", v.tenant_path()),
            )
            .await
        }
        Err(failure) => page(&v, &tenant, &form.with_error(failure)?).await,
    }
}

#[derive(Template)]
#[template(path = "tenant/statement.html")]
struct Detail<'a> {
    v: &'a Visitor,
    statement: Statement,
    calendars: Calendars,
    recipient: String,
}

impl Detail<'_> {
    fn zone(&self) -> String {
        self.calendars.zone(self.statement.period_start).to_string()
    }

    fn day(&self, at: &Time) -> String {
        period(&self.calendars, *at, *at)
    }

    fn period(&self, line: Option<&Line>) -> String {
        let (start, end) = line
            .map_or((self.statement.period_start, self.statement.period_end), |line| {
                (line.period_start, line.period_end)
            });
        period(&self.calendars, start, end)
    }
}

async fn detail_page(v: &Visitor, tenant: Option<&TenantScope>, id: &Text) -> PageResult {
    let statement = statements::get(v.store(), &v.actor, tenant, id).await?;
    let name =
        tenant.and_then(|tenant| tenant.display_name.as_deref()).or(statement.tenant.as_deref());
    let recipient = name.unwrap_or(&statement.tenant_id).into();
    let calendars = calendars(v, std::slice::from_ref(&statement)).await?;
    let calendars = calendars.into_values().next().unwrap_or_default();
    v.page(
        &statement.number.map_or("Open statement".into(), |number| format!("Statement {number}")),
        Detail { v, statement, calendars, recipient },
    )
}

pub async fn show(TenantPage(v, tenant): TenantPage, LastParam(id): LastParam) -> PageResult {
    detail_page(&v, Some(&tenant), &id).await
}

/// Finds a statement by its id alone, even if its tenant is deleted.
pub async fn show_any(v: Visitor, LastParam(id): LastParam) -> PageResult {
    detail_page(&v, None, &id).await
}
