//! Settling, cancelling and extending a reservation.

use std::sync::Arc;

use axum::{
    Json,
    extract::{FromRequestParts, Path},
    http::request::Parts,
};
use kontingent_domain::{Amount, Duration, Time};
use kontingent_http::{Allowed, Code, JsonBody, Problem, may};
use kontingent_ledger::Item;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::{self, ItemBody, State, Token};
use crate::{Enforcer, quantity::Quantity, reservation::Reservation};

impl FromRequestParts<Arc<Enforcer>> for Reservation {
    type Rejection = Problem;

    async fn from_request_parts(
        parts: &mut Parts,
        enforcer: &Arc<Enforcer>,
    ) -> Result<Self, Problem> {
        let id = Path::<String>::from_request_parts(parts, enforcer).await;
        enforcer.verify_reservation(&id.map_err(|_| Code::UnknownReservation)?)
    }
}

/// Without either field, the estimate is billed.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Settlement {
    /// For a reservation of one item.
    #[schema(value_type = Option<i64>, minimum = 0)]
    quantity: Option<Quantity<0>>,
    /// All that is to be billed. An item of the estimate that is not here is not billed.
    items: Option<Vec<ItemBody>>,
}

/// What the reservation is billed as.
#[derive(Serialize, ToSchema)]
#[schema(as = ReservationOutcome)]
pub(super) struct Billed {
    #[serde(flatten)]
    amount: Amount,
    /// It had ended in this way before.
    replayed: bool,
}

async fn end(
    enforcer: &Enforcer,
    reservation: &Reservation,
    items: Vec<Item>,
) -> Result<Json<Billed>, Problem> {
    enforcer
        .settle(reservation, items)
        .await
        .map(|(amount, replayed)| Json(Billed { amount, replayed }))
}

/// Bill what the work really took
///
/// In the period of the reservation, and even above the estimate. A repeat changes nothing.
#[utoipa::path(post, path = "/v1/reservations/{id}/settle", operation_id = "settle_reservation", tag = "Reporting", security(("token" = [])),
    params(("id" = String, Path)), request_body = Settlement,
    responses((status = 200, body = Billed), (status = "default", body = Problem, content_type = "application/problem+json")))]
pub(super) async fn settle(
    enforcer: State,
    _: Allowed<Token, may::ActForTenant>,
    reservation: Reservation,
    JsonBody(body): JsonBody<Settlement>,
) -> Result<Json<Billed>, Problem> {
    let items = match (body.quantity, body.items) {
        (None, None) => reservation.estimate.items.clone(),
        (None, Some(items)) => {
            let items = extract::valid_items(&items)?;
            enforcer.hear_of(&reservation, &items).await?;
            enforcer.measure_settlement(&reservation, &items)?
        }
        (Some(quantity), None) => enforcer.measure_quantity(&reservation, quantity.0)?,
        (Some(_), Some(_)) => {
            return Err(Problem::invalid("quantity", "give `quantity` or `items`, not both"));
        }
    };
    end(&enforcer, &reservation, items).await
}

/// Free a reservation, and bill nothing
#[utoipa::path(post, path = "/v1/reservations/{id}/cancel", operation_id = "cancel_reservation", tag = "Reporting", security(("token" = [])),
    params(("id" = String, Path)),
    responses((status = 200, body = Billed), (status = "default", body = Problem, content_type = "application/problem+json")))]
pub(super) async fn cancel(
    enforcer: State,
    _: Allowed<Token, may::ActForTenant>,
    reservation: Reservation,
) -> Result<Json<Billed>, Problem> {
    end(&enforcer, &reservation, Vec::new()).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Extension {
    /// From now.
    #[schema(value_type = String, example = "10m")]
    reserve: Duration,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ExtensionResult)]
pub(super) struct Extended {
    #[schema(value_type = String, format = DateTime)]
    expires_at: Time,
}

/// Prolong an open reservation
#[utoipa::path(post, path = "/v1/reservations/{id}/extend", operation_id = "extend_reservation", tag = "Reporting", security(("token" = [])),
    params(("id" = String, Path)), request_body = Extension,
    responses((status = 200, body = Extended), (status = "default", body = Problem, content_type = "application/problem+json")))]
pub(super) async fn extend(
    enforcer: State,
    _: Allowed<Token, may::ActForTenant>,
    reservation: Reservation,
    JsonBody(body): JsonBody<Extension>,
) -> Result<Json<Extended>, Problem> {
    Ok(Json(Extended {
        expires_at: enforcer.extend(&reservation, extract::valid_reserve(body.reserve)?).await?,
    }))
}
