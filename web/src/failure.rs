//! What a handler returns, and the page that is shown when it cannot show the one asked for.

use askama::Template;
use axum::{
    Extension,
    http::StatusCode,
    response::{Html, IntoResponse, Redirect, Response},
};
use kontingent_http::{Code, Problem};

use crate::{humanize::sentence, links};

pub type Result<T, E = Failure> = std::result::Result<T, E>;
pub type PageResult = Result<Response>;

pub enum Failure {
    Problem(Box<Problem>),
    /// No member is signed in. Holds the path to return to after signing in.
    SignInRequired(String),
    /// The portal link or session is no longer valid. The portal has no sign-in page.
    PortalSessionEnded,
    /// The request has its answer already.
    Answered(Box<Response>),
}

/// Marks the redirect to the sign-in page, which unlike other redirects means that nothing was done.
#[derive(Clone)]
pub struct SignedOut;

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

/// A page with one message. It names no product and has no links, so it suits both the console and
/// the portal.
pub fn notice(status: u16, title: &str, text: &str) -> Response {
    let can_go_back = !matches!(status, 200 | 401);
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, Html(Notice { title, text, can_go_back }.to_string())).into_response()
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let problem = match self {
            Self::Problem(problem) => problem,
            Self::Answered(response) => return *response,
            Self::SignInRequired(back) => {
                let redirect = Redirect::to(&links::with_query("/sign-in", &[("next", &back)]));
                return (Extension(SignedOut), redirect).into_response();
            }
            Self::PortalSessionEnded => {
                return notice(
                    401,
                    "This visit has ended",
                    "A link to these pages works once, and a visit lasts an hour. Open them again from your account.",
                );
            }
        };
        let (title, text) = match problem.code {
            Code::Forbidden => ("Not allowed", sentence(problem.reason())),
            Code::NotFound => ("Not found", sentence(problem.reason())),
            Code::Internal | Code::Unavailable => (
                "Something went wrong",
                format!(
                    "Please try again in a moment. If it happens again, ask for help with the reference {}.",
                    problem.request_id
                ),
            ),
            _ => ("That did not work", sentence(problem.reason())),
        };
        notice(problem.code.status(), title, &text)
    }
}
