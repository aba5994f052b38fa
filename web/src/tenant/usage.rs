//! A tenant's usage by day, operation and key.

use std::collections::BTreeMap;

use askama::Template;
use futures_util::TryStreamExt;
use kontingent_catalog::{TenantScope, keys};
use kontingent_domain::{Date, Duration, Interval, Period, Time};
use kontingent_ledger::{
    download::Format,
    export,
    report::{self, GroupBy, ReportLine, Sums},
};
use kontingent_store::Paging;

use crate::{
    PageResult, Result,
    chart::Chart,
    download, humanize,
    visitor::{TenantPage, Visitor},
};

/// The values of the query parameter `range`, with their labels.
const RANGES: [(&str, &str); 4] =
    [("", "30 days"), ("current", "This period"), ("last", "Last period"), ("90", "90 days")];
const MAX_ROWS: usize = 10;

#[derive(Template)]
#[template(path = "tenant/usage.html")]
pub struct Usage<'a> {
    v: &'a Visitor,
    pub during: Interval,
    total: Sums,
    charts: [Chart; 2],
    /// A heading, and its rows with the most units first.
    tables: [(&'static str, Vec<(String, Sums)>); 2],
}

impl askama::filters::HtmlSafe for Usage<'_> {}

fn chosen_range(v: &Visitor, tenant: &TenantScope) -> Interval {
    let period = |period, at: Time| tenant.calendars.period(period, at.max(Time::EPOCH));
    let (month, today) = (period(Period::Month, v.now()), period(Period::Day, v.now()));
    let days = |count| Interval {
        start: (1..count)
            .fold(today.start, |start, _| period(Period::Day, start - Duration(1)).start),
        ..today
    };
    match v.query.get("range") {
        "current" => month,
        "last" => period(Period::Month, month.start - Duration(1)),
        "90" => days(90),
        _ => days(30),
    }
}

impl<'a> Usage<'a> {
    pub async fn read(v: &'a Visitor, tenant: &TenantScope) -> Result<Self> {
        let (pool, during, calendars) =
            (&v.store().postgres.pool, chosen_range(v, tenant), &tenant.calendars);
        let starts = std::iter::successors(Some(during.start), |start| {
            Some(calendars.period(Period::Day, *start).end)
        });
        let days: Vec<_> = starts
            .take_while(|start| *start < during.end)
            .map(|start| calendars.date(start))
            .collect();
        let groups = [GroupBy::Day, GroupBy::Operation, GroupBy::Key];
        let lines: Vec<ReportLine> =
            report::usage(pool, tenant, during, &groups).await?.try_collect().await?;
        let keys =
            keys::list(v.store(), tenant, &Default::default(), &Paging::largest()).await?.items;
        let names: BTreeMap<_, _> =
            keys.into_iter().filter_map(|key| Some((key.id.to_string(), key.name?))).collect();

        let (by_operation, operations) = break_down("operation", &days, &lines, |line| {
            line.operation.clone().unwrap_or_default()
        });
        let (by_key, keys) = break_down("key", &days, &lines, |line| {
            match line.key.as_ref().and_then(Option::as_ref) {
                Some(id) => names.get(id).unwrap_or(id).clone(),
                None => "Without a key".into(),
            }
        });
        let total = lines.iter().map(|line| line.sums).sum();
        Ok(Self {
            v,
            during,
            total,
            charts: [by_operation, by_key],
            tables: [("Operation", operations), ("Key", keys)],
        })
    }
}

/// Groups ledger lines by `name`. Returns a chart, and table rows with the most units first.
fn break_down(
    field: &str,
    days: &[Date],
    lines: &[ReportLine],
    name: impl Fn(&ReportLine) -> String,
) -> (Chart, Vec<(String, Sums)>) {
    let mut all = BTreeMap::new();
    for line in lines {
        let (units, sums) =
            all.entry(name(line)).or_insert_with(|| (vec![0; days.len()], Sums::default()));
        *sums += line.sums;
        if let Some(day) = days.iter().position(|day| Some(*day) == line.day) {
            units[day] += line.sums.units;
        }
    }
    let (series, mut rows): (_, Vec<_>) =
        all.into_iter().map(|(name, (units, sums))| ((name.clone(), units), (name, sums))).unzip();
    rows.sort_by_key(|(_, sums)| -sums.units);
    let rest = rows.split_off(rows.len().min(MAX_ROWS));
    rows.extend((!rest.is_empty()).then(|| {
        (humanize::plural(rest.len(), "other"), rest.iter().map(|(_, sums)| *sums).sum())
    }));
    (Chart::new(&format!("Units a day, by {field}"), days.into(), series), rows)
}

pub async fn csv(TenantPage(v, tenant): TenantPage) -> PageResult {
    let (during, groups) =
        (chosen_range(&v, &tenant), vec![GroupBy::Day, GroupBy::Operation, GroupBy::Key]);
    download::csv(
        "usage.csv",
        export::usage(v.store().clone(), tenant, during, groups, Format::Csv),
    )
    .await
}
