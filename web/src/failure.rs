//! A page in place of the one that was asked for.

use askama::Template;
use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Redirect, Response},
};
use kontingent_http::{Code, Problem};

pub enum Failure {
    Problem(Box<Problem>),
    /// With the page to come back to.
    SignIn(String),
    /// A tenant cannot sign in here.
    PortalEnded,
    /// The page that asks whether to go ahead.
    Unconfirmed(Box<Response>),
}

impl<E: Into<Problem>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Problem(Box::new(error.into()))
    }
}

#[derive(Template)]
#[template(path = "notice.html")]
struct Notice<'a> {
    title: &'a str,
    text: &'a str,
    can_go_back: bool,
}

/// Names no product and links nowhere, as it serves console and portal alike.
pub fn notice(status: u16, title: &str, text: &str) -> Response {
    let can_go_back = !matches!(status, 200 | 401);
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, Html(Notice { title, text, can_go_back }.to_string())).into_response()
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let problem = match self {
            Self::Problem(problem) => problem,
            Self::Unconfirmed(question) => return *question,
            Self::SignIn(back) => {
                return Redirect::to(&crate::humanize::link("/sign-in", &[("next", &back)]))
                    .into_response();
            }
            Self::PortalEnded => {
                return notice(
                    401,
                    "This visit has ended",
                    "A link to these pages works once, and a visit lasts an hour. Open them again from your account.",
                );
            }
        };
        let (title, text) = match problem.code {
            Code::Forbidden => ("Not allowed", crate::humanize::sentence(problem.reason())),
            Code::NotFound => ("Not found", crate::humanize::sentence(problem.reason())),
            Code::Internal | Code::Unavailable => (
                "Something went wrong",
                format!(
                    "Please try again in a moment. The log has the cause under {}.",
                    problem.request_id
                ),
            ),
            _ => ("That did not work", crate::humanize::sentence(problem.reason())),
        };
        notice(problem.code.status(), title, &text)
    }
}
