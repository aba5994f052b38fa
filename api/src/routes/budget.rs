//! The monthly budget that a tenant sets on itself.

use axum::{Json, http::StatusCode};
use kontingent_catalog::{
    TenantScope,
    tenants::budget::{self, NewBudget, TenantBudget},
};
use kontingent_http::{Allowed, JsonBody, may};

use crate::{Result, State};

/// Read a tenant's own budget
#[utoipa::path(get, path = "/v1/tenants/{tenant}/budget", tag = "Tenants", responses((status = 200, body = TenantBudget)))]
pub async fn get_budget(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Read>,
) -> Result<Json<TenantBudget>> {
    Ok(Json(budget::get(&api.store, &tenant).await?))
}

/// Set a tenant's own budget
///
/// The most that a month's usage may cost. It applies beside the plan's limits, so it only ever
/// tightens, and no plan change resets it.
#[utoipa::path(put, path = "/v1/tenants/{tenant}/budget", tag = "Tenants", request_body = NewBudget,
    responses((status = 200, body = TenantBudget)))]
pub async fn set_budget(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::ManageTenants>,
    JsonBody(new): JsonBody<NewBudget>,
) -> Result<Json<TenantBudget>> {
    Ok(Json(budget::set(&api.store, &tenant, new).await?))
}

/// Remove a tenant's own budget
#[utoipa::path(delete, path = "/v1/tenants/{tenant}/budget", tag = "Tenants", responses((status = 204)))]
pub async fn remove_budget(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::ManageTenants>,
) -> Result<StatusCode> {
    budget::remove(&api.store, &tenant).await?;
    Ok(StatusCode::NO_CONTENT)
}
