//! The audit log.

use axum::Json;
use kontingent_http::{Allowed, may};
use kontingent_identity::{
    Actor,
    audit::{self, Entry, Filter},
};
use kontingent_store::{Page, Paging};

use crate::{Result, State, extract::Query};

/// List who changed what
///
/// Newest first. No entry has a secret.
#[utoipa::path(get, path = "/v1/audit", tag = "Access",
    params(Filter, Paging), responses((status = 200, body = Page<Entry>)))]
pub async fn list_audit_entries(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Read>,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Entry>>> {
    Ok(Json(audit::list(&api.store, &actor, &filter, &paging).await?))
}
