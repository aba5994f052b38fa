//! Answering a scrape: the recorded metrics, and gauges that are measured at that moment.

use std::time::Duration;

use kontingent_domain::Time;
use kontingent_store::Backlog;
use prometheus_client::{
    metrics::{
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

use crate::Enforcer;

const STORE_TIMEOUT: Duration = Duration::from_secs(1);

impl Enforcer {
    /// In the OpenMetrics text format. A gauge that a store cannot supply right now is left out.
    pub(crate) async fn render_metrics(&self) -> String {
        let (counters, postgres) = (&self.counters, &self.store.postgres);
        let backlog = postgres.unless_down(Backlog::read(&postgres.pool, self.store.clock.now()));
        let (backlog, in_redis) = tokio::join!(
            tokio::time::timeout(STORE_TIMEOUT, backlog),
            tokio::time::timeout(STORE_TIMEOUT, counters.oldest_segment())
        );
        let age = |since: Option<Time>| {
            since.map_or(0.0, |since| (self.store.clock.real().0 - since.0).max(1) as f64 / 1000.0)
        };
        let (in_memory, in_redis) =
            (age(counters.unposted_since()), age(in_redis.ok().and_then(|oldest| oldest.ok()?)));

        let mut gauges = Registry::with_prefix("kontingent");
        let mut gauge =
            |name, help, value: f64| gauges.register(name, help, ConstGauge::new(value));
        gauge(
            "redis_up",
            "Whether every partition has a Redis that takes writes",
            counters.redis_is_up().into(),
        );
        gauge(
            "lacking_regions",
            "Regions that have tenants, and that this process was not given",
            counters.lacking_regions().len() as f64,
        );
        gauge(
            "postgres_up",
            "Whether Postgres answers and takes usage",
            (!counters.ledger_is_down()).into(),
        );
        gauge(
            "unposted_usage_age_seconds",
            "Age of the oldest usage, here or in Redis, not yet in the ledger",
            in_memory.max(in_redis),
        );
        gauge(
            "own_unposted_usage_age_seconds",
            "The same, of this process's admissions alone",
            in_memory,
        );
        gauge(
            "waiting_checks",
            "Checks that wait for a call to Redis",
            counters.waiting_checks() as f64,
        );
        gauge(
            "counters_to_raise",
            "Quota counters that may lack what other enforcers have admitted",
            counters.pending_raises() as f64,
        );
        gauge(
            "catalog_revision",
            "The catalog revision in memory",
            self.snapshot.read().revision as f64,
        );
        gauge(
            "catalog_lock_age_seconds",
            "For how long one change to the catalog has kept all others waiting",
            postgres.catalog_locked_for().as_secs_f64(),
        );
        if let Ok(Ok(backlog)) = backlog {
            let overdue_ms =
                backlog.closing_due_since.map_or(0, |since| self.store.clock.now().0 - since.0);
            [
                (
                    "set_aside_lines",
                    "Usage in the table set_aside, which is not billed",
                    backlog.set_aside_lines,
                ),
                (
                    "closing_overdue_seconds",
                    "For how long a statement has been due",
                    overdue_ms / 1000,
                ),
                (
                    "unclosable_tenants",
                    "Tenants whose statement cannot be made",
                    backlog.unclosable_tenants,
                ),
                (
                    "pending_webhook_deliveries",
                    "Events that a webhook has yet to take",
                    backlog.pending_deliveries,
                ),
                (
                    "pending_stripe_exports",
                    "Records that Stripe has yet to take",
                    backlog.pending_stripe_exports,
                ),
                (
                    "stuck_stripe_exports",
                    "Records for Stripe that wait for a person",
                    backlog.stuck_stripe_exports,
                ),
            ]
            .into_iter()
            .for_each(|(name, help, value)| gauge(name, help, value as f64));
        }
        let regions = Family::<[(&str, String); 1], Gauge>::default();
        for (name, is_up) in counters.regions_up() {
            regions.get_or_create(&[("region", name.to_string())]).set(is_up.into());
        }
        gauges.register("region_up", "Whether each region's Redis takes writes from here", regions);
        let mut text = String::new();
        let _ =
            prometheus_client::encoding::text::encode_registry(&mut text, &self.metrics.registry);
        let _ = prometheus_client::encoding::text::encode(&mut text, &gauges);
        text
    }
}
