//! Statements as a CSV file.

use kontingent_catalog::TenantScope;
use kontingent_identity::Actor;
use kontingent_ledger::download::{Chunks, Out};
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

/// As CSV: all that match, not a page.
pub fn statements(
    store: Store,
    actor: Actor,
    tenant: Option<TenantScope>,
    filter: Filter,
    rows: Rows,
) -> Chunks {
    const STATEMENT: &str = "statement_id number status tenant tenant_id billing_reference statement_start statement_end currency total";
    let own = match rows {
        Rows::Lines => {
            "kind description period_start period_end plan plan_version charge counts count amount"
        }
        Rows::Usage => "day operation late requests quantity units",
        Rows::Statements => "",
    };
    Out::start(move |mut out| async move {
        let columns: Vec<_> =
            [STATEMENT, own].iter().flat_map(|names| names.split_whitespace()).collect();
        out.header(&columns);
        let mut next = Some(Paging::default());
        while let Some(paging) = next {
            let page = statements::list(&store, &actor, tenant.as_ref(), &filter, &paging).await?;
            for statement in &page.items {
                match rows {
                    Rows::Lines => statement
                        .lines
                        .iter()
                        .for_each(|line| out.row(&columns, &Row::new(statement, line))),
                    Rows::Usage => statement
                        .usage
                        .iter()
                        .for_each(|line| out.row(&columns, &Row::new(statement, line))),
                    Rows::Statements => out.row(&columns, &Row::new(statement, ())),
                }
                out.pass_on().await?;
            }
            next = paging.following(&page);
        }
        Ok(out)
    })
}

#[derive(Serialize)]
struct Row<T> {
    #[serde(flatten)]
    statement: serde_json::Value,
    #[serde(flatten)]
    own: T,
}

impl<T> Row<T> {
    fn new(of: &Statement, own: T) -> Self {
        let statement = serde_json::json!({
            "statement_id": of.id, "number": of.number, "status": of.status, "tenant": of.tenant, "tenant_id": of.tenant_id,
            "billing_reference": of.billing_reference, "statement_start": of.period_start, "statement_end": of.period_end,
            "currency": of.currency, "total": of.total,
        });
        Self { statement, own }
    }
}
