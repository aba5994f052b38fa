//! Health, readiness, metrics and the test clock. The control address serves these too.

use std::collections::BTreeMap;

use axum::{
    Json,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use kontingent_domain::{Name, OnOutage, Time};
use kontingent_http::{Allowed, JsonBody, Problem, may};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::{State, Token};

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "Running", responses((status = 200, body = String)))]
pub(super) async fn health() -> &'static str {
    "ok\n"
}

#[derive(Serialize, ToSchema)]
pub(super) struct Readiness {
    ready: bool,
    /// That of the process's own region.
    redis: bool,
    /// The same for each region that the process was given.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    regions: BTreeMap<Name, bool>,
    /// Whether it answers and takes usage.
    postgres: bool,
    /// One change to the catalog has kept all others waiting for over five seconds.
    catalog_locked: bool,
    /// Rises with each change of the catalog that this process has taken in.
    catalog_revision: i64,
}

/// Whether the process can admit anything
///
/// It can without Postgres, and without Redis if any operation has `on_outage: allow`.
#[utoipa::path(get, path = "/readyz", tag = "Running", responses((status = 200, body = Readiness), (status = 503, body = Readiness)))]
pub(super) async fn readiness(enforcer: State) -> (StatusCode, Json<Readiness>) {
    let (snapshot, redis) = (enforcer.snapshot.read(), enforcer.counters.redis_is_up());
    let ready = enforcer.counters.any_redis_is_up()
        || snapshot
            .globals
            .operations
            .iter()
            .any(|operation| operation.on_outage == OnOutage::Allow);
    let readiness = Readiness {
        ready,
        redis,
        regions: enforcer.counters.regions_up().collect(),
        postgres: !enforcer.counters.ledger_is_down(),
        catalog_locked: enforcer.store.postgres.catalog_locked_for().as_secs() >= 5,
        catalog_revision: snapshot.revision,
    };
    (if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(readiness))
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "Running",
    responses((status = 200, body = String, content_type = "application/openmetrics-text")))]
pub(super) async fn metrics(enforcer: State) -> impl IntoResponse {
    (
        [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        enforcer.render_metrics().await,
    )
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TestClock {
    #[schema(value_type = String, format = DateTime)]
    now: Time,
}

/// Move this process's business time
///
/// Exists only in a process that was started with `--test-clock`. Needs an `admin` token.
#[utoipa::path(put, path = "/v1/test-clock", tag = "Running", security(("token" = [])), request_body = TestClock,
    responses((status = 200, body = TestClock), (status = "4XX", body = Problem, content_type = "application/problem+json")))]
pub(super) async fn set_test_clock(
    enforcer: State,
    _: Allowed<Token, may::Administer>,
    JsonBody(body): JsonBody<TestClock>,
) -> Json<TestClock> {
    enforcer.store.clock.set(body.now);
    Json(body)
}
