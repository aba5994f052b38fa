//! The console's home page: traffic, accrued amounts, tenants near a limit, and background jobs.

use std::collections::BTreeMap;

use askama::Template;
use kontingent_billing::overview::DAYS;
use kontingent_domain::{Calendars, Currency, Money, Time};
use kontingent_store::Backlog;

use super::rankings::{self, NEAR_PERCENT};
use crate::{PageResult, chart::Chart, humanize, overview_cache::Figures, visitor::Visitor};

/// For each of the page's tables. A link leads to the rest.
const MAX_ROWS: usize = 8;

fn sum(days: &[i64]) -> i128 {
    days.iter().copied().map(i128::from).sum()
}

#[derive(Template)]
#[template(path = "console/overview.html")]
struct Page<'a> {
    v: &'a Visitor,
    figures: &'a Figures,
    charts: [Chart; 2],
    /// For each kind of background work: its name, a CSS class, and its state.
    health: Vec<(&'static str, &'static str, String)>,
    backlog: &'a Backlog,
}

impl Page<'_> {
    fn accrued(&self) -> BTreeMap<Currency, Money> {
        let mut sums = BTreeMap::<_, Money>::new();
        for (currency, amount) in self.figures.tenants().flat_map(|tenant| &tenant.accrued) {
            let sum = sums.entry(*currency).or_default();
            *sum = (*sum + *amount).round(*currency);
        }
        sums
    }
}

pub async fn show(v: Visitor) -> PageResult {
    let backlog = Backlog::read(&v.store().postgres.pool, v.now()).await?;
    if !backlog.has_usage {
        return super::first_steps::show(&v).await;
    }
    let figures = rankings::figures(&v, "Overview").await?;
    let days = || {
        (0..DAYS as i64)
            .map(|day| {
                Calendars::default()
                    .date(figures.totals().first_day + kontingent_domain::Duration::days(day))
            })
            .collect()
    };
    let chart = |caption, name: &str, values: [i64; DAYS]| {
        Chart::new(caption, days(), vec![(name.into(), values.map(i128::from).into())])
    };
    let charts = [
        chart("Requests admitted a day", "requests", figures.totals().admitted),
        chart("Refusals by limits a day", "refusals", figures.totals().refused).in_refusal_colour(),
    ];
    v.page(
        "Overview",
        Page {
            v: &v,
            figures: &figures,
            charts,
            health: health(&v, &backlog).await,
            backlog: &backlog,
        },
    )
}

async fn health(v: &Visitor, backlog: &Backlog) -> Vec<(&'static str, &'static str, String)> {
    let late = |since: Option<Time>, now: Time| {
        since.map(|since| now.0 - since.0).filter(|ms| *ms > 60_000).map(humanize::rough_duration)
    };
    let some = |count: i64, noun| (count > 0).then(|| humanize::plural(count, noun));
    let counters = &v.site.counters;
    let oldest = counters.oldest_segment().await.ok().flatten();
    let away = match counters.regions_up().find(|(_, is_up)| !is_up) {
        Some((region, _)) => Some(format!("Redis is away in {region}")),
        None => (!counters.redis_is_up()).then(|| "Redis is away".into()),
    };
    let troubles = [
        (
            "Posting",
            [
                away,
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
