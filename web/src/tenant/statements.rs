//! Lists of statements, of one tenant or of all, and their CSV.

use std::collections::BTreeMap;

use askama::Template;
use kontingent_billing::{
    adjustments::{self, Adjustment},
    export,
    statements::{self, Selection, Statement, Status},
    stripe,
};
use kontingent_catalog::{TenantScope, tenants};
use kontingent_domain::{Calendars, Invalid};
use kontingent_identity::Permission;
use kontingent_store::{Error, Page, Paging};

use crate::{
    PageResult, Result, download,
    forms::{FieldType, Form},
    humanize, links,
    visitor::{TenantPage, Visitor},
};

#[derive(Template)]
#[template(path = "tenant/statements.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    filter: &'a Form,
    page: Page<Statement>,
    /// By tenant id. A statement's dates are in its own tenant's zone, on any page.
    calendars: BTreeMap<String, Calendars>,
    /// Adjustments that are on no final statement yet.
    adjustments: Vec<Adjustment>,
    has_stripe_backlog: bool,
}

impl List<'_> {
    /// The statement's page under its tenant, or under `/statements` if the tenant is deleted.
    fn link(&self, to: &Statement) -> String {
        let base = match (&self.v.tenant, &to.tenant) {
            (None, Some(name)) => format!("/tenants/{name}"),
            _ => self.v.tenant_path(),
        };
        format!("{base}/statements/{}", to.id)
    }

    fn csv_link(&self) -> String {
        let filter: Vec<_> = self.v.query.pairs().filter(|(name, _)| *name != "cursor").collect();
        links::with_query(&format!("{}/statements.csv", self.v.tenant_path()), &filter)
    }

    fn period(&self, of: &Statement) -> String {
        humanize::period(&self.calendars[&of.tenant_id], of.period())
    }
}

/// The page's own tenant or the one that the query names, and the rest of the query.
async fn read_filter(v: &Visitor) -> Result<(Option<TenantScope>, Selection)> {
    let tenant = match (&v.tenant, v.query.get("tenant")) {
        (Some(own), _) => Some(own.clone()),
        (None, "") => None,
        (None, name) => match TenantScope::find_in_any_case(v.store(), &v.actor, name).await {
            Err(Error::NotFound(reason)) => return Err(Invalid::at("tenant", reason).into()),
            found => Some(found?),
        },
    };
    let selection = Selection {
        // All tenants' open statements would have to be computed, so that list has only final ones.
        status: if tenant.is_some() {
            v.query.optional("status", FieldType::Text)?
        } else {
            Some(Status::Final)
        },
        from: v.query.optional("from", FieldType::Date)?,
        to: v.query.optional("to", FieldType::Date)?,
    };
    Ok((tenant, selection))
}

/// `form` is that for a new adjustment.
async fn render(
    v: &Visitor,
    form: &Form,
    adjustments: Vec<Adjustment>,
    has_stripe_backlog: bool,
) -> PageResult {
    let (store, actor) = (v.store(), &v.actor);
    let (filter, page) = match read_filter(v).await {
        Ok((tenant, selection)) => (
            v.query.clone(),
            statements::latest(store, actor, tenant.as_ref(), selection, &v.query.paging()?)
                .await?,
        ),
        Err(failure) => (v.query.clone().with_error(failure)?, Page::default()),
    };
    let ids: Vec<_> = page.items.iter().map(|statement| statement.tenant_id.clone()).collect();
    let calendars = tenants::calendars_of(store, actor, v.tenant.as_ref(), &ids).await?;
    let list = List { v, form, filter: &filter, page, calendars, adjustments, has_stripe_backlog };
    v.form_page("Statements", if filter.error.is_some() { &filter } else { form }, list)
}

pub async fn page(v: &Visitor, tenant: &TenantScope, form: &Form) -> PageResult {
    let mut adjustments =
        Page::all(async |paging| adjustments::list(v.store(), tenant, &paging).await).await?;
    adjustments.retain(|adjustment| adjustment.statement_id.is_none() && !v.is_portal);
    render(v, form, adjustments, false).await
}

pub async fn list(TenantPage(v, tenant): TenantPage) -> PageResult {
    page(&v, &tenant, &v.draft_or(Form::default()).await?).await
}

pub async fn list_all(v: Visitor) -> PageResult {
    let waiting = stripe::Filter { backlog: Some(true), ..Default::default() };
    let backlog =
        stripe::list(v.store(), &v.actor, &waiting, &Paging { cursor: None, limit: Some(1) })
            .await?;
    render(&v, &Form::default(), Vec::new(), !backlog.items.is_empty()).await
}

pub async fn csv(v: Visitor) -> PageResult {
    let (tenant, selection) = read_filter(&v).await?;
    let name = [
        Some("statements".into()),
        tenant.as_ref().map(|tenant| tenant.label().into()),
        selection.from.map(|from| format!("from-{from}")),
        Some(format!("to-{}", selection.to.unwrap_or(v.calendars().date(v.now())))),
    ];
    let file = export::with_local_dates(v.store().clone(), v.actor.clone(), tenant, selection);
    download::csv(&Vec::from_iter(name.into_iter().flatten()), file).await
}
