//! The lists behind the overview's figures: tenants by usage, by amount, and by how near a limit they are.

use std::cmp::Reverse;

use askama::Template;
use axum::http::{HeaderValue, header::REFRESH};
use kontingent_billing::overview::TenantFigures;
use kontingent_enforcer::QuotaLevel;
use kontingent_store::Page;

use crate::{
    PageResult, Result,
    failure::Failure,
    forms::{FieldType, Form},
    humanize,
    overview_cache::Figures,
    visitor::Visitor,
};

/// A tenant is near a limit once it has used this much of a quota.
pub const NEAR_PERCENT: i64 = 80;

#[derive(Template)]
#[template(path = "console/computing.html")]
struct Computing<'a> {
    title: &'a str,
}

#[derive(Template)]
#[template(path = "console/activity.html")]
struct Activity<'a> {
    v: &'a Visitor,
    figures: &'a Figures,
    is_by_amount: bool,
    page: Page<&'a TenantFigures>,
}

#[derive(Template)]
#[template(path = "console/near_limit.html")]
struct NearLimit<'a> {
    v: &'a Visitor,
    filter: &'a Form,
    figures: &'a Figures,
    percent: i64,
    page: Page<&'a QuotaLevel>,
}

/// Without figures yet, answers with a page that says so, and loads itself again.
pub async fn figures(v: &Visitor, title: &str) -> Result<Figures> {
    if let Some(figures) = v.site.overview.get(&v.actor).await? {
        return Ok(figures);
    }
    let mut page = v.page(title, Computing { title })?;
    page.headers_mut().insert(REFRESH, HeaderValue::from_static("2"));
    Err(Failure::Answered(page.into()))
}

pub async fn activity(v: Visitor) -> PageResult {
    const TITLE: &str = "Usage and amounts";
    let (figures, is_by_amount) = (figures(&v, TITLE).await?, v.query.get("by") == "accrued");
    let mut tenants: Vec<_> = figures.tenants().collect();
    if is_by_amount {
        tenants.sort_by_cached_key(|tenant| Reverse(tenant.accrued.values().max()));
    }
    let page = Page::of_ranking(tenants, &v.query.paging()?)?;
    v.page(TITLE, Activity { v: &v, figures: &figures, is_by_amount, page })
}

pub async fn near_limit(v: Visitor) -> PageResult {
    const TITLE: &str = "Near a limit";
    let (figures, mut filter) = (figures(&v, TITLE).await?, v.query.clone());
    let percent = match v.query.optional::<[i64; 1]>("percent", FieldType::Percentages) {
        Ok(percent) => percent.map_or(NEAR_PERCENT, |[percent]| percent),
        Err(invalid) => {
            filter = filter.with_error(invalid.in_a_form("write one percentage, such as 80"))?;
            NEAR_PERCENT
        }
    };
    let page = Page::of_ranking(figures.near_limit(percent), &v.query.paging()?)?;
    v.form_page(
        TITLE,
        &filter,
        NearLimit { v: &v, filter: &filter, figures: &figures, percent, page },
    )
}
