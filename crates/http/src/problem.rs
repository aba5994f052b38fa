//! Problem documents (RFC 9457): the body of every error, and of a refusal at a gateway.

use std::{fmt, num::NonZero, sync::Arc};

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use kontingent_domain::{Duration, Invalid, Name};
use kontingent_store::Error;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{Challenge, Code, RequestId};

/// Details and fields are truncated, because a parser's message can quote any amount of the
/// request.
const MAX_DETAIL_CHARS: usize = 600;
const MAX_FIELD_CHARS: usize = 200;

/// As RFC 9457 has it.
#[derive(Debug, Serialize, ToSchema)]
#[schema(example = json!({
    "type": "about:blank", "title": "The request is not valid", "status": 400, "code": "invalid_request",
    "detail": "billing_day: must be a day of the month, from 1 to 31", "field": "billing_day", "request_id": "req_5f0c2a9e7b314d68",
}))]
pub struct Problem {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    pub code: Code,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub detail: Option<Box<str>>,
    /// The part of the request that is wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, example = "items[0].quantity")]
    pub field: Option<Box<str>>,
    /// If a file has several bad routes: each of them, with its line.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>, nullable = false)]
    errors: Option<Arc<Vec<String>>>,
    /// On a refusal: the limits that refused.
    #[serde(rename = "violated-policies", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>, nullable = false)]
    violated: Option<Box<[Name]>>,
    /// On a refusal by a limit with `proof_of_work`. Its solution goes into `Kontingent-Proof`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Challenge>, nullable = false)]
    challenge: Option<Box<Challenge>>,
    #[schema(value_type = String)]
    pub request_id: RequestId,
    /// For `invalid_request`, the field and the reason as data. A form marks its field by this.
    #[serde(skip)]
    pub invalid: Option<Box<Invalid>>,
    #[serde(skip)]
    retry_after_s: Option<NonZero<u32>>,
}

impl From<Code> for Problem {
    fn from(code: Code) -> Self {
        let r#type = match code {
            Code::ChallengeRequired => {
                "https://iana.org/assignments/http-problem-types#abnormal-usage-detected"
            }
            Code::OverCapacity => {
                "https://iana.org/assignments/http-problem-types#temporary-reduced-capacity"
            }
            _ if code.status() == 429 => {
                "https://iana.org/assignments/http-problem-types#quota-exceeded"
            }
            _ => "about:blank",
        };
        let (title, status, request_id) = (code.title(), code.status(), RequestId::random());
        let retry_after_s = NonZero::new((code == Code::Unavailable).into());
        Self {
            r#type,
            title,
            status,
            code,
            detail: None,
            field: None,
            errors: None,
            violated: None,
            challenge: None,
            invalid: None,
            request_id,
            retry_after_s,
        }
    }
}

impl From<Invalid> for Problem {
    fn from(invalid: Invalid) -> Self {
        let problem = Self {
            field: (!invalid.path.is_empty())
                .then(|| truncated(invalid.path.join("."), MAX_FIELD_CHARS)),
            ..Self::new(Code::InvalidRequest, &invalid)
        };
        let reason = truncated(invalid.reason, MAX_DETAIL_CHARS).into();
        Self { invalid: Some(Box::new(Invalid { reason, ..invalid })), ..problem }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Invalid(invalid) => return invalid.into(),
            Error::Postgres(error) => return error.into(),
            Error::Undecryptable => return Self::internal(error),
            Error::NotFound(_) => Code::NotFound,
            Error::Conflict(_) | Error::Taken(_) => Code::Conflict,
            Error::Busy(_) => Code::Unavailable,
            Error::Stale => Code::PreconditionFailed,
            Error::IfMatchRequired => Code::PreconditionRequired,
            Error::UnknownToken => Code::InvalidToken,
            Error::WrongCredentials(_) => Code::InvalidCredentials,
            Error::SecondFactorRequired => Code::SecondFactorRequired,
            Error::Forbidden { .. } | Error::ForbiddenInPortal => Code::Forbidden,
        };
        Self::new(code, error)
    }
}

