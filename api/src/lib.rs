//! The admin API and its OpenAPI description. The handlers are thin: they call functions of the
//! other crates, which validate, authorize and audit.

mod description;
mod extract;
mod reply;
mod routes;
mod state;

use std::sync::Arc;

use axum::{
    Router,
    extract::Request,
    http::{HeaderValue, header::CACHE_CONTROL},
    middleware::{Next, from_fn_with_state},
    response::Response,
};
pub use state::Api;
use state::{Result, State};
use utoipa_swagger_ui::{Config, SwaggerUi};

/// `/v1/…`, `/openapi.json`, `/docs`, and the enforcer's routes for trying them there.
pub fn router(api: Api) -> Router {
    let (routes, described) = routes::all().split_for_parts();
    let description = description::complete(described);
    let parameters = Arc::new(extract::KnownParameters::new(&description));
    let docs = SwaggerUi::new("/docs")
        .external_url_unchecked("/openapi.json", description)
        .config(Config::default().validator_url("none"));
    routes
        .route_layer(from_fn_with_state(parameters, extract::refuse_unknown_parameters))
        .route_layer(from_fn_with_state(api.clone(), finish_response))
        .with_state(api.clone())
        .merge(docs)
        .nest(description::TRY_PREFIX, kontingent_enforcer::http::enforcer_router(&api.enforcer))
}

/// After a change, waits until this process's enforcer has seen it, so that the caller's next check
/// does too. Also marks every response as not to be cached.
async fn finish_response(api: State, request: Request, next: Next) -> Response {
    let is_change = !request.method().is_safe();
    let mut response = next.run(request).await;
    if is_change && response.status().is_success() {
        api.enforcer.catch_up().await;
    }
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
