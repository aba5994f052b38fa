//! Hands a handler the posted form, which `submissions.rs` has read, and checks its CSRF token.

use axum::{
    extract::FromRequestParts,
    http::request::Parts,
    response::{IntoResponse, Redirect},
};
use kontingent_http::{Code, Problem};
use kontingent_identity::{Actor, members::drafts};

use super::Form;
use crate::{Result, Site, cookies::CookieKind, failure::Failure, security};

/// A form that is sent before there is a session, and so has no CSRF token.
pub struct AnonymousForm(pub Form);

impl FromRequestParts<Site> for AnonymousForm {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &Site) -> Result<Self> {
        Ok(Self(parts.extensions.get().cloned().ok_or(Code::MethodNotAllowed)?))
    }
}

impl FromRequestParts<Site> for Form {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, site: &Site) -> Result<Self> {
        let cookie = CookieKind::session_for_path(parts.uri.path());
        let session = cookie.read(&parts.headers).unwrap_or_default();
        let AnonymousForm(form) = AnonymousForm::from_request_parts(parts, site).await?;
        if !session.is_empty() && security::csrf_token(&session) == form.get("token") {
            return Ok(form);
        }
        // The member has signed in again since the page was opened, as in another tab.
        if form.is_draft()
            && cookie == CookieKind::Session
            && let Some(member) =
                Actor::authenticate(&site.store, session.as_bytes()).await?.member_id()
        {
            drafts::save(&site.store, member, form.get("page"), &form.encode_as_draft()).await?;
            let back = Redirect::to(form.get("page")).into_response();
            return Err(Failure::Answered(back.into()));
        }
        Err(Problem::new(Code::Forbidden, "this form is from another session; load its page again")
            .into())
    }
}
