//! The counts of a tenant's add-ons.

use axum::Json;
use kontingent_billing::statements::{self, BillPreview};
use kontingent_catalog::{
    TenantScope,
    tenants::add_ons::{self, AddOnChange, NewAddOnChange},
};
use kontingent_http::{Allowed, JsonBody, may};
use kontingent_store::{Created, Page, Paging};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    Result, State,
    extract::Query,
    reply::{CreatedReply, created_reply},
};

/// List the changes to a tenant's add-ons
///
/// Oldest first. The tenant's `add_ons` has the counts as they are now.
#[utoipa::path(get, path = "/v1/tenants/{tenant}/add-ons", tag = "Tenants", params(Paging),
    responses((status = 200, body = Page<AddOnChange>)))]
pub async fn list_add_on_changes(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Read>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<AddOnChange>>> {
    Ok(Json(add_ons::list(&api.store, &tenant, &paging)?))
}

#[derive(Serialize, ToSchema)]
pub struct AddOnChangeResult {
    #[serde(flatten)]
    change: AddOnChange,
    /// Only for a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    preview: Option<BillPreview>,
}

/// Set how many a tenant has of an add-on
///
/// It is billed and prorated as the plan's fee is. To cancel a pending one, cancel the plan change of its `id`.
#[utoipa::path(post, path = "/v1/tenants/{tenant}/add-ons", tag = "Tenants", request_body = NewAddOnChange,
    responses((status = 201, body = AddOnChangeResult),
        (status = 200, body = AddOnChangeResult, description = "A dry run, or it was there already")))]
pub async fn change_add_on(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::ManageTenants>,
    JsonBody(new): JsonBody<NewAddOnChange>,
) -> CreatedReply<AddOnChangeResult> {
    if !new.dry_run {
        let created = add_ons::create(&api.store, &tenant, new).await?;
        return created_reply(created.map(|change| AddOnChangeResult { change, preview: None }));
    }
    let (change, proposal) = add_ons::propose(&api.store, &tenant, new).await?;
    let preview = Some(statements::preview(&api.store, &proposal, change.at).await?);
    created_reply(Created { value: AddOnChangeResult { change, preview }, is_new: false })
}
