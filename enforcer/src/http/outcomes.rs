//! `POST /v1/outcomes`.

use axum::Json;
use kontingent_http::{Allowed, JsonBody, Problem, may};
use serde::Serialize;
use utoipa::ToSchema;

use super::extract::{State, Token};
use crate::outcomes::{Effect, Outcome};

#[derive(Serialize, ToSchema)]
pub(super) struct OutcomeResult {
    effect: Effect,
}

/// Say what became of an admitted request
///
/// Gives it back if `bill_on` lacks its status, or else ends its reservation. A repeat changes nothing.
#[utoipa::path(post, path = "/v1/outcomes", operation_id = "report_outcome", tag = "Reporting", security(("token" = [])), request_body = Outcome,
    responses((status = 200, body = OutcomeResult), (status = "default", body = Problem, content_type = "application/problem+json")))]
pub(super) async fn report(
    enforcer: State,
    _: Allowed<Token, may::Check>,
    JsonBody(outcome): JsonBody<Outcome>,
) -> Result<Json<OutcomeResult>, Problem> {
    Ok(Json(OutcomeResult { effect: enforcer.record_outcome(&outcome, Default::default()).await? }))
}
