//! `POST /v1/events` and `POST /v1/refunds`.

use axum::Json;
use kontingent_http::{Allowed, JsonBody, Problem, may};
use kontingent_ledger::Source;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::{State, Token};
use crate::{Enforcer, events::Event};

const MAX_EVENTS: usize = 1000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = UsageEventBatch)]
pub(super) struct Events {
    #[schema(max_items = 1000)]
    events: Vec<Event>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = UsageEventResult)]
pub(super) struct Recorded {
    recorded: usize,
    /// Those whose id was known, with the same content.
    repeated: usize,
}

async fn record(
    enforcer: &Enforcer,
    source: Source,
    Events { events }: Events,
) -> Result<Json<Recorded>, Problem> {
    if events.len() > MAX_EVENTS {
        return Err(Problem::invalid(
            "events",
            format_args!("send at most {MAX_EVENTS} at a time"),
        ));
    }
    let recorded = enforcer.record_events(source, &events).await?;
    Ok(Json(Recorded { recorded, repeated: events.len() - recorded }))
}

/// Bill usage that has already happened
///
/// Never refused for a limit. All events are durable before the answer, or none is recorded.
#[utoipa::path(post, path = "/v1/events", operation_id = "send_events", tag = "Reporting", security(("token" = [])), request_body = Events,
    responses((status = 200, body = Recorded), (status = "default", body = Problem, content_type = "application/problem+json")))]
pub(super) async fn events(
    enforcer: State,
    _: Allowed<Token, may::ActForTenant>,
    JsonBody(body): JsonBody<Events>,
) -> Result<Json<Recorded>, Problem> {
    record(&enforcer, Source::Reported, body).await
}

/// Take usage off the bill, and give its quota back
///
/// A period's usage of an operation never counts below zero.
#[utoipa::path(post, path = "/v1/refunds", operation_id = "send_refunds", tag = "Reporting", security(("token" = [])), request_body = Events,
    responses((status = 200, body = Recorded), (status = "default", body = Problem, content_type = "application/problem+json")))]
pub(super) async fn refunds(
    enforcer: State,
    _: Allowed<Token, may::ActForTenant>,
    JsonBody(body): JsonBody<Events>,
) -> Result<Json<Recorded>, Problem> {
    record(&enforcer, Source::Refunded, body).await
}
