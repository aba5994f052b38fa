//! A tenant's usage by day, operation, key and project.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use futures_util::TryStreamExt;
use kontingent_catalog::{
    TenantScope,
    keys::{self, KeyLabel},
};
use kontingent_domain::{Date, Duration, Interval, KeyId, Period, Time};
use kontingent_ledger::{
    export,
    report::{self, GroupBy, ReportLine, Sums},
};
use kontingent_store::Page;

use crate::{
    PageResult, Result,
    chart::Chart,
    download, humanize,
    visitor::{TenantPage, Visitor},
};

/// The values of the query parameter `range`, with their labels.
const RANGES: [(&str, &str); 4] =
    [("", "30 days"), ("current", "This period"), ("last", "Last period"), ("90", "90 days")];
/// For each table beside the charts. A link leads to the rest.
const MAX_ROWS: usize = 10;

#[derive(Template)]
#[template(path = "tenant/usage.html")]
pub struct Usage<'a> {
    v: &'a Visitor,
    pub during: Interval,
    total: Sums,
    charts: [Chart; 2],
    /// What each table is by, and its rows with the most units first.
    tables: Vec<(&'static str, Vec<Row>)>,
}

#[derive(Template)]
#[template(path = "tenant/usage_rows.html")]
struct List<'a> {
    v: &'a Visitor,
    by: &'static str,
    during: Interval,
    page: Page<Row>,
}

/// The usage of one operation, key or project.
struct Row {
    name: String,
    key: Option<KeyId>,
    sums: Sums,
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
        let days: Vec<_> = calendars.days(during).map(|day| calendars.date(day.start)).collect();
        let groups = [GroupBy::Day, GroupBy::Operation, GroupBy::Project, GroupBy::Key];
        let lines: Vec<ReportLine> =
            report::usage(pool, tenant, during, &groups).await?.try_collect().await?;
        let ids: BTreeSet<_> = lines.iter().filter_map(ReportLine::key_id).collect();
        let labels = keys::labels(v.store(), tenant, Some(&Vec::from_iter(ids))).await?;

        let (by_operation, operations) = break_down("operation", &days, &lines, |line| {
            (line.operation.clone().unwrap_or_default(), None)
        });
        let (by_key, keys) = break_down("key", &days, &lines, |line| match line.key_id() {
            Some(id) => (key_name(id, &labels), Some(id)),
            None => ("Without a key".into(), None),
        });
        let mut tables = vec![("operation", operations), ("key", keys)];
        if lines.iter().any(|line| matches!(line.project, Some(Some(_)))) {
            let name = |line: &ReportLine| {
                (line.project.clone().flatten().unwrap_or("Without a project".into()), None)
            };
            tables.push(("project", break_down("project", &days, &lines, name).1));
        }
        let total = lines.iter().map(|line| line.sums).sum();
        Ok(Self { v, during, total, charts: [by_operation, by_key], tables })
    }
}

/// A revoked key's name may have been used again, so it is told apart by the end of its secret.
pub fn key_name(id: KeyId, labels: &BTreeMap<KeyId, KeyLabel>) -> String {
    match labels.get(&id) {
        Some(KeyLabel { name: Some(name), is_revoked: false, .. }) => name.clone(),
        Some(KeyLabel { name: Some(name), hint, .. }) if !hint.is_empty() => {
            format!("{name} (…{hint}, revoked)")
        }
        _ => id.to_string(),
    }
}

/// Groups ledger lines by a name and a key. Returns a chart, and table rows with the most units first.
fn break_down(
    field: &str,
    days: &[Date],
    lines: &[ReportLine],
    group: impl Fn(&ReportLine) -> (String, Option<KeyId>),
) -> (Chart, Vec<Row>) {
    let mut all = BTreeMap::new();
    for line in lines {
        let (units, sums) =
            all.entry(group(line)).or_insert_with(|| (vec![0; days.len()], Sums::default()));
        *sums += line.sums;
        if let Some(day) = days.iter().position(|day| Some(*day) == line.day) {
            units[day] += line.sums.units;
        }
    }
    let (series, mut rows): (_, Vec<_>) = all
        .into_iter()
        .map(|((name, key), (units, sums))| ((name.clone(), units), Row { name, key, sums }))
        .unzip();
    rows.sort_by_key(|row| -row.sums.units);
    (Chart::new(&format!("Units a day, by {field}"), days.into(), series), rows)
}

/// All rows of one of the tables.
pub async fn list(TenantPage(v, tenant): TenantPage) -> PageResult {
    let Usage { during, tables, .. } = Usage::read(&v, &tenant).await?;
    let by =
        ["key", "project"].into_iter().find(|by| v.query.get("by") == *by).unwrap_or("operation");
    let rows =
        tables.into_iter().find(|(own, _)| *own == by).map(|(_, rows)| rows).unwrap_or_default();
    let page = Page::of_ranking(rows, &v.query.paging()?)?;
    v.page(&format!("Usage by {by}"), List { v: &v, by, during, page })
}

pub async fn csv(TenantPage(v, tenant): TenantPage) -> PageResult {
    let (during, calendars) = (chosen_range(&v, &tenant), &tenant.calendars);
    let [first, last] =
        [calendars.date(during.start), calendars.last_day(during)].map(|day| day.to_string());
    let name = ["usage".into(), tenant.label().into(), first, last];
    download::csv(&name, export::usage_with_key_names(v.store().clone(), tenant, during)).await
}
