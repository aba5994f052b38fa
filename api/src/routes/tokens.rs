use axum::{Json, http::StatusCode};
use kontingent_catalog::{
    Page, Paging,
    tokens::{self, Filter, NewToken, Token},
};
use kontingent_enforcer::http::Body;

use crate::{
    Result, State,
    extract::{Admin, Path, Query, Reader},
    reply::{Made, made},
};

/// List tokens
#[utoipa::path(get, path = "/v1/tokens", tag = "Access",
    params(Filter, Paging), responses((status = 200, body = Page<Token>)))]
pub async fn list_tokens(
    control: State,
    Reader(actor): Reader,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Token>>> {
    Ok(Json(tokens::list(&control.catalog, &actor, &filter, &paging).await?))
}

/// Create a token
///
/// Only this answer has its `secret`.
#[utoipa::path(post, path = "/v1/tokens", tag = "Access",
    request_body = NewToken, responses((status = 201, body = Token)))]
pub async fn create_token(
    control: State,
    Admin(actor): Admin,
    Body(new): Body<NewToken>,
) -> Made<Token> {
    made(tokens::create(&control.catalog, &actor, new).await?)
}

/// Revoke a token
#[utoipa::path(delete, path = "/v1/tokens/{token}", tag = "Access", responses((status = 204)))]
pub async fn revoke_token(
    control: State,
    Admin(actor): Admin,
    Path(token): Path,
) -> Result<StatusCode> {
    tokens::revoke(&control.catalog, &actor, &token).await?;
    Ok(StatusCode::NO_CONTENT)
}
