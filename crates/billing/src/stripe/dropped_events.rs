//! Finds the meter events that Stripe has accepted and then dropped, and puts them on the backlog.

use kontingent_store::Store;
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Stripe,
    client::{Failure, send},
};

/// A version of Stripe's API that has `ERROR_EVENTS`. Its `/v2` routes must be given one.
const VERSION: &str = "2025-09-30.clover";
const ERROR_EVENTS: [(&str, &str); 2] = [
    ("types[0]", "v1.billing.meter.error_report_triggered"),
    ("types[1]", "v1.billing.meter.no_meter_found"),
];
const MAX_EVENT_PAGES: usize = 20;

impl Stripe {
    /// Stripe's reports of meter events that it has dropped, from the last 30 days.
    pub(super) async fn error_reports(&self) -> Result<Vec<Value>, Failure> {
        let (mut reports, mut query) = (Vec::new(), None::<String>);
        for _ in 0..MAX_EVENT_PAGES {
            let mut pairs = [&ERROR_EVENTS[..], &[("limit", "100")]].concat();
            pairs.extend(query.as_deref().map(|page| ("page", page)));
            let request = self.request(Method::GET, &["v2", "core", "events"], &pairs);
            let page = send(request.header("Stripe-Version", VERSION)).await?;
            reports.extend(each(&page["data"]).cloned());
            let next =
                page["next_page_url"].as_str().and_then(|url| self.settings.url.join(url).ok());
            query = next
                .and_then(|url| Some(url.query_pairs().find(|(name, _)| name == "page")?.1.into()));
            if query.is_none() {
                break;
            }
        }
        Ok(reports)
    }

    /// Puts each delivered event that Stripe has dropped since back on the backlog.
    pub async fn take_in_errors(&self, store: &Store) -> sqlx::Result<()> {
        let pool = &store.postgres.pool;
        let is_metered = sqlx::query_scalar!(
            r#"select exists (select from tenants where close_at is not null and stripe @> '[["meter_events"]]') as "is!""#
        );
        if !is_metered.fetch_one(pool).await? {
            return Ok(());
        }
        // The next round is soon enough to try again.
        let reports = self.error_reports().await.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot read which meter events Stripe has dropped");
            Vec::new()
        });
        let kinds =
            reports.iter().flat_map(|report| each(&report["data"]["reason"]["error_types"]));
        let samples = kinds.flat_map(|kind| each(&kind["sample_errors"])).filter_map(|sample| {
            let identifier = sample["request"]["identifier"].as_str()?;
            let (id, retries) = identifier.split_once('-').unwrap_or((identifier, "0"));
            let error = format!("Stripe has dropped it: {:.400}", sample["error_message"].as_str()?);
            Some(json!({"id": id, "retries": retries.parse::<i32>().ok()?, "last_error": error.replace('\0', "")}))
        });
        let refused = sqlx::query!(
            "update stripe_exports e set status = 'refused', last_error = dropped.last_error
             from jsonb_populate_recordset(null::stripe_exports, $1) dropped
             where e.id = dropped.id and e.retries = dropped.retries and e.status = 'delivered'",
            Value::from_iter(samples),
        );
        let count = refused.execute(pool).await?.rows_affected();
        if count > 0 {
            tracing::error!(
                count,
                "Stripe has dropped meter events, and may name only some of them: see the backlog, and the meter in Stripe"
            );
        }
        Ok(())
    }
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
