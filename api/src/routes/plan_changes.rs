//! A tenant's plan changes, past and pending.

use axum::{Json, http::StatusCode};
use kontingent_billing::statements::{self, BillPreview};
use kontingent_catalog::{
    TenantScope,
    tenants::plan_changes::{self, Filter, NewPlanChange, PlanChange},
};
use kontingent_http::{Allowed, JsonBody, may};
use kontingent_store::{Created, Page, Paging};
use serde::Serialize;
use utoipa::ToSchema;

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

#[derive(Serialize, ToSchema)]
pub struct PlanChangeResult {
    #[serde(flatten)]
    change: PlanChange,
    /// Only for a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    preview: Option<PlanChangePreview>,
}

#[derive(Serialize, ToSchema)]
pub struct PlanChangePreview {
    #[serde(flatten)]
    bill: BillPreview,
    /// The pending changes that would no longer happen, or not at their time.
    cancelled: Vec<PlanChange>,
    /// The changes that would be pending afterwards, in order. Of several at one time, the last wins.
    pending: Vec<PlanChange>,
}

/// Change a tenant's plan
///
/// One for later takes effect by the clock alone. A change of currency waits for the period's end,
/// so read `at` in the answer. With `dry_run`, nothing is changed, and the answer has a `preview`.
#[utoipa::path(post, path = "/v1/tenants/{tenant}/plan-changes", tag = "Tenants",
    request_body = NewPlanChange, responses((status = 201, body = PlanChangeResult),
        (status = 200, body = PlanChangeResult, description = "A dry run, or it was there already")))]
pub async fn change_plan(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::ManageTenants>,
    JsonBody(new): JsonBody<NewPlanChange>,
) -> CreatedReply<PlanChangeResult> {
    if !new.dry_run {
        let created = plan_changes::create(&api.store, &tenant, new).await?;
        return created_reply(created.map(|change| PlanChangeResult { change, preview: None }));
    }
    let (change, proposal) = plan_changes::propose(&api.store, &tenant, new).await?;
    let describe = |terms| PlanChange::new(terms, &proposal.versions, true);
    let preview = Some(PlanChangePreview {
        bill: statements::preview(&api.store, &proposal, change.at).await?,
        cancelled: proposal.cancelled().map(describe).collect(),
        pending: proposal.pending().iter().map(describe).collect(),
    });
    created_reply(Created { value: PlanChangeResult { change, preview }, is_new: false })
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
