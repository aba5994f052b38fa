//! A tenant's credits, and its balance.

use axum::{Json, http::StatusCode};
use kontingent_billing::credits::{self, Balance, Credit, NewCredit};
use kontingent_catalog::TenantScope;
use kontingent_http::{Allowed, JsonBody, may};
use kontingent_store::{Error, Page, Paging};

use crate::{
    Result, State,
    extract::{Path, Query, SecondPath},
    reply::{CreatedReply, created_reply},
};

/// List a tenant's credits
///
/// Oldest first, each with what it has left.
#[utoipa::path(get, path = "/v1/tenants/{tenant}/credits", tag = "Billing", params(Paging),
    responses((status = 200, body = Page<Credit>)))]
pub async fn list_credits(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Read>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Credit>>> {
    api.enforcer.post_own_usage().await;
    Ok(Json(credits::list(&api.store, &tenant, false, &paging).await?))
}

/// Add credit
///
/// It pays for usage from today on, and for what the period has left unpaid.
#[utoipa::path(post, path = "/v1/tenants/{tenant}/credits", tag = "Billing", request_body = NewCredit,
    responses((status = 201, body = Credit)))]
pub async fn create_credit(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Bill>,
    JsonBody(new): JsonBody<NewCredit>,
) -> CreatedReply<Credit> {
    api.enforcer.post_own_usage().await;
    created_reply(credits::create(&api.store, &tenant, new).await?)
}

/// Read a credit
#[utoipa::path(get, path = "/v1/tenants/{tenant}/credits/{id}", tag = "Billing", responses((status = 200, body = Credit)))]
pub async fn get_credit(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Read>,
    Path(id): SecondPath,
) -> Result<Json<Credit>> {
    api.enforcer.post_own_usage().await;
    Ok(Json(credits::get(&api.store, &tenant, &id).await?))
}

/// Void a credit
///
/// Takes away what it has left. What it has paid for stays paid, and its `price` stays billed.
#[utoipa::path(delete, path = "/v1/tenants/{tenant}/credits/{id}", tag = "Billing", responses((status = 204)))]
pub async fn void_credit(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Bill>,
    Path(id): SecondPath,
) -> Result<StatusCode> {
    api.enforcer.post_own_usage().await;
    credits::void(&api.store, &tenant, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Explain a tenant's balance
///
/// From the ledger, with every entry of the current period. Statements have the earlier ones.
#[utoipa::path(get, path = "/v1/tenants/{tenant}/balance", tag = "Billing", responses((status = 200, body = Balance)))]
pub async fn get_balance(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Read>,
) -> Result<Json<Balance>> {
    api.enforcer.post_own_usage().await;
    let none = || Error::NotFound("the tenant has never had a plan with prices".into());
    Ok(Json(credits::balance(&api.store, &tenant).await?.ok_or_else(none)?))
}
