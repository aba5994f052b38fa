//! The metrics that are updated as things happen.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use kontingent_counters::RegionId;
use kontingent_http::Code;
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::Decision;

pub(crate) struct Metrics {
    pub(super) registry: Registry,
    /// Indexed by `Code as usize`.
    decisions: Vec<Counter>,
    degraded: Counter,
    latency: Histogram,
    pub recovered_segments: Counter,
    pub raised_counters: Counter,
    drifting_counters: Gauge,
    drift: Gauge,
    /// Each region's share of those two.
    drift_by_region: Mutex<BTreeMap<RegionId, [i64; 2]>>,
    pub expired_reservations: Counter,
    outcomes: Family<[(&'static str, &'static str); 1], Counter>,
    warned_at: Mutex<Option<Instant>>,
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
        let latency_buckets =
            [0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0];
        Self {
            decisions: Code::DECISIONS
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
                Histogram::new(latency_buckets),
            ),
            recovered_segments: add(
                r,
                "recovered_segments",
                "Segments that this worker posted from Redis",
                Counter::default(),
            ),
            raised_counters: add(
                r,
                "raised_counters",
                "Quota counters that this worker found behind the ledger",
                Counter::default(),
            ),
            drift_by_region: Mutex::default(),
            drifting_counters: add(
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
            expired_reservations: add(
                r,
                "expired_reservations",
                "Reservations that nobody ended, and that this worker expired",
                Counter::default(),
            ),
            outcomes: add(r, "outcomes", "Reports of what became of a request", Family::default()),
            warned_at: Mutex::default(),
            registry,
        }
    }

    pub fn count_outcome(&self, effect: &'static str) {
        self.outcomes.get_or_create(&[("effect", effect)]).inc();
    }

    /// Logs at most one a second.
    pub fn warn_of_unreadable(&self, cause: &str) {
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_none_or(|at| at.elapsed() >= Duration::from_secs(1)) {
            *warned_at = Some(Instant::now());
            tracing::warn!(cause, "a response of the API is billed at its estimate");
        }
    }

    pub fn set_drift(&self, region: RegionId, counters: i64, units: i64) {
        let mut all = self.drift_by_region.lock();
        all.insert(region, [counters, units]);
        for (index, gauge) in [&self.drifting_counters, &self.drift].into_iter().enumerate() {
            gauge.set(all.values().map(|own| own[index]).fold(0, i64::saturating_add));
        }
    }

    pub fn count_decision(&self, decision: &Decision, took: Duration) {
        self.decisions.get(decision.code as usize).map(Counter::inc);
        if decision.degraded {
            self.degraded.inc();
        }
        self.latency.observe(took.as_secs_f64());
    }
}
