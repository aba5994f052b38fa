//! The console's first page.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use askama::Template;
use kontingent_billing::overview::{DAYS, Overview};
use kontingent_domain::{Calendars, Time};
use kontingent_enforcer::QuotaLevel;
use kontingent_identity::Actor;
use kontingent_store::Backlog;
use tokio::sync::Mutex;

use crate::{Result, Shown, Site, chart::Chart, humanize, visitor::Visitor};

/// Figures that take less than this are made for each visit.
const QUICK: Duration = Duration::from_millis(100);
const ROWS: usize = 8;
const NEAR_PERCENT: i128 = 80;

/// With many tenants the figures take seconds. The page then shows the last ones, with their time,
/// and has them made again behind it.
#[derive(Default)]
pub struct Cache {
    last: std::sync::Mutex<Option<Arc<Figures>>>,
    making: Mutex<()>,
}

struct Figures {
    all: Overview,
    near: Vec<QuotaLevel>,
    as_of: Time,
    made: Instant,
    took: Duration,
}

impl Cache {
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
    let (began, as_of) = (Instant::now(), site.store.clock.now());
    let mut all = Overview::read(&site.store, &actor).await?;
    let mut near = site
        .enforcer
        .quota_levels(&actor, &all.busy.iter().map(|(id, ..)| *id).collect::<Vec<_>>())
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

fn percent(level: &QuotaLevel) -> i128 {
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
        _ => making().await.map_err(kontingent_http::Problem::internal)?,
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

pub async fn show(v: Visitor) -> Shown {
    let backlog = Backlog::read(&v.store().postgres.pool, v.now()).await?;
    if !backlog.has_usage {
        return super::first_steps::show(&v).await;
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
        since.map(|since| now.0 - since.0).filter(|ms| *ms > 60_000).map(humanize::roughly)
    };
    let some = |count: i64, noun| (count > 0).then(|| humanize::plural(count, noun));
    let counters = &v.site.counters;
    let oldest = counters.oldest_segment().await.ok().flatten();
    let troubles = [
        (
            "Posting",
            [
                (!counters.redis_is_up()).then(|| "Redis is away".into()),
                late(oldest, v.store().clock.real()).map(|late| format!("{late} behind")),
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
    let state = |(name, troubles): (_, [Option<String>; 3])| match humanize::list(
        troubles.iter().flatten(),
    ) {
        none if none.is_empty() => (name, "good", "keeping up".into()),
        troubles => (name, "warn", troubles),
    };
    troubles.map(state).into()
}
