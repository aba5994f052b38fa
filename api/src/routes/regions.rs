//! Regions, and where a tenant's checks arrive.

use axum::{Json, http::StatusCode};
use kontingent_catalog::{
    TenantScope,
    regions::{self, Leaving, Left, Region},
};
use kontingent_http::{Allowed, JsonBody, may};
use kontingent_identity::Actor;
use kontingent_ledger::arrivals::{self, Arrivals};
use kontingent_store::{Page, Paging};

use crate::{
    Result, State,
    extract::{Path, Query},
};

/// List regions
///
/// By name. A process adds those that it is started with.
#[utoipa::path(get, path = "/v1/regions", tag = "Regions",
    params(Paging), responses((status = 200, body = Page<Region>)))]
pub async fn list_regions(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Read>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Region>>> {
    Ok(Json(Page::of_ranking(regions::list(&api.store, &actor).await?, &paging)?))
}

/// Move all tenants out of a region
///
/// It works while that region is lost. If new tenants got that region, they get the other from now on.
#[utoipa::path(post, path = "/v1/regions/{region}/leave", tag = "Regions",
    request_body = Leaving, responses((status = 200, body = Left)))]
pub async fn leave_region(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Administer>,
    Path(region): Path<String>,
    JsonBody(leaving): JsonBody<Leaving>,
) -> Result<Json<Left>> {
    Ok(Json(regions::leave(&api.store, &actor, &region, leaving).await?))
}

/// Delete a region that is not in use
#[utoipa::path(delete, path = "/v1/regions/{region}", tag = "Regions", responses((status = 204)))]
pub async fn delete_region(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Administer>,
    Path(region): Path<String>,
) -> Result<StatusCode> {
    regions::delete(&api.store, &actor, &region).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the regions in which a tenant's checks arrive
///
/// The busiest first. The counts are up to ten seconds old.
#[utoipa::path(get, path = "/v1/tenants/{tenant}/arrivals", tag = "Regions",
    params(Paging), responses((status = 200, body = Page<Arrivals>)))]
pub async fn list_arrivals(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Read>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Arrivals>>> {
    Ok(Json(Page::of_ranking(arrivals::of_tenant(&api.store, &tenant).await?, &paging)?))
}
