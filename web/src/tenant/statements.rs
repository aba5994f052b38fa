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
    Result, Shown,
    forms::{Form, Kind},
    humanize,
    visitor::{At, Last, Visitor},
};

#[derive(Template)]
#[template(path = "tenant/statements.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    /// Otherwise they are every tenant's.
    is_own: bool,
    page: Page<Statement>,
    calendars: BTreeMap<String, Calendars>,
    /// Those that wait for a statement.
    adjustments: Vec<Adjustment>,
    backlog: Vec<Export>,
}

/// As a person says it: with its last day, unless it ends within one.
fn period(calendars: &Calendars, start: Time, end: Time) -> String {
    let day = |at| calendars.format(at, "%-d %b %Y");
    match (day(start), day((end - Duration(1)).max(start))) {
        (first, last) if first == last => first,
        (first, last) => format!("{first} – {last}"),
    }
}

impl List<'_> {
    /// Under its tenant, unless that is deleted.
    fn link(&self, to: &Statement) -> String {
        let base = to.tenant.as_ref().map(|tenant| format!("/tenants/{tenant}"));
        format!(
            "{}/statements/{}",
            if self.is_own { self.v.base() } else { base.unwrap_or_default() },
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

async fn page(v: &Visitor, tenant: &TenantScope, form: &Form) -> Shown {
    let page = statements::latest(v.store(), &v.actor, Some(tenant), &v.query.paging()?).await?;
    let mut adjustments =
        Page::all(async |paging| adjustments::list(v.store(), tenant, &paging).await).await?;
    adjustments.retain(|adjustment| adjustment.statement_id.is_none() && !v.is_portal);
    let calendars = calendars(v, &page.items).await?;
    v.form_page(
        "Statements",
        form,
        List { v, form, is_own: true, page, calendars, adjustments, backlog: Vec::new() },
    )
}

pub async fn list(At(v, tenant): At) -> Shown {
    page(&v, &tenant, &Form::default()).await
}

pub async fn list_all(v: Visitor) -> Shown {
    let page = statements::latest(v.store(), &v.actor, None, &v.query.paging()?).await?;
    let waiting = stripe::Filter { backlog: Some(true), ..Default::default() };
    let backlog = stripe::list(v.store(), &v.actor, &waiting, &Paging::default()).await?.items;
    let calendars = calendars(&v, &page.items).await?;
    v.page(
        "Statements",
        List {
            v: &v,
            form: &Form::default(),
            is_own: false,
            page,
            calendars,
            adjustments: Vec::new(),
            backlog,
        },
    )
}

pub async fn csv(v: Visitor) -> Shown {
    let filter = Filter { status: Some(Status::Final), ..Filter::default() };
    super::usage::download(
        "statements.csv",
        export::statements(v.store().clone(), v.actor, None, filter, Rows::Lines),
    )
    .await
}

pub async fn adjust(Allowed(At(v, tenant), _): Allowed<At, may::Bill>, form: Form) -> Shown {
    let made: Result<_> = async {
        let new =
            form.read("", &[("id", Kind::Text), ("amount", Kind::Money), ("reason", Kind::Text)])?;
        Ok(adjustments::create(v.store(), &tenant, new).await?)
    }
    .await;
    match made {
        Ok(_) => {
            v.done(
                "The adjustment will be on the next statement.",
                &format!("{}/statements", v.base()),
            )
            .await
        }
        Err(failure) => page(&v, &tenant, &form.failed(failure)?).await,
    }
}

#[derive(Template)]
#[template(path = "tenant/statement.html")]
struct One<'a> {
    v: &'a Visitor,
    statement: Statement,
    calendars: Calendars,
    to: String,
}

impl One<'_> {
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

async fn one(v: &Visitor, tenant: Option<&TenantScope>, id: &Text) -> Shown {
    let statement = statements::get(v.store(), &v.actor, tenant, id).await?;
    let name =
        tenant.and_then(|tenant| tenant.display_name.as_deref()).or(statement.tenant.as_deref());
    let to = name.unwrap_or(&statement.tenant_id).into();
    let calendars = calendars(v, std::slice::from_ref(&statement)).await?;
    let calendars = calendars.into_values().next().unwrap_or_default();
    v.page(
        &statement.number.map_or("Open statement".into(), |number| format!("Statement {number}")),
        One { v, statement, calendars, to },
    )
}

pub async fn show(At(v, tenant): At, Last(id): Last) -> Shown {
    one(&v, Some(&tenant), &id).await
}

/// Also one of a tenant that is deleted.
pub async fn show_any(v: Visitor, Last(id): Last) -> Shown {
    one(&v, None, &id).await
}
