use axum::Json;
use kontingent_catalog::{Page, Paging};
use kontingent_ledger::stripe::{self, Export, Filter};

use crate::{
    Result, State,
    extract::{Biller, Path, Query, Reader},
};

/// List what Stripe has been sent, and is still to be
#[utoipa::path(get, path = "/v1/stripe-exports", tag = "Billing",
    params(Filter, Paging), responses((status = 200, body = Page<Export>)))]
pub async fn list_stripe_exports(
    control: State,
    Reader(actor): Reader,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Export>>> {
    Ok(Json(stripe::list(&control.catalog, &actor, &filter, &paging).await?))
}

/// Send a record again
///
/// For one that is refused, too old or uncertain. Look in Stripe first: it goes as a new request.
#[utoipa::path(post, path = "/v1/stripe-exports/{id}/retry", tag = "Billing",
    responses((status = 200, body = Export)))]
pub async fn retry_stripe_export(
    control: State,
    Biller(actor): Biller,
    Path(id): Path,
) -> Result<Json<Export>> {
    Ok(Json(stripe::retry(&control.catalog, &actor, &id).await?))
}

/// Take a record off the backlog, unsent
#[utoipa::path(post, path = "/v1/stripe-exports/{id}/dismiss", tag = "Billing",
    responses((status = 200, body = Export)))]
pub async fn dismiss_stripe_export(
    control: State,
    Biller(actor): Biller,
    Path(id): Path,
) -> Result<Json<Export>> {
    Ok(Json(stripe::dismiss(&control.catalog, &actor, &id).await?))
}
