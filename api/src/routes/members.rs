//! The members of the operator's team.

use axum::{Json, http::StatusCode};
use kontingent_http::{Allowed, JsonBody, may};
use kontingent_identity::{
    Actor,
    members::{self, Filter, Member, MemberChange, NewMember},
};
use kontingent_store::{Page, Paging};

use crate::{
    Result, State,
    extract::{Path, Query},
    reply::{CreatedReply, created_reply},
};

/// List members
#[utoipa::path(get, path = "/v1/members", tag = "Access",
    params(Filter, Paging), responses((status = 200, body = Page<Member>)))]
pub async fn list_members(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Read>,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Member>>> {
    Ok(Json(members::list(&api.store, &actor, &filter, &paging).await?))
}

/// Invite a member
///
/// Only this answer has the `invitation`, which works once within seven days. No email is sent.
#[utoipa::path(post, path = "/v1/members", tag = "Access",
    request_body = NewMember, responses((status = 201, body = Member)))]
pub async fn invite_member(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Administer>,
    JsonBody(new): JsonBody<NewMember>,
) -> CreatedReply<Member> {
    created_reply(members::invite(&api.store, &actor, new).await?)
}

/// Read a member
#[utoipa::path(get, path = "/v1/members/{member}", tag = "Access",
    responses((status = 200, body = Member)))]
pub async fn get_member(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Read>,
    Path(member): Path,
) -> Result<Json<Member>> {
    Ok(Json(members::get(&api.store, &actor, &member).await?))
}

/// Change a member's role or name
#[utoipa::path(patch, path = "/v1/members/{member}", tag = "Access",
    request_body = MemberChange, responses((status = 200, body = Member)))]
pub async fn update_member(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Administer>,
    Path(member): Path,
    JsonBody(change): JsonBody<MemberChange>,
) -> Result<Json<Member>> {
    Ok(Json(members::update(&api.store, &actor, &member, change).await?))
}

/// Remove a member
///
/// Its sessions end at once, and so do the portal links and visits that it made. Its tokens keep
/// working: find them by `created_by`.
#[utoipa::path(delete, path = "/v1/members/{member}", tag = "Access", responses((status = 204)))]
pub async fn remove_member(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Administer>,
    Path(member): Path,
) -> Result<StatusCode> {
    kontingent_control::remove_member(&api.store, &actor, &member, &[]).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Let a member in again
///
/// Drops its password, TOTP and sessions, and makes a new `invitation`.
#[utoipa::path(post, path = "/v1/members/{member}/reset", tag = "Access",
    responses((status = 200, body = Member)))]
pub async fn reset_member(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Administer>,
    Path(member): Path,
) -> Result<Json<Member>> {
    Ok(Json(members::reset(&api.store, &actor, &member).await?))
}
