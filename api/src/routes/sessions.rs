//! A member's own account: signing in and out, the password, and TOTP.

use axum::{Json, http::StatusCode};
use kontingent_control::ClientAddress;
use kontingent_http::{Allowed, JsonBody, may};
use kontingent_identity::members::{
    self, Acceptance, Member, PasswordChange,
    sessions::{self, Session, SignIn},
    totp::{self, Code, Confirmation, Enrolment, RecoveryCodes},
};
use kontingent_store::Created;

use crate::{
    Result, State,
    extract::SignedIn,
    reply::{CreatedReply, created_reply},
};

/// Accept an invitation, and set a password
#[utoipa::path(post, path = "/v1/invitations/accept", tag = "Access", security(()),
    request_body = Acceptance, responses((status = 200, body = Member)))]
pub async fn accept_invitation(
    api: State,
    JsonBody(given): JsonBody<Acceptance>,
) -> Result<Json<Member>> {
    Ok(Json(members::accept_invitation(&api.store, given).await?))
}

/// Sign in
///
/// Wrong attempts make later ones from the same address wait (429). With TOTP, a right password
/// without `code` gets `second_factor_required`.
#[utoipa::path(post, path = "/v1/sessions", tag = "Access", security(()),
    request_body = SignIn, responses((status = 201, body = Session)))]
pub async fn sign_in(
    api: State,
    ClientAddress(address): ClientAddress,
    JsonBody(given): JsonBody<SignIn>,
) -> CreatedReply<Session> {
    created_reply(Created::new(api.sign_in(&given, address).await?))
}

/// Sign out
#[utoipa::path(delete, path = "/v1/sessions/current", tag = "Access", responses((status = 204)))]
pub async fn sign_out(
    api: State,
    Allowed(SignedIn(actor), _): Allowed<SignedIn, may::Read>,
) -> Result<StatusCode> {
    sessions::sign_out(&api.store, &actor).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Who is signed in
#[utoipa::path(get, path = "/v1/me", tag = "Access", responses((status = 200, body = Member)))]
pub async fn get_me(
    api: State,
    Allowed(SignedIn(actor), _): Allowed<SignedIn, may::Read>,
) -> Result<Json<Member>> {
    Ok(Json(members::get(&api.store, &actor, actor.member_id().unwrap_or_default()).await?))
}

/// Change your password
///
/// Your other sessions end.
#[utoipa::path(post, path = "/v1/me/password", tag = "Access",
    request_body = PasswordChange, responses((status = 204)))]
pub async fn change_password(
    api: State,
    Allowed(SignedIn(actor), _): Allowed<SignedIn, may::Read>,
    JsonBody(change): JsonBody<PasswordChange>,
) -> Result<StatusCode> {
    api.limit_password_attempts(&actor, members::change_password(&api.store, &actor, change))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Begin to set up TOTP
///
/// It is asked for once a code has confirmed it.
#[utoipa::path(post, path = "/v1/me/totp", tag = "Access",
    request_body = Confirmation, responses((status = 200, body = Enrolment)))]
pub async fn enrol_totp(
    api: State,
    Allowed(SignedIn(actor), _): Allowed<SignedIn, may::Read>,
    JsonBody(given): JsonBody<Confirmation>,
) -> Result<Json<Enrolment>> {
    let enrolling = totp::enrol(&api.store, &actor, &api.keyring, given);
    Ok(Json(api.limit_password_attempts(&actor, enrolling).await?))
}

/// Turn TOTP on
#[utoipa::path(post, path = "/v1/me/totp/confirm", tag = "Access",
    request_body = Code, responses((status = 200, body = RecoveryCodes)))]
pub async fn confirm_totp(
    api: State,
    Allowed(SignedIn(actor), _): Allowed<SignedIn, may::Read>,
    JsonBody(code): JsonBody<Code>,
) -> Result<Json<RecoveryCodes>> {
    Ok(Json(totp::confirm(&api.store, &actor, &api.keyring, code).await?))
}

/// Turn TOTP off
#[utoipa::path(post, path = "/v1/me/totp/disable", tag = "Access",
    request_body = Confirmation, responses((status = 204)))]
pub async fn disable_totp(
    api: State,
    Allowed(SignedIn(actor), _): Allowed<SignedIn, may::Read>,
    JsonBody(given): JsonBody<Confirmation>,
) -> Result<StatusCode> {
    api.limit_password_attempts(&actor, totp::disable(&api.store, &actor, given)).await?;
    Ok(StatusCode::NO_CONTENT)
}
