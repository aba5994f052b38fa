//! The records that are exported to Stripe, and what to do with one that is stuck.

use axum::Json;
use kontingent_billing::stripe::{self, Export, Filter};
use kontingent_http::{Allowed, may};
use kontingent_identity::Actor;
use kontingent_store::{Page, Paging};

use crate::{
    Result, State,
    extract::{Path, Query},
};

/// List what Stripe has been sent, and is still to be
#[utoipa::path(get, path = "/v1/stripe-exports", tag = "Billing",
    params(Filter, Paging), responses((status = 200, body = Page<Export>)))]
pub async fn list_stripe_exports(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Read>,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Export>>> {
    Ok(Json(stripe::list(&api.store, &actor, &filter, &paging).await?))
}

/// Send a record again
///
/// For one that is refused, too old or uncertain. Look in Stripe first: it goes as a new request.
#[utoipa::path(post, path = "/v1/stripe-exports/{id}/retry", tag = "Billing",
    responses((status = 200, body = Export)))]
pub async fn retry_stripe_export(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Bill>,
    Path(id): Path,
) -> Result<Json<Export>> {
    Ok(Json(stripe::retry(&api.store, &actor, &id).await?))
}

/// Take a record off the backlog, unsent
#[utoipa::path(post, path = "/v1/stripe-exports/{id}/dismiss", tag = "Billing",
    responses((status = 200, body = Export)))]
pub async fn dismiss_stripe_export(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Bill>,
    Path(id): Path,
) -> Result<Json<Export>> {
    Ok(Json(stripe::dismiss(&api.store, &actor, &id).await?))
}
