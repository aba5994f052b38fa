//! Periods that close while faults strike, and what their statements must then add up to.

use std::collections::BTreeMap;

use anyhow::Result;
use kontingent_catalog::{
    TenantScope,
    tenants::{self, plan_changes},
};
use kontingent_domain::{Duration, Time};
use kontingent_identity::Actor;
use kontingent_store::Store;
use serde_json::{from_value, json};

use super::parameters::plan_of;

/// A cut (see `cut`) takes two plan changes, which should both be made before it is due.
const LEAD: Duration = Duration(4000);

/// When each tenant's periods were cut. It must come to have a statement for each, and for each month.
#[derive(Default)]
pub struct Periods(BTreeMap<String, Vec<Time>>);

impl Periods {
    /// Ends a tenant's service and starts it again in one instant, which closes its period.
    pub async fn cut(&mut self, store: &Store, tenant: &str, after: Duration) -> Result<()> {
        let (scope, at) = (
            TenantScope::find(store, &Actor::command_line(), tenant).await?,
            store.clock.now() + LEAD + after,
        );
        let change = async |plan: Option<&str>| {
            let change = from_value(json!({"plan": plan, "at": at}))?;
            anyhow::Ok(plan_changes::create(store, &scope, change).await?.value.at)
        };
        let ended_at = change(None).await?;
        change(Some(plan_of(tenant[1..].parse()?))).await?;
        // An end of service cancels the changes that were to come after it.
        let cuts = self.0.entry(tenant.into()).or_default();
        for cancelled in cuts.extract_if(.., |other| *other > ended_at) {
            eprintln!("{tenant}: the cut at {ended_at} takes the place of that at {cancelled}");
        }
        cuts.push(ended_at);
        Ok(())
    }

    /// Adds a tenant with five years to be closed, and waits a little for a worker to be at it.
    pub async fn fall_behind(&mut self, store: &Store) -> Result<()> {
        let (name, since): (_, Time) =
            (format!("old{}", self.0.len()), store.clock.now() - Duration::days(1826));
        let old = json!({"name": name, "plan": "quota", "starts_at": since, "bill_from": since});
        tenants::create(store, &Actor::command_line(), from_value(old)?).await?;
        self.0.insert(name, Vec::new());
        let is_closing = "select exists (select from pg_locks where relation = 'statement_numbers'::regclass and mode = 'RowExclusiveLock')";
        for _ in 0..1000 {
            if sqlx::query_scalar(is_closing).fetch_one(&store.postgres.pool).await? {
                break;
            }
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
        Ok(())
    }

    /// Closes once more, for what came late. Returns each statement that is missing or doubled.
    /// Each unit must have been billed, or else paid from credit.
    pub async fn judge(mut self, store: &Store) -> Result<Vec<String>> {
        let busy = self.0.iter().filter(|(_, cuts)| !cuts.is_empty()).map(|(name, _)| name.clone());
        for name in busy.collect::<Vec<_>>() {
            self.cut(store, &name, Duration(0)).await?;
        }
        tokio::time::sleep(LEAD.into()).await;
        let wrong = "select format('%s has %s statements for %s units, not %s for %s', name, made, billed, cuts + months, used)
            from unnest($1::text[], $2::bigint[]) as expected (name, cuts) join tenants t using (name),
            lateral (select count(*) as made, coalesce(sum(total + coalesce((credit ->> 'drawn')::numeric, 0)), 0) as billed
                     from statements where tenant_id = t.id) s,
            lateral (select coalesce(sum(case source when 'refunded' then -units else units end), 0) as used from usage where tenant_id = t.id) u,
            lateral (select count(*) - 1 as months from generate_series(date_trunc('month', bill_from at time zone 'UTC'), now() at time zone 'UTC', '1 month')) m
            where (made, billed) <> (cuts + months, used)";
        let (names, cuts): (Vec<_>, Vec<_>) =
            self.0.into_iter().map(|(name, cuts)| (name, cuts.len() as i64)).unzip();
        let mut violations = Vec::new();
        for _ in 0..120 {
            violations = sqlx::query_scalar(wrong)
                .bind(&names)
                .bind(&cuts)
                .fetch_all(&store.postgres.pool)
                .await?;
            if violations.is_empty() {
                break;
            }
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
        Ok(violations)
    }
}
