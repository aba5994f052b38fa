//! The page on which a member signs in, or accepts an invitation. `console/sign_in.rs` has its handlers.

use askama::Template;
use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};

use crate::forms::Form;

#[derive(PartialEq)]
pub enum Step {
    Password,
    /// The password was right, and a second factor is needed. The form carries the password on,
    /// encrypted, in its hidden field `ticket`.
    Code,
    Invitation,
}

#[derive(Template)]
#[template(path = "console/sign_in.html")]
struct SignInPage<'a> {
    form: &'a Form,
    step: Step,
}

pub fn page(form: &Form, step: Step) -> Response {
    (form.status(), Html(SignInPage { form, step }.to_string())).into_response()
}

/// For a form whose session has ended. The page carries what was typed in its field `carried`, which
/// becomes a draft once the member has signed in.
pub fn carrying(sent: &Form) -> Response {
    let mut form = Form::default();
    form.set("next", sent.get("page"));
    form.set("carried", sent.encode_as_draft());
    (StatusCode::UNAUTHORIZED, page(&form, Step::Password)).into_response()
}
