//! Gives a browser a page, rather than JSON, for an address that does not exist.

use axum::{
    Router,
    extract::Request,
    http::{StatusCode, header},
    middleware::{Next, from_fn},
    response::{IntoResponse, Redirect, Response},
};

use crate::{failure::notice, links};

/// Call this once the router has all of its routes, and its fallback.
pub fn with_pages_for_unknown_paths(router: Router) -> Router {
    router.layer(from_fn(answer))
}

async fn answer(request: Request, next: Next) -> Response {
    let path = request.uri().path().to_owned();
    let accepted = request.headers().get(header::ACCEPT).and_then(|types| types.to_str().ok());
    let is_for_page =
        accepted.is_some_and(|types| types.contains("text/html")) || path.starts_with("/portal/");
    let is_for_page = is_for_page && request.method().is_safe() && !path.starts_with("/v1/");
    let response = next.run(request).await;
    let content_type = response.headers().get(header::CONTENT_TYPE);
    let is_unknown =
        matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED)
            && !content_type.is_some_and(|own| own.as_bytes().starts_with(b"text/html"));
    match path.strip_suffix('/').filter(|shorter| links::is_local_path(shorter)) {
        _ if !is_for_page || !is_unknown => response,
        Some(shorter) => Redirect::to(shorter).into_response(),
        None => {
            notice(response.status().as_u16(), "Not found", "There is no page at this address.")
        }
    }
}
