use axum::response::IntoResponse;
use axum::{Json, http::HeaderMap, response::Response};
use kontingent_catalog::{Actor, Catalog, Page, Paging, TenantScope};
use kontingent_ledger::{
    export::{self, Format, Rows},
    statements::{self, Filter, Statement},
};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{
    Result, State,
    extract::{Path, Query, Reader, TenantToRead},
    reply::{Wanted, streamed},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Csv {
    /// What a CSV has a row for. Default: `lines`.
    rows: Option<Rows>,
}

/// List every tenant's statements
///
/// The final ones by number, and then the open ones. To bill, keep the last number that you have
/// seen, and ask with `after_number`. A CSV has all that match, without pages.
#[utoipa::path(get, path = "/v1/statements", tag = "Billing",
    params(Filter, Paging, Wanted, Csv),
    responses((status = 200, content((Page<Statement> = "application/json"), (String = "text/csv")))))]
pub async fn list_statements(
    control: State,
    Reader(actor): Reader,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
    Query(wanted): Query<Wanted>,
    Query(csv): Query<Csv>,
    headers: HeaderMap,
) -> Result<Response> {
    list(&control.catalog, actor, None, filter, &paging, wanted.format(&headers), csv).await
}

/// List a tenant's statements
///
/// An open one has the whole period's fee, and the usage so far.
#[utoipa::path(get, path = "/v1/tenants/{tenant}/statements", tag = "Billing",
    params(Filter, Paging, Wanted, Csv),
    responses((status = 200, content((Page<Statement> = "application/json"), (String = "text/csv")))))]
pub async fn list_tenant_statements(
    control: State,
    TenantToRead(tenant): TenantToRead,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
    Query(wanted): Query<Wanted>,
    Query(csv): Query<Csv>,
    headers: HeaderMap,
) -> Result<Response> {
    let (actor, format) = (tenant.actor().clone(), wanted.format(&headers));
    list(&control.catalog, actor, Some(tenant), filter, &paging, format, csv).await
}

/// Read a statement
#[utoipa::path(get, path = "/v1/statements/{id}", tag = "Billing",
    responses((status = 200, body = Statement)))]
pub async fn get_statement(
    control: State,
    Reader(actor): Reader,
    Path(id): Path,
) -> Result<Json<Statement>> {
    Ok(Json(statements::get(&control.catalog, &actor, None, &id).await?))
}

async fn list(
    catalog: &Catalog,
    actor: Actor,
    tenant: Option<TenantScope>,
    filter: Filter,
    paging: &Paging,
    format: Format,
    Csv { rows }: Csv,
) -> Result<Response> {
    if format == Format::Csv {
        let rows = rows.unwrap_or_default();
        return streamed(export::statements(catalog.clone(), actor, tenant, filter, rows), format)
            .await;
    }
    Ok(Json(statements::list(catalog, &actor, tenant.as_ref(), &filter, paging).await?)
        .into_response())
}
