//! Statements, as JSON or CSV.

use axum::{
    Json,
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use kontingent_billing::{
    export::{self, Rows},
    statements::{self, Filter, Statement},
};
use kontingent_catalog::TenantScope;
use kontingent_http::{Allowed, may};
use kontingent_identity::Actor;
use kontingent_ledger::download::Format;
use kontingent_store::{Page, Paging, Store};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{
    Result, State,
    extract::{Path, Query},
    reply::{FormatChoice, streamed},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CsvOptions {
    /// What a CSV has a row for. Default: `lines`.
    rows: Option<Rows>,
}

/// List every tenant's statements
///
/// The final ones by number, and then the open ones. To bill, keep the last number that you have
/// seen, and ask with `after_number`. A CSV has all that match, without pages.
#[utoipa::path(get, path = "/v1/statements", tag = "Billing",
    params(Filter, Paging, FormatChoice, CsvOptions),
    responses((status = 200, content((Page<Statement> = "application/json"), (String = "text/csv")))))]
pub async fn list_statements(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Read>,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
    Query(choice): Query<FormatChoice>,
    Query(csv): Query<CsvOptions>,
    headers: HeaderMap,
) -> Result<Response> {
    list(&api.store, actor, None, filter, &paging, choice.format(&headers), csv).await
}

/// List a tenant's statements
///
/// An open one has the whole period's fee, and the usage so far.
#[utoipa::path(get, path = "/v1/tenants/{tenant}/statements", tag = "Billing",
    params(Filter, Paging, FormatChoice, CsvOptions),
    responses((status = 200, content((Page<Statement> = "application/json"), (String = "text/csv")))))]
pub async fn list_tenant_statements(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Read>,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
    Query(choice): Query<FormatChoice>,
    Query(csv): Query<CsvOptions>,
    headers: HeaderMap,
) -> Result<Response> {
    let (actor, format) = (tenant.actor().clone(), choice.format(&headers));
    list(&api.store, actor, Some(tenant), filter, &paging, format, csv).await
}

/// Read a statement
#[utoipa::path(get, path = "/v1/statements/{id}", tag = "Billing",
    responses((status = 200, body = Statement)))]
pub async fn get_statement(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Read>,
    Path(id): Path,
) -> Result<Json<Statement>> {
    Ok(Json(statements::get(&api.store, &actor, None, &id).await?))
}

async fn list(
    store: &Store,
    actor: Actor,
    tenant: Option<TenantScope>,
    filter: Filter,
    paging: &Paging,
    format: Format,
    CsvOptions { rows }: CsvOptions,
) -> Result<Response> {
    if format == Format::Csv {
        let rows = rows.unwrap_or_default();
        return streamed(export::statements(store.clone(), actor, tenant, filter, rows), format)
            .await;
    }
    Ok(Json(statements::list(store, &actor, tenant.as_ref(), &filter, paging).await?)
        .into_response())
}
