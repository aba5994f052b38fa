//! Statements as a CSV download.

use kontingent_catalog::TenantScope;
use kontingent_identity::Actor;
use kontingent_ledger::download::{Chunks, DownloadWriter};
use kontingent_store::{Paging, Store};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::statements::{self, Filter, Statement};

/// What a CSV of statements has a row for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = StatementRows)]
pub enum Rows {
    #[default]
    Lines,
    Usage,
    Statements,
}

/// All statements that match the filter, without paging.
pub fn statements(
    store: Store,
    actor: Actor,
    tenant: Option<TenantScope>,
    filter: Filter,
    rows: Rows,
) -> Chunks {
    const STATEMENT_COLUMNS: &str = "statement_id number status tenant tenant_id billing_reference statement_start statement_end currency total";
    let detail_columns = match rows {
        Rows::Lines => {
            "kind description period_start period_end plan plan_version charge counts count amount"
        }
        Rows::Usage => "day operation late requests quantity units",
        Rows::Statements => "",
    };
    DownloadWriter::start(move |mut writer| async move {
        let columns: Vec<_> = [STATEMENT_COLUMNS, detail_columns]
            .iter()
            .flat_map(|names| names.split_whitespace())
            .collect();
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
                }
                writer.flush_if_full().await?;
            }
            next = paging.following(&page);
        }
        Ok(writer)
    })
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
