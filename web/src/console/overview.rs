//! The console's first page.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use askama::Template;
use kontingent_catalog::{Actor, Paging, entries, keys, tenants, tokens};
use kontingent_domain::{Calendars, Operation, Plan, Time};
use kontingent_enforcer::Level;
use kontingent_ledger::{
    Backlog,
    overview::{DAYS, Overview},
};
use tokio::sync::Mutex;

use crate::{Result, Shown, Site, chart::Chart, visitor::Visitor, words};

/// Figures that take less than this are made for each visit.
const QUICK: Duration = Duration::from_millis(100);
const ROWS: usize = 8;
const NEAR_PERCENT: i128 = 80;

/// With many tenants the figures take seconds. The page then shows the last ones, with their time,
/// and has them made again behind it.
#[derive(Default)]
pub struct Kept {
    last: std::sync::Mutex<Option<Arc<Figures>>>,
    making: Mutex<()>,
}

struct Figures {
    all: Overview,
    near: Vec<Level>,
    as_of: Time,
    made: Instant,
    took: Duration,
}

impl Kept {
    fn last(&self) -> Option<Arc<Figures>> {
        self.last.lock().ok()?.clone()
    }
}

async fn make(site: Site, actor: Actor) -> Result<Arc<Figures>> {
    let asked = Instant::now();
    let _turn = site.overview.making.lock().await;
    if let Some(figures) = site.overview.last().filter(|figures| figures.made > asked) {
        return Ok(figures);
    }
    let (began, as_of) = (Instant::now(), site.catalog.clock.now());
    let mut all = Overview::read(&site.catalog, &actor).await?;
    let mut near = site
        .enforcer
        .levels(&actor, &all.busy.iter().map(|(id, ..)| *id).collect::<Vec<_>>())
        .await?;
    near.retain(|level| level.used > 0 && percent(level) >= NEAR_PERCENT);
    near.sort_by_key(|level| -percent(level));
    all.busy.truncate(ROWS);
    let figures =
        Arc::new(Figures { all, near, as_of, made: Instant::now(), took: began.elapsed() });
    if let Ok(mut last) = site.overview.last.lock() {
        *last = Some(figures.clone());
    }
    Ok(figures)
}

fn sum(days: &[i64]) -> i128 {
    days.iter().copied().map(i128::from).sum()
}

fn percent(level: &Level) -> i128 {
    i128::from(level.used) * 100 / i128::from(level.max.max(1))
}

async fn figures(v: &Visitor) -> Result<Arc<Figures>> {
    let making = || tokio::spawn(make(v.site.clone(), v.actor.clone()));
    match v.site.overview.last() {
        Some(last) if last.took > QUICK => {
            if last.made.elapsed() > last.took * 10 {
                making();
            }
            Ok(last)
        }
        _ => making().await.map_err(kontingent_enforcer::Problem::internal)?,
    }
}

#[derive(Template)]
#[template(path = "console/overview.html")]
struct Page<'a> {
    v: &'a Visitor,
    figures: &'a Figures,
    charts: [Chart; 2],
    /// What is to keep up, its style, and how it stands.
    health: Vec<(&'static str, &'static str, String)>,
}

#[derive(Template)]
#[template(path = "console/first_steps.html")]
struct FirstSteps<'a> {
    v: &'a Visitor,
    /// An operation, a plan, a tenant, a key, a token for a gateway.
    done: [bool; 5],
    tenant: String,
    operation: String,
}

impl FirstSteps<'_> {
    /// Each with its reason, its page, and whether this member can take it.
    fn steps(&self) -> [(&str, &str, String, bool); 5] {
        let (is_admin, manages) = (self.v.is_admin(), self.v.manages());
        [
            (
                "Add an operation",
                "An action of your API, with its routes and its cost.",
                "/new/operation".into(),
                is_admin,
            ),
            (
                "Add a plan",
                "The limits and the prices that you sell.",
                "/new/plan".into(),
                is_admin,
            ),
            ("Add a tenant", "An organisation that buys a plan.", "/new/tenant".into(), manages),
            (
                "Create its key",
                "What the tenant sends with each request.",
                format!("/tenants/{}/keys", self.tenant),
                manages && self.done[2],
            ),
            (
                "Create a gateway token",
                "What your gateway or backend asks the enforcer with.",
                "/tokens".into(),
                is_admin,
            ),
        ]
    }
}

