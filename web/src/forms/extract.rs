//! Reads a posted form from a request, and checks its CSRF token.

use axum::extract::{FromRequest, Request};
use kontingent_http::{Code, Problem, read_body};

use super::Form;
use crate::{Result, Site, cookies::CookieKind, failure::Failure, security};

const MAX_BYTES: usize = 1024 * 1024;

/// A form that is sent before there is a session, and so has no CSRF token.
pub struct AnonymousForm(pub Form);

impl FromRequest<Site> for AnonymousForm {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &Site) -> Result<Self> {
        Ok(Self(Form::parse(&read_body(request, MAX_BYTES).await?)))
    }
}

impl FromRequest<Site> for Form {
    type Rejection = Failure;

    async fn from_request(request: Request, site: &Site) -> Result<Self> {
        let session = CookieKind::session_for_path(request.uri().path()).read(request.headers());
        let AnonymousForm(form) = AnonymousForm::from_request(request, site).await?;
        if session.is_none_or(|session| security::csrf_token(&session) != form.get("token")) {
            return Err(Problem::new(
                Code::Forbidden,
                "this form is from another session; load its page again",
            )
            .into());
        }
        Ok(form)
    }
}
