use axum::Json;
use kontingent_catalog::{
    Page, Paging,
    tenants::grants::{self, Grant, NewGrant},
};
use kontingent_enforcer::http::Body;
use kontingent_ledger::statements::adjustments::{self, Adjustment, NewAdjustment};

use crate::{
    Result, State,
    extract::{Query, TenantToBill, TenantToRead},
    reply::{Made, made},
};

/// List a tenant's grants
#[utoipa::path(get, path = "/v1/tenants/{tenant}/grants", tag = "Billing",
    params(Paging), responses((status = 200, body = Page<Grant>)))]
pub async fn list_grants(
    control: State,
    TenantToRead(tenant): TenantToRead,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Grant>>> {
    Ok(Json(grants::list(&control.catalog, &tenant, &paging).await?))
}

/// Grant more quota
///
/// For the quota's current period. It never changes the bill.
#[utoipa::path(post, path = "/v1/tenants/{tenant}/grants", tag = "Billing",
    request_body = NewGrant, responses((status = 201, body = Grant)))]
pub async fn create_grant(
    control: State,
    TenantToBill(tenant): TenantToBill,
    Body(new): Body<NewGrant>,
) -> Made<Grant> {
    made(grants::create(&control.catalog, &tenant, new).await?)
}

/// List a tenant's adjustments
#[utoipa::path(get, path = "/v1/tenants/{tenant}/adjustments", tag = "Billing",
    params(Paging), responses((status = 200, body = Page<Adjustment>)))]
pub async fn list_adjustments(
    control: State,
    TenantToRead(tenant): TenantToRead,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Adjustment>>> {
    Ok(Json(adjustments::list(&control.catalog, &tenant, &paging).await?))
}

/// Adjust the bill
///
/// Money, positive or negative, on the next statement to become final.
#[utoipa::path(post, path = "/v1/tenants/{tenant}/adjustments", tag = "Billing",
    request_body = NewAdjustment, responses((status = 201, body = Adjustment)))]
pub async fn create_adjustment(
    control: State,
    TenantToBill(tenant): TenantToBill,
    Body(new): Body<NewAdjustment>,
) -> Made<Adjustment> {
    made(adjustments::create(&control.catalog, &tenant, new).await?)
}