pub async fn show(v: Visitor) -> Shown {
    let backlog = Backlog::read(&v.catalog().postgres.pool, v.now()).await?;
    if !backlog.has_usage {
        return first_steps(&v).await;
    }
    let figures = figures(&v).await?;
    let days = || {
        (0..DAYS as i64)
            .map(|day| {
                Calendars::default()
                    .date(figures.all.first_day + kontingent_domain::Duration::days(day))
            })
            .collect()
    };
    let chart = |caption, name: &str, values: [i64; DAYS]| {
        Chart::new(caption, days(), vec![(name.into(), values.map(i128::from).into())])
    };
    let charts = [
        chart("Requests admitted a day", "requests", figures.all.admitted),
        chart("Refusals by limits a day", "refusals", figures.all.refused).of_refusals(),
    ];
    v.page("Overview", Page { v: &v, figures: &figures, charts, health: health(&v, backlog).await })
}

async fn health(v: &Visitor, backlog: Backlog) -> Vec<(&'static str, &'static str, String)> {
    let late = |since: Option<Time>, now: Time| {
        since.map(|since| now.0 - since.0).filter(|ms| *ms > 60_000).map(words::roughly)
    };
    let some = |count: i64, noun| (count > 0).then(|| words::plural(count, noun));
    let counters = &v.site.enforcer.counters;
    let oldest = counters.oldest_segment().await.ok().flatten();
    let troubles = [
        (
            "Posting",
            [
                (!counters.redis_is_up()).then(|| "Redis is away".into()),
                late(oldest, v.catalog().clock.real()).map(|late| format!("{late} behind")),
                some(backlog.set_aside_lines, "line").map(|lines| format!("{lines} set aside")),
            ],
        ),
        (
            "Statements",
            [
                some(backlog.unclosable_tenants, "tenant")
                    .map(|tenants| format!("{tenants} cannot close")),
                late(backlog.closing_due_since, v.now()).map(|late| format!("due for {late}")),
                None,
            ],
        ),
        (
            "Delivery",
            [
                some(backlog.stuck_stripe_exports, "Stripe record")
                    .map(|records| format!("{records} stuck")),
                some(backlog.pending_deliveries, "webhook event")
                    .map(|events| format!("{events} waiting")),
                some(backlog.pending_stripe_exports, "Stripe record")
                    .map(|records| format!("{records} waiting")),
            ],
        ),
    ];
    let state =
        |(name, troubles): (_, [Option<String>; 3])| match words::list(troubles.iter().flatten()) {
            none if none.is_empty() => (name, "good", "keeping up".into()),
            troubles => (name, "warn", troubles),
        };
    troubles.map(state).into()
}

async fn first_steps(v: &Visitor) -> Shown {
    let (catalog, actor, paging) = (v.catalog(), &v.actor, Paging::default());
    let operation = entries::all::<Operation>(catalog, actor).await?.into_keys().next();
    let has_plan = !entries::all::<Plan>(catalog, actor).await?.is_empty();
    let tenant = tenants::list(catalog, actor, &Default::default(), &paging)
        .await?
        .items
        .into_iter()
        .find_map(|tenant| tenant.name);
    let has_key = match &tenant {
        Some(name) => {
            !keys::list(catalog, &actor.tenant(catalog, name).await?, &Default::default(), &paging)
                .await?
                .items
                .is_empty()
        }
        None => false,
    };
    let tokens = tokens::list(catalog, actor, &Default::default(), &paging).await?.items;
    let done = [
        operation.is_some(),
        has_plan,
        tenant.is_some(),
        has_key,
        tokens.iter().any(|token| token.role.may(kontingent_catalog::Permission::Check)),
    ];
    let [tenant, operation] =
        [tenant, operation].map(|name| name.map(|name| name.to_string()).unwrap_or_default());
    v.page("First steps", FirstSteps { v, done, tenant, operation })
}
