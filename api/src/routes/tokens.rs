//! Tokens for the operator's own programs.

use axum::{Json, http::StatusCode};
use kontingent_http::{Allowed, JsonBody, may};
use kontingent_identity::{
    Actor,
    tokens::{self, Filter, NewToken, Token},
};
use kontingent_store::{Page, Paging};

use crate::{
    Result, State,
    extract::{Path, Query},
    reply::{CreatedReply, created_reply},
};

/// List tokens
#[utoipa::path(get, path = "/v1/tokens", tag = "Access",
    params(Filter, Paging), responses((status = 200, body = Page<Token>)))]
pub async fn list_tokens(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Read>,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Token>>> {
    Ok(Json(tokens::list(&api.store, &actor, &filter, &paging).await?))
}

/// Create a token
///
/// Only this answer has its `secret`.
#[utoipa::path(post, path = "/v1/tokens", tag = "Access",
    request_body = NewToken, responses((status = 201, body = Token)))]
pub async fn create_token(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Administer>,
    JsonBody(new): JsonBody<NewToken>,
) -> CreatedReply<Token> {
    created_reply(tokens::create(&api.store, &actor, new).await?)
}

/// Revoke a token
#[utoipa::path(delete, path = "/v1/tokens/{token}", tag = "Access", responses((status = 204)))]
pub async fn revoke_token(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Administer>,
    Path(token): Path,
) -> Result<StatusCode> {
    tokens::revoke(&api.store, &actor, &token).await?;
    Ok(StatusCode::NO_CONTENT)
}
