//! A tenant's usage by day, operation and key.

use std::collections::BTreeMap;

use askama::Template;
use axum::{
    body::Body,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::IntoResponse,
};
use futures_util::TryStreamExt;
use kontingent_catalog::{Paging, TenantScope, keys};
use kontingent_domain::{Duration, Interval, Period, Time};
use kontingent_ledger::{
    export::{self, Chunks, Format},
    report::{self, Group, Line, Sums},
};

use crate::{
    Result, Shown,
    chart::Chart,
    visitor::{At, Visitor},
    words,
};

const RANGES: [(&str, &str); 4] =
    [("", "30 days"), ("current", "This period"), ("last", "Last period"), ("90", "90 days")];
const MOST_KEYS: usize = 10;

#[derive(Template)]
#[template(path = "tenant/usage.html")]
pub struct Usage<'a> {
    v: &'a Visitor,
    pub during: Interval,
    total: Sums,
    chart: Chart,
    /// A heading, and its rows with the most units first.
    shares: [(&'static str, Vec<(String, Sums)>); 2],
}

impl askama::filters::HtmlSafe for Usage<'_> {}

fn range(v: &Visitor, tenant: &TenantScope) -> Interval {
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
            (&v.catalog().postgres.pool, range(v, tenant), &tenant.calendars);
        let lines: Vec<Line> =
            report::usage(pool, tenant, during, &Group::USUAL).await?.try_collect().await?;
        let starts = std::iter::successors(Some(during.start), |start| {
            Some(calendars.period(Period::Day, *start).end)
        });
        let days: Vec<_> = starts
            .take_while(|start| *start < during.end)
            .map(|start| calendars.date(start))
            .collect();
        let (mut series, mut operations, mut total) =
            (BTreeMap::new(), BTreeMap::<_, Sums>::new(), Sums::default());
        for Line { day, operation, sums, .. } in lines {
            let operation = operation.unwrap_or_default();
            let values = series.entry(operation.clone()).or_insert_with(|| vec![0; days.len()]);
            if let Some(index) = days.iter().position(|own| Some(*own) == day) {
                values[index] += sums.units;
            }
            *operations.entry(operation).or_default() += sums;
            total += sums;
        }
        let mut operations: Vec<_> = operations.into_iter().collect();
        operations.sort_by_key(|(_, sums)| -sums.units);
        let chart = Chart::new("Units a day, by operation", days, series.into_iter().collect());
        Ok(Self {
            v,
            during,
            total,
            chart,
            shares: [("Operation", operations), ("Key", by_key(v, tenant, during).await?)],
        })
    }
}

async fn by_key(
    v: &Visitor,
    tenant: &TenantScope,
    during: Interval,
) -> Result<Vec<(String, Sums)>> {
    let mut lines: Vec<Line> =
        report::usage(&v.catalog().postgres.pool, tenant, during, &[Group::Key])
            .await?
            .try_collect()
            .await?;
    lines.sort_by_key(|line| -line.sums.units);
    let known =
        keys::list(v.catalog(), tenant, &Default::default(), &Paging::most(None)).await?.items;
    let name = |id: String| {
        known
            .iter()
            .find(|key| key.id.to_string() == id)
            .and_then(|key| key.name.clone())
            .unwrap_or(id)
    };
    let rest = lines.split_off(lines.len().min(MOST_KEYS));
    let mut rows: Vec<_> = lines
        .into_iter()
        .map(|line| (line.key.flatten().map_or("Without a key".into(), name), line.sums))
        .collect();
    if !rest.is_empty() {
        let mut sums = Sums::default();
        rest.iter().for_each(|line| sums += line.sums);
        rows.push((words::plural(rest.len(), "other"), sums));
    }
    Ok(rows)
}

pub async fn csv(At(v, tenant): At) -> Shown {
    let (during, groups) = (range(&v, &tenant), vec![Group::Day, Group::Operation, Group::Key]);
    download("usage.csv", export::usage(v.catalog().clone(), tenant, during, groups, Format::Csv))
        .await
}

pub async fn download(name: &str, chunks: Chunks) -> Shown {
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8".into()),
        (CONTENT_DISPOSITION, format!("attachment; filename={name}")),
    ];
    Ok((headers, Body::from_stream(export::begun(chunks).await?)).into_response())
}
