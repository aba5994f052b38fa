use axum::Json;
use kontingent_catalog::{
    Page, Paging,
    audit::{self, Entry, Filter},
};

use crate::{
    Result, State,
    extract::{Query, Reader},
};

/// List who changed what
///
/// Newest first. No entry has a secret.
#[utoipa::path(get, path = "/v1/audit", tag = "Access",
    params(Filter, Paging), responses((status = 200, body = Page<Entry>)))]
pub async fn list_audit_entries(
    control: State,
    Reader(actor): Reader,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Entry>>> {
    Ok(Json(audit::list(&control.catalog, &actor, &filter, &paging).await?))
}
