use std::io::{Write, stdout};

use anyhow::Result;
use clap::Args;
use kontingent_catalog::Actor;
use kontingent_ledger::report::{self, Group, Sums};

use super::range::Range;
use crate::{settings::Settings, table};

#[derive(Args)]
pub struct Usage {
    tenant: String,
    #[command(flatten)]
    range: Range,
    /// Any of hour, day, operation, key and user
    #[arg(long, value_delimiter = ',', default_value = "day,operation", value_name = "FIELDS")]
    group_by: Vec<Group>,
    #[arg(long)]
    json: bool,
}

impl Usage {
    pub async fn run(&self, settings: &Settings) -> Result<()> {
        let catalog = settings.catalog().await?;
        let tenant = Actor::command_line().tenant(&catalog, &self.tenant).await?;
        let during = self.range.interval(tenant.calendars())?;
        let report = report::usage(&catalog.postgres.pool, &tenant, during, &self.group_by).await?;
        if self.json {
            return Ok(table::print_json(&report)?);
        }
        let columns: Vec<_> = self
            .group_by
            .iter()
            .map(|group| group.name())
            .chain(["requests", "quantity", "units"])
            .collect();
        table::print(&columns, &report.lines)?;
        let Sums { requests, quantity, units } = report.total;
        Ok(writeln!(stdout(), "Total: {requests} requests, quantity {quantity}, {units} units")?)
    }
}
