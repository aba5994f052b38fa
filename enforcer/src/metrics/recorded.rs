//! What Prometheus sees. No label's values come from a request or from the catalog.

use std::time::Duration;

use kontingent_domain::Time;
use kontingent_http::Code;
use kontingent_store::Backlog;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::Histogram,
    },
    registry::Registry,
};

use crate::{Decision, Enforcer};

pub(crate) struct Metrics {
    registry: Registry,
    /// By code.
    decisions: Vec<Counter>,
    degraded: Counter,
    latency: Histogram,
    pub recovered: Counter,
    pub raised: Counter,
    pub drifting: Gauge,
    pub drift: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("kontingent");
        let r = &mut registry;
        let by_code =
            add(r, "decisions", "Checks decided", Family::<[(&str, &str); 1], Counter>::default());
        let decisions = &Code::ALL[..=Code::Unavailable as usize];
        let seconds = [0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0];
        Self {
            decisions: decisions
                .iter()
                .map(|code| by_code.get_or_create(&[("code", code.name())]).clone())
                .collect(),
            degraded: add(
                r,
                "degraded_decisions",
                "Checks decided without Redis or without Postgres",
                Counter::default(),
            ),
            latency: add(
                r,
                "decision_duration_seconds",
                "Time to decide, without any shaping delay",
                Histogram::new(seconds),
            ),
            recovered: add(
                r,
                "recovered_segments",
                "Segments that this worker posted from Redis",
                Counter::default(),
            ),
            raised: add(
                r,
                "raised_counters",
                "Quota counters that this worker found behind the ledger",
                Counter::default(),
            ),
            drifting: add(
                r,
                "drifting_counters",
                "Quota counters above the ledger at the last reconciliation",
                Gauge::default(),
            ),
            drift: add(
                r,
                "quota_counter_drift",
                "By how much those counters were above it, together",
                Gauge::default(),
            ),
            registry,
        }
    }

    pub fn count(&self, decision: &Decision, took: Duration) {
        self.decisions.get(decision.code as usize).map(Counter::inc);
        if decision.degraded {
            self.degraded.inc();
        }
        self.latency.observe(took.as_secs_f64());
    }
}

impl Enforcer {
    /// In the OpenMetrics text format. A gauge that a store cannot supply right now is left out.
    pub(crate) async fn render_metrics(&self) -> String {
        let (counters, postgres) = (&self.counters, &self.store.postgres);
        let patience = Duration::from_secs(1);
        let backlog = postgres.unless_down(Backlog::read(&postgres.pool, self.store.clock.now()));
        let (backlog, in_redis) = tokio::join!(
            tokio::time::timeout(patience, backlog),
            tokio::time::timeout(patience, counters.oldest_segment())
        );
        let age = |since: Option<Time>| {
            since.map_or(0.0, |since| (self.store.clock.real().0 - since.0).max(1) as f64 / 1000.0)
        };
        let (own, in_redis) =
            (age(counters.unposted_since()), age(in_redis.ok().and_then(|oldest| oldest.ok()?)));

        let mut now = Registry::with_prefix("kontingent");
        let mut gauge = |name, help, value: f64| now.register(name, help, ConstGauge::new(value));
        gauge(
            "redis_up",
            "Whether every partition has a Redis that takes writes",
            counters.redis_is_up().into(),
        );
        gauge(
            "postgres_up",
            "Whether Postgres answers and takes usage",
            (!counters.ledger_is_down()).into(),
        );
        gauge(
            "unposted_usage_age_seconds",
            "Age of the oldest usage, here or in Redis, not yet in the ledger",
            own.max(in_redis),
        );
        gauge(
            "own_unposted_usage_age_seconds",
            "The same, of this process's admissions alone",
            own,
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
        let mut text = String::new();
        let _ =
            prometheus_client::encoding::text::encode_registry(&mut text, &self.metrics.registry);
        let _ = prometheus_client::encoding::text::encode(&mut text, &now);
        text
    }
}
