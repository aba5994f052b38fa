//! Sends an export as a file to save.

use axum::{
    body::Body,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::IntoResponse,
};
use kontingent_ledger::download::{self, Chunks};

use crate::PageResult;

/// The file is named after `about`, such as its kind, its tenant and its dates.
pub async fn csv(about: &[String], chunks: Chunks) -> PageResult {
    let mut name = about.join("-");
    name.retain(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter));
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8".into()),
        (CONTENT_DISPOSITION, format!("attachment; filename={name}.csv")),
    ];
    Ok((headers, Body::from_stream(download::await_first_chunk(chunks).await?)).into_response())
}
