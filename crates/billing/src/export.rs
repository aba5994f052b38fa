//! Statements as a CSV download.

use kontingent_catalog::{TenantScope, tenants};
use kontingent_domain::{Calendars, Interval};
use kontingent_identity::Actor;
use kontingent_ledger::download::{Chunks, DownloadWriter};
use kontingent_store::{Paging, Store};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::statements::{self, Filter, Selection, Statement};

const STATEMENT_COLUMNS: &str = "statement_id number status tenant tenant_id billing_reference statement_start statement_end currency total";
const LINE_COLUMNS: &str =
    "kind description period_start period_end plan plan_version charge counts count amount";
const LOCAL_COLUMNS: &str = "time_zone statement_first_day statement_last_day first_day last_day";

/// What a CSV of statements has a row for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = StatementRows)]
pub enum Rows {
    #[default]
    Lines,
    Usage,
    Statements,
    Credit,
}

/// All statements that match the filter, without paging.
pub fn statements(
    store: Store,
    actor: Actor,
    tenant: Option<TenantScope>,
    filter: Filter,
    rows: Rows,
) -> Chunks {
    let detail_columns = match rows {
        Rows::Lines => LINE_COLUMNS,
        Rows::Usage => "day operation late requests quantity units",
        Rows::Statements => "",
        Rows::Credit => "day kind credit amount balance",
    };
    DownloadWriter::start(move |mut writer| async move {
        let columns = columns(&[STATEMENT_COLUMNS, detail_columns]);
        writer.csv_header(&columns);
        let mut next = Some(Paging::default());
        while let Some(paging) = next {
            let page = statements::list(&store, &actor, tenant.as_ref(), &filter, &paging).await?;
            for statement in &page.items {
                match rows {
                    Rows::Lines => statement
                        .lines
                        .iter()
                        .for_each(|line| writer.csv_row(&columns, &Row::new(statement, line))),
                    Rows::Usage => statement
                        .usage
                        .iter()
                        .for_each(|line| writer.csv_row(&columns, &Row::new(statement, line))),
                    Rows::Statements => writer.csv_row(&columns, &Row::new(statement, ())),
                    Rows::Credit => statement
                        .credit
                        .iter()
                        .flat_map(|credit| &credit.entries)
                        .for_each(|entry| writer.csv_row(&columns, &Row::new(statement, entry))),
                }
                writer.flush_if_full().await?;
            }
            next = paging.following(&page);
        }
        Ok(writer)
    })
}

/// A CSV for people, of the statements that `latest` lists, oldest first. It has a row for each line,
/// with its dates in the tenant's zone.
pub fn with_local_dates(
    store: Store,
    actor: Actor,
    tenant: Option<TenantScope>,
    selection: Selection,
) -> Chunks {
    DownloadWriter::start(move |mut writer| async move {
        writer.csv_header(&columns(&[STATEMENT_COLUMNS, LINE_COLUMNS, LOCAL_COLUMNS]));
        let filter = Filter { status: selection.status, ..Filter::default() };
        let mut next = Some(Paging::default());
        while let Some(paging) = next {
            let page = statements::list(&store, &actor, tenant.as_ref(), &filter, &paging).await?;
            let ids: Vec<_> = page.items.iter().map(|one| one.tenant_id.clone()).collect();
            let calendars = tenants::calendars_of(&store, &actor, tenant.as_ref(), &ids).await?;
            for statement in &page.items {
                let calendars = &calendars[&statement.tenant_id];
                if selection.has_period(calendars, statement.period()) {
                    write_local_rows(&mut writer, statement, calendars);
                    writer.flush_if_full().await?;
                }
            }
            next = paging.following(&page);
        }
        Ok(writer)
    })
}

/// Like `with_local_dates`, for one statement.
pub fn one_with_local_dates(statement: Statement, calendars: Calendars) -> Chunks {
    DownloadWriter::start(move |mut writer| async move {
        writer.csv_header(&columns(&[STATEMENT_COLUMNS, LINE_COLUMNS, LOCAL_COLUMNS]));
        write_local_rows(&mut writer, &statement, &calendars);
        Ok(writer)
    })
}

/// A statement without lines gets one row, so that it is not missing from the file.
fn write_local_rows(writer: &mut DownloadWriter, statement: &Statement, calendars: &Calendars) {
    let columns = columns(&[STATEMENT_COLUMNS, LINE_COLUMNS, LOCAL_COLUMNS]);
    for line in statement.lines.iter().map(Some).chain(statement.lines.is_empty().then_some(None)) {
        let mut row = Row::new(statement, line);
        let mut set_days = |prefix: &str, period: Interval| {
            row.statement[format!("{prefix}first_day")] =
                calendars.date(period.start).to_string().into();
            row.statement[format!("{prefix}last_day")] =
                calendars.last_day(period).to_string().into();
        };
        set_days("statement_", statement.period());
        if let Some(line) = line {
            set_days("", line.period());
        }
        row.statement["time_zone"] = calendars.zone(statement.period_start).to_string().into();
        writer.csv_row(&columns, &row);
    }
}

fn columns(lists: &[&'static str]) -> Vec<&'static str> {
    lists.iter().flat_map(|names| names.split_whitespace()).collect()
}

/// The statement's columns, and then those of one of its lines, if the file has a row per line.
#[derive(Serialize)]
struct Row<T> {
    #[serde(flatten)]
    statement: serde_json::Value,
    #[serde(flatten)]
    detail: T,
}

impl<T> Row<T> {
    fn new(statement: &Statement, detail: T) -> Self {
        let statement = serde_json::json!({
            "statement_id": statement.id, "number": statement.number, "status": statement.status, "tenant": statement.tenant, "tenant_id": statement.tenant_id,
            "billing_reference": statement.billing_reference, "statement_start": statement.period_start, "statement_end": statement.period_end,
            "currency": statement.currency, "total": statement.total,
        });
        Self { statement, detail }
    }
}
