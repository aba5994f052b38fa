//! Answers that are more than a JSON document.

use axum::{
    Json,
    body::Body,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use kontingent_ledger::download::{Chunks, Format};
use kontingent_store::Created;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::Result;

pub type Made<T> = Result<(StatusCode, Json<T>)>;

/// 201, or 200 for a repeat.
pub fn made<T>(Created { value, is_new }: Created<T>) -> Made<T> {
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(value)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// Default: `csv` if `Accept` begins with `text/csv`, and otherwise `json`.
    format: Option<Format>,
}

impl Wanted {
    pub fn format(&self, headers: &HeaderMap) -> Format {
        self.format.unwrap_or(if accepts(headers, "text/csv") { Format::Csv } else { Format::Json })
    }
}

pub fn accepts(headers: &HeaderMap, kind: &str) -> bool {
    headers.get(header::ACCEPT).is_some_and(|wanted| wanted.as_bytes().starts_with(kind.as_bytes()))
}

/// A failure before the first chunk is a problem document. A later one breaks the connection, so
/// that half a file never looks whole.
pub async fn streamed(chunks: Chunks, format: Format) -> Result<Response> {
    let kind = match format {
        Format::Json => "application/json",
        Format::Csv => "text/csv; charset=utf-8",
    };
    let body = Body::from_stream(kontingent_ledger::download::await_first_chunk(chunks).await?);
    Ok(([(header::CONTENT_TYPE, kind)], body).into_response())
}
