//! Sends an export as a file to save.

use axum::{
    body::Body,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::IntoResponse,
};
use kontingent_ledger::download::{self, Chunks};

use crate::PageResult;

pub async fn csv(file_name: &str, chunks: Chunks) -> PageResult {
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8".into()),
        (CONTENT_DISPOSITION, format!("attachment; filename={file_name}")),
    ];
    Ok((headers, Body::from_stream(download::await_first_chunk(chunks).await?)).into_response())
}
