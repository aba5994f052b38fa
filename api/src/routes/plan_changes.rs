//! A tenant's plan changes, past and pending.

use axum::{Json, http::StatusCode};
use kontingent_catalog::{
    TenantScope,
    tenants::plan_changes::{self, Filter, NewPlanChange, PlanChange},
};
use kontingent_http::{Allowed, JsonBody, may};
use kontingent_store::{Page, Paging};

use crate::{
    Result, State,
    extract::{Path, Query, SecondPath},
    reply::{CreatedReply, created_reply},
};

/// List a tenant's plan changes
///
/// Oldest first, from its start to the last one that is pending.
#[utoipa::path(get, path = "/v1/tenants/{tenant}/plan-changes", tag = "Tenants",
    params(Filter, Paging), responses((status = 200, body = Page<PlanChange>)))]
pub async fn list_plan_changes(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Read>,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<PlanChange>>> {
    Ok(Json(plan_changes::list(&api.store, &tenant, &filter, &paging).await?))
}

/// Change a tenant's plan
///
/// One for later takes effect by the clock alone. A change of currency waits for the period's end,
/// so read `at` in the answer.
#[utoipa::path(post, path = "/v1/tenants/{tenant}/plan-changes", tag = "Tenants",
    request_body = NewPlanChange, responses((status = 201, body = PlanChange)))]
pub async fn change_plan(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::ManageTenants>,
    JsonBody(new): JsonBody<NewPlanChange>,
) -> CreatedReply<PlanChange> {
    created_reply(plan_changes::create(&api.store, &tenant, new).await?)
}

/// Cancel a plan change that is pending
#[utoipa::path(delete, path = "/v1/tenants/{tenant}/plan-changes/{id}", tag = "Tenants",
    responses((status = 204)))]
pub async fn cancel_plan_change(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::ManageTenants>,
    Path(id): SecondPath,
) -> Result<StatusCode> {
    plan_changes::cancel(&api.store, &tenant, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