impl From<sqlx::Error> for Problem {
    fn from(error: sqlx::Error) -> Self {
        match &error {
            sqlx::Error::Database(cause)
                if !cause.code().is_some_and(|code| is_transient(&code)) =>
            {
                Self::internal(error)
            }
            sqlx::Error::ColumnDecode { .. }
            | sqlx::Error::Decode(_)
            | sqlx::Error::RowNotFound => Self::internal(error),
            _ => Self::unavailable("Postgres", error),
        }
    }
}

/// Whether a retry may succeed after an error with this SQLSTATE.
fn is_transient(sqlstate: &str) -> bool {
    const CLASSES: [&str; 6] = [
        "08", // A connection failed.
        "25", // The transaction's state is invalid, as on a read-only standby.
        "40", // The transaction was rolled back, as after a deadlock.
        "53", // Resources ran out.
        "55", // An object is not ready, such as a lock.
        "57", // The query was cancelled, or the server is shutting down.
    ];
    CLASSES.iter().any(|class| sqlstate.starts_with(class))
}

impl Problem {
    pub fn new(code: Code, detail: impl fmt::Display) -> Self {
        Self { detail: Some(truncated(detail, MAX_DETAIL_CHARS)), ..code.into() }
    }

    pub fn invalid(field: impl fmt::Display, reason: impl fmt::Display) -> Self {
        Invalid::at(field, reason.to_string()).into()
    }

    /// A check that was refused, with the limits that refused it.
    pub fn refusal(
        code: Code,
        violated: Box<[Name]>,
        challenge: Option<Box<Challenge>>,
        request_id: RequestId,
    ) -> Self {
        Self { violated: Some(violated), challenge, request_id, ..code.into() }
    }

    pub fn with_field(self, field: impl fmt::Display) -> Self {
        Self { field: Some(truncated(field, MAX_FIELD_CHARS)), ..self }
    }

    pub fn with_errors(self, errors: Vec<String>) -> Self {
        Self { errors: Some(errors.into()), ..self }
    }

    /// The cause goes to the log, under the request's id, and not to the caller.
    pub fn unavailable(store: &str, cause: impl fmt::Display) -> Self {
        let problem = Self::new(
            Code::Unavailable,
            format_args!("{store} is not available; the same request can be sent again"),
        );
        tracing::warn!(request_id = %problem.request_id, %cause, "a request failed");
        problem
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        let problem = Self::from(Code::Internal);
        tracing::error!(request_id = %problem.request_id, %cause, "a request failed");
        problem
    }

    pub fn too_many_attempts(wait: Duration) -> Self {
        let seconds = ((wait.0 + 999) / 1000) as u32;
        let detail = format_args!("there were too many attempts; wait {seconds} s");
        Self { retry_after_s: NonZero::new(seconds), ..Self::new(Code::RateLimited, detail) }
    }

    /// The detail, or else the title.
    pub fn reason(&self) -> &str {
        self.detail.as_deref().unwrap_or(self.title)
    }

    pub fn to_json(&self) -> String {
        let mut json = Vec::with_capacity(512);
        let _ = serde_json::to_writer(&mut json, self);
        String::from_utf8(json).unwrap_or_default()
    }
}

fn truncated(text: impl fmt::Display, max_chars: usize) -> Box<str> {
    text.to_string().chars().take(max_chars).collect()
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, axum::body::Body::from(self.to_json())).into_response();
        response.headers_mut().reserve(8);
        let mut set =
            |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "application/problem+json");
        set(header::CACHE_CONTROL, "no-store");
        if self.status == 401 {
            set(header::WWW_AUTHENTICATE, "Bearer");
        }
        response
            .headers_mut()
            .extend(self.retry_after_s.map(|wait| (header::RETRY_AFTER, wait.get().into())));
        response
    }
}
