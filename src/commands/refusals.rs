//! `kontingent refusals`: what limits have refused, by hour.

use anyhow::Result;
use clap::Args;
use kontingent_catalog::TenantScope;
use kontingent_domain::Calendars;
use kontingent_identity::Actor;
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
        let (store, actor) = (settings.store().await?, Actor::command_line());
        let tenant = match &self.tenant {
            Some(name) => Some(TenantScope::find(&store, &actor, name).await?),
            None => None,
        };
        let utc = Calendars::default();
        let during =
            self.range.interval(tenant.as_ref().map_or(&utc, |tenant| &tenant.calendars))?;
        let page = async |paging| {
            refusals::list(&store, &actor, tenant.as_ref(), during, None, &paging).await
        };
        let columns = ["hour", "tenant", "limit", "shadow", "checks"];
        Ok(table::show(self.json, &columns, &kontingent_store::Page::all(page).await?)?)
    }
}
