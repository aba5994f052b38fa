//! Problem documents (RFC 9457), for refusals at a gateway and for callers' mistakes.

use std::fmt;

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use kontingent_domain::Name;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{Decision, code::Code};

/// Names one request, in its answer, at the upstream and in the log.
#[derive(Clone, Copy, Debug)]
pub struct RequestId(u64);

impl RequestId {
    pub fn random() -> Self {
        Self(rand::random())
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "req_{:016x}", self.0)
    }
}

impl Serialize for RequestId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    pub code: Code,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    detail: Option<Box<str>>,
    /// The part of the request that is wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, example = "items[0].quantity")]
    field: Option<Box<str>>,
    /// On a refusal: the limits that refused.
    #[serde(rename = "violated-policies", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>, nullable = false)]
    violated: Option<Box<[Name]>>,
    #[schema(value_type = String)]
    pub request_id: RequestId,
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
        Self { r#type, title, status, code, detail: None, field: None, violated: None, request_id }
    }
}

impl From<&Decision> for Problem {
    fn from(refusal: &Decision) -> Self {
        let violated = Some(refusal.violated().map(|limit| limit.name.clone()).collect());
        Self { violated, request_id: refusal.request_id, ..refusal.code.into() }
    }
}

impl Problem {
    pub fn new(code: Code, detail: impl fmt::Display) -> Self {
        // A parser's message can quote any amount of the request.
        let detail: String = detail.to_string().chars().take(600).collect();
        Self { detail: Some(detail.into()), ..code.into() }
    }

    pub fn invalid(field: impl fmt::Display, reason: impl fmt::Display) -> Self {
        Self::new(Code::InvalidRequest, format_args!("{field}: {reason}")).about(field)
    }

    pub fn about(self, field: impl fmt::Display) -> Self {
        Self { field: Some(field.to_string().chars().take(200).collect::<String>().into()), ..self }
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

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, self.to_json()).into_response();
        let mut set =
            |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "application/problem+json");
        set(header::CACHE_CONTROL, "no-store");
        match self.status {
            401 => set(header::WWW_AUTHENTICATE, "Bearer"),
            503 if self.code == Code::Unavailable => set(header::RETRY_AFTER, "1"),
            _ => None,
        };
        response
    }
}
