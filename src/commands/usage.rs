//! `kontingent usage`: a tenant's usage, from the ledger.

use std::io::{Write, stdout};

use anyhow::Result;
use clap::Args;
use futures_util::TryStreamExt;
use kontingent_catalog::TenantScope;
use kontingent_identity::Actor;
use kontingent_ledger::{
    download::Format,
    export,
    report::{self, GroupBy, Sums},
};

use super::range::Range;
use crate::{settings::Settings, table};

#[derive(Args)]
pub struct Usage {
    tenant: String,
    #[command(flatten)]
    range: Range,
    /// Any of period, day, hour, operation, project, key and user
    #[arg(long, value_delimiter = ',', default_value = "day,operation", value_name = "FIELDS")]
    group_by: Vec<GroupBy>,
    #[arg(long)]
    json: bool,
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

impl Usage {
    pub async fn run(&self, settings: &Settings) -> Result<()> {
        let store = settings.store().await?;
        let tenant = TenantScope::find(&store, &Actor::command_line(), &self.tenant).await?;
        let during = self.range.interval(&tenant.calendars)?;
        if self.json || self.csv {
            let format = if self.csv { Format::Csv } else { Format::Json };
            let mut chunks = export::usage(store, tenant, during, self.group_by.clone(), format);
            while let Some(chunk) = chunks.recv().await {
                stdout().write_all(&chunk?)?;
            }
            return Ok(());
        }
        let lines = report::usage(&store.postgres.pool, &tenant, during, &self.group_by).await?;
        let lines: Vec<_> = lines.try_collect().await?;
        table::print(&GroupBy::columns(&self.group_by), &lines)?;
        let Sums { requests, quantity, units } = lines.iter().map(|line| line.sums).sum::<Sums>();
        Ok(writeln!(stdout(), "Total: {requests} requests, quantity {quantity}, {units} units")?)
    }
}
