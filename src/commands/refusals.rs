use anyhow::Result;
use clap::Args;
use kontingent_catalog::Actor;
use kontingent_domain::Calendars;
use kontingent_ledger::refusals;

use super::range::Range;
use crate::{settings::Settings, table};

#[derive(Args)]
pub struct Refusals {
    /// Default: every tenant, and callers without a credential; dates are then in UTC
    tenant: Option<String>,
    #[command(flatten)]
    range: Range,
    #[arg(long)]
    json: bool,
}

impl Refusals {
    pub async fn run(&self, settings: &Settings) -> Result<()> {
        let (catalog, actor) = (settings.catalog().await?, Actor::command_line());
        let tenant = match &self.tenant {
            Some(name) => Some(actor.tenant(&catalog, name).await?),
            None => None,
        };
        let utc = Calendars::default();
        let during =
            self.range.interval(tenant.as_ref().map_or(&utc, |tenant| &tenant.calendars))?;
        let page = async |paging| {
            refusals::list(&catalog, &actor, tenant.as_ref(), during, None, &paging).await
        };
        let columns = ["hour", "tenant", "limit", "shadow", "checks"];
        Ok(table::show(self.json, &columns, &kontingent_catalog::Page::all(page).await?)?)
    }
}
