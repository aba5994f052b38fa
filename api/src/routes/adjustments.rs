//! What an operator gives a tenant: grants of quota, and adjustments of money.

use axum::{Json, http::StatusCode};
use kontingent_billing::adjustments::{self, Adjustment, NewAdjustment};
use kontingent_catalog::{
    TenantScope,
    tenants::grants::{self, Grant, NewGrant},
};
use kontingent_http::{Allowed, JsonBody, may};
use kontingent_store::{Page, Paging};

use crate::{
    Result, State,
    extract::{Path, Query, SecondPath},
    reply::{CreatedReply, created_reply},
};

/// List a tenant's grants
#[utoipa::path(get, path = "/v1/tenants/{tenant}/grants", tag = "Billing",
    params(Paging), responses((status = 200, body = Page<Grant>)))]
pub async fn list_grants(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Read>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Grant>>> {
    Ok(Json(grants::list(&api.store, &tenant, &paging).await?))
}

/// Grant more quota
///
/// For the quota's current period, or until `expires_at`. Only a `price` changes the bill.
#[utoipa::path(post, path = "/v1/tenants/{tenant}/grants", tag = "Billing",
    request_body = NewGrant, responses((status = 201, body = Grant)))]
pub async fn create_grant(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Bill>,
    JsonBody(new): JsonBody<NewGrant>,
) -> CreatedReply<Grant> {
    created_reply(kontingent_billing::grants::create(&api.store, &tenant, new).await?)
}

/// List a tenant's adjustments
#[utoipa::path(get, path = "/v1/tenants/{tenant}/adjustments", tag = "Billing",
    params(Paging), responses((status = 200, body = Page<Adjustment>)))]
pub async fn list_adjustments(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Read>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Adjustment>>> {
    Ok(Json(adjustments::list(&api.store, &tenant, &paging).await?))
}

/// Adjust the bill
///
/// Money, positive or negative, on the next statement to become final.
#[utoipa::path(post, path = "/v1/tenants/{tenant}/adjustments", tag = "Billing",
    request_body = NewAdjustment, responses((status = 201, body = Adjustment)))]
pub async fn create_adjustment(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Bill>,
    JsonBody(new): JsonBody<NewAdjustment>,
) -> CreatedReply<Adjustment> {
    created_reply(adjustments::create(&api.store, &tenant, new).await?)
}

/// Withdraw an adjustment
///
/// Only until it is on a final statement. Its `id` cannot be used again.
#[utoipa::path(delete, path = "/v1/tenants/{tenant}/adjustments/{id}", tag = "Billing",
    responses((status = 204)))]
pub async fn withdraw_adjustment(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Bill>,
    Path(id): SecondPath,
) -> Result<StatusCode> {
    adjustments::withdraw(&api.store, &tenant, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
