//! One statement, with the calculation of each line, and its CSV.

use std::collections::BTreeMap;

use askama::Template;
use kontingent_billing::{
    export,
    statements::{self, Statement},
};
use kontingent_catalog::tenants;
use kontingent_domain::{
    Amount, Calendars, Interval, Name, Text,
    bill::{Line, Working},
};

use super::workings;
use crate::{
    PageResult, Result, download, humanize,
    visitor::{LastParam, Visitor},
};

#[derive(Template)]
#[template(path = "tenant/statement.html")]
struct Detail<'a> {
    v: &'a Visitor,
    statement: Statement,
    calendars: Calendars,
    recipient: String,
}

impl Detail<'_> {
    fn period(&self, period: Interval) -> String {
        humanize::period(&self.calendars, period)
    }

    fn workings(&self, line: &Line) -> Vec<String> {
        self.statement
            .currency
            .map(|currency| workings::in_words(line, currency, &self.calendars))
            .unwrap_or_default()
    }

    /// The period's own usage of each operation, without what came late for earlier periods.
    fn usage_by_operation(&self) -> BTreeMap<&Name, Amount> {
        let mut sums = BTreeMap::<_, Amount>::new();
        for line in self.statement.usage.iter().filter(|line| !line.late) {
            *sums.entry(&line.operation).or_default() += line.amount;
        }
        sums
    }

    /// How many of an operation's units are on none of the statement's lines.
    fn uncharged_units(&self, operation: &Name, used: &Amount) -> i64 {
        let mut by_stretch = BTreeMap::new();
        for line in self
            .statement
            .lines
            .iter()
            .filter(|line| line.period_start >= self.statement.period_start)
        {
            for working in &line.workings {
                let Working::Usage(priced) = working else { continue };
                // Several charges may bill the same usage.
                let own = priced.operations.iter().filter(|(name, _)| name == operation);
                by_stretch.extend(
                    own.map(|(_, amount)| ((line.period_start, line.plan_version), amount.units)),
                );
            }
        }
        (used.units - by_stretch.values().sum::<i64>()).max(0)
    }
}

/// Under a tenant's path, only that tenant's. Otherwise any, even if its tenant is deleted.
async fn find(v: &Visitor, id: &Text) -> Result<(Statement, Calendars)> {
    let (store, actor, tenant) = (v.store(), &v.actor, v.tenant.as_ref());
    let statement = statements::get(store, actor, tenant, id).await?;
    let calendars =
        tenants::calendars_of(store, actor, tenant, std::slice::from_ref(&statement.tenant_id))
            .await?;
    Ok((statement, calendars.into_values().next().unwrap_or_default()))
}

pub async fn show(v: Visitor, LastParam(id): LastParam) -> PageResult {
    let (mut statement, calendars) = find(&v, &id).await?;
    statements::add_workings(v.store(), &mut statement).await?;
    let name = v
        .tenant
        .as_ref()
        .and_then(|tenant| tenant.display_name.as_deref())
        .or(statement.tenant.as_deref());
    let recipient = name.unwrap_or(&statement.tenant_id).into();
    let title =
        statement.number.map_or("Open statement".into(), |number| format!("Statement {number}"));
    v.page(&title, Detail { v: &v, statement, calendars, recipient })
}

pub async fn csv(v: Visitor, LastParam(id): LastParam) -> PageResult {
    let (statement, calendars) = find(&v, &id).await?;
    let name = [
        "statement".into(),
        statement.number.map_or("open".into(), |number| number.to_string()),
        statement.tenant.clone().unwrap_or(statement.tenant_id.clone()),
        calendars.date(statement.period_start).to_string(),
        calendars.last_day(statement.period()).to_string(),
    ];
    download::csv(&name, export::one_with_local_dates(statement, calendars)).await
}
