//! Who was refused by which limit, and how often: the rows behind each count of refusals.

use askama::Template;
use kontingent_catalog::TenantScope;
use kontingent_domain::{Duration, Interval, Name};
use kontingent_ledger::refusals::{self, RefusalTotal, Selection};
use kontingent_store::Page;

use crate::{PageResult, forms::FieldType, humanize, visitor::Visitor};

#[derive(Template)]
#[template(path = "console/refusals.html")]
struct List<'a> {
    v: &'a Visitor,
    during: Interval,
    checks: i128,
    page: Page<RefusalTotal>,
}

/// The query can name a `tenant`, a `plan`, a `limit`, its `definition`, and `kind=refused`. It covers
/// the overview's 30 days, or with `days=7` the last week.
pub async fn list(v: Visitor) -> PageResult {
    let query = &v.query;
    let during = match query.get("days") {
        "7" => v.last_seven_days(),
        _ => Interval {
            start: v.now().floor(Duration::days(1)) - Duration::days(29),
            ..Interval::ALWAYS
        },
    };
    let tenant = match query.get("tenant") {
        "" => None,
        name => Some(TenantScope::find(v.store(), &v.actor, name).await?),
    };
    let plan: Option<Name> = query.optional("plan", FieldType::Text)?;
    let definition: Option<i64> = query.optional("definition", FieldType::Count)?;
    let selection = Selection {
        tenant: tenant.as_ref(),
        plan: plan.as_ref(),
        by_definition: definition.is_some(),
        anonymous: false,
    };
    let mut totals = refusals::totals(v.store(), &v.actor, selection, during).await?;
    totals.retain(|total| {
        ["", &total.limit].contains(&query.get("limit"))
            && definition.is_none_or(|fingerprint| fingerprint == total.fingerprint)
            && !(total.shadow && query.get("kind") == "refused")
    });
    let checks = totals.iter().map(|total| i128::from(total.checks)).sum();
    v.page(
        "Refusals",
        List { v: &v, during, checks, page: Page::of_ranking(totals, &query.paging()?)? },
    )
}
