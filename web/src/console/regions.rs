//! The regions, leaving one, and moving a single tenant.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::Path;
use kontingent_catalog::{
    TenantScope,
    regions::{self, Leaving, Region, Regions},
    tenants,
};
use kontingent_domain::{Name, TenantChange};
use kontingent_http::{Allowed, may};
use kontingent_ledger::arrivals;

use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    humanize,
    question::Question,
    visitor::{TenantPage, Visitor},
};

#[derive(Template)]
#[template(path = "console/regions.html")]
struct List<'a> {
    v: &'a Visitor,
    regions: Vec<Region>,
    /// Whether each region that this process was given answers.
    answers: BTreeMap<Name, bool>,
}

/// The part of a tenant's settings that shows where its checks arrive.
#[derive(Template)]
#[template(path = "parts/home.html")]
pub struct Home<'a> {
    v: &'a Visitor,
    home: Option<Name>,
    /// Each region, with the checks that have arrived there. The busiest is first.
    arrivals: Vec<(Name, i64)>,
}

impl askama::filters::HtmlSafe for Home<'_> {}

impl<'a> Home<'a> {
    pub async fn of(v: &'a Visitor, tenant: &TenantScope, regions: &Regions) -> Result<Self> {
        let counted = arrivals::of_tenant(v.store(), tenant).await?;
        let checks =
            |name: &str| counted.iter().find(|own| own.region == name).map_or(0, |own| own.checks);
        let mut arrivals =
            Vec::from_iter(regions.names.iter().map(|name| (name.clone(), checks(name))));
        arrivals.sort_by_key(|(_, checks)| -checks);
        Ok(Self { v, home: regions.home(tenant.region.as_ref()).cloned(), arrivals })
    }

    fn percent(&self, checks: &i64) -> i64 {
        let all = self.arrivals.iter().map(|(_, checks)| checks).sum::<i64>().max(1);
        (100 * checks + all / 2) / all
    }
}

pub async fn list(v: Visitor) -> PageResult {
    let regions = regions::list(v.store(), &v.actor).await?;
    v.page("Regions", List { v: &v, regions, answers: v.site.counters.regions_up().collect() })
}

pub async fn leave(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    Path(name): Path<String>,
    form: Form,
) -> PageResult {
    let leaving: Leaving = form.read("", &[("to", FieldType::Text)])?;
    let to = leaving.to.clone();
    if !form.is_confirmed() {
        let question = Question::new(format!("Move all tenants from {name} to {to}?"))
            .say("It takes effect within a second, even if the old region is lost.");
        return v.ask(&form, explain_move(&v, question, &to)).await;
    }
    let moved = regions::leave(v.store(), &v.actor, &name, leaving).await?.moved;
    let notice = format!("Moved {} to {to}.", humanize::plural(moved as i64, "tenant"));
    v.redirect_with_notice(&notice, "/regions").await
}

pub async fn move_tenant(
    Allowed(TenantPage(v, tenant), _): Allowed<TenantPage, may::ManageTenants>,
    form: Form,
) -> PageResult {
    let change: TenantChange = form.read("", &[("region", FieldType::Text)])?;
    let to = form.get("region");
    if !form.is_confirmed() {
        let question = Question::new(format!("Move {} to {to}?", tenant.label()))
            .say("Within a second, its checks are decided there, wherever they arrive.");
        return v.ask(&form, explain_move(&v, question, to)).await;
    }
    tenants::update(v.store(), &tenant, change).await?;
    v.redirect_to_tab(&format!("Its home is {to}."), "/settings").await
}

fn explain_move(v: &Visitor, question: Question, to: &str) -> Question {
    let answers = v.site.counters.regions_up().any(|(name, is_up)| is_up && &*name == to);
    question
        .say("Quotas, budgets and credit go on from the ledger, and can overshoot by the last seconds' usage and the open reservations. Rate limits start over.")
        .say_if(!answers, format!("The Redis of {to} does not answer here. Until it does, the checks may be refused as in an outage."))
}
