//! The `--from` and `--to` arguments.

use anyhow::{Context, Result};
use clap::Args;
use kontingent_domain::{Calendars, Interval};
use kontingent_ledger::report::Bound;

#[derive(Args)]
pub struct Range {
    /// A date in the tenant's zone, or a time such as 2027-01-31T12:00:00Z
    #[arg(long, value_name = "WHEN")]
    from: Option<Bound>,
    /// Likewise; the end itself is not included
    #[arg(long, value_name = "WHEN")]
    to: Option<Bound>,
}

impl Range {
    pub fn interval(&self, calendars: &Calendars) -> Result<Interval> {
        Bound::interval(self.from, self.to, calendars)
            .ok()
            .context("--to must be after --from, as it is not included")
    }
}
