//! Which routes each address serves.

use std::{net::TcpListener, sync::Arc};

use axum::{
    Router,
    handler::Handler,
    http::{Method, Request},
    response::IntoResponse,
    routing::options,
};
use hyper::body::Incoming;
use kontingent_http::{
    Code, Problem,
    server::{self, Serving},
};
use tokio_util::sync::CancellationToken;
use tower_service::Service;
use utoipa::openapi::OpenApi;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    check, clear, events, forward_auth,
    forward_auth::{answer, refuse_for_nginx},
    kubernetes, outcomes, quota, reservations, system,
};
use crate::Enforcer;

type Routes = OpenApiRouter<Arc<Enforcer>>;

fn enforcer_routes() -> Routes {
    Routes::new()
        .routes(routes!(check::check))
        .routes(routes!(forward_auth::forward_auth))
        .routes(routes!(forward_auth::for_nginx))
        .routes(routes!(kubernetes::for_ingress_nginx))
        .merge(quota_routes())
        .routes(routes!(reservations::settle))
        .routes(routes!(reservations::cancel))
        .routes(routes!(reservations::extend))
        .routes(routes!(outcomes::report))
        .routes(routes!(events::events))
        .routes(routes!(events::refunds))
        .routes(routes!(clear::clear))
}

fn quota_routes() -> Routes {
    Routes::new().routes(routes!(quota::quota)).route("/v1/quota", options(quota::preflight))
}

fn system_routes(with_test_clock: bool) -> Routes {
    let routes = Routes::new()
        .routes(routes!(system::health))
        .routes(routes!(system::readiness))
        .routes(routes!(system::metrics));
    if with_test_clock { routes.routes(routes!(system::set_test_clock)) } else { routes }
}

/// Serves the enforcer's address. Checks bypass axum's router, which allocates for each request.
/// That makes the hot benchmark 12% faster (the median of 36 alternating runs), and would not be
/// worth it below 5%.
pub fn serve_checks(
    listener: TcpListener,
    enforcer: Arc<Enforcer>,
    stop: CancellationToken,
) -> Serving {
    let router = finish(&enforcer, enforcer_router(&enforcer));
    // It lasts as long as the process.
    let (enforcer, router) = &*Box::leak(Box::new((enforcer, router)));
    Box::pin(server::serve_with(listener, stop, move |request: Request<Incoming>, _| async move {
        match (request.method(), request.uri().path()) {
            (&Method::GET, "/v1/forward-auth") => {
                forward_auth::forward(enforcer, request.into_parts().0.headers).await
            }
            (&Method::GET, "/v1/forward-auth/nginx") => {
                answer(enforcer, request.into_parts().0.headers, refuse_for_nginx).await
            }
            (&Method::POST, "/v1/check") => {
                let request = request.map(axum::body::Body::new);
                Handler::call(check::check, request, enforcer.clone()).await
            }
            (_, path) if path.starts_with(kubernetes::ENVOY_PREFIX) => {
                Box::pin(kubernetes::for_envoy(enforcer, request.into_parts().0)).await
            }
            _ => router.clone().call(request).await.into_response(),
        }
    }))
}

/// The enforcer's own routes, which the control address also serves for the API's documentation.
pub fn enforcer_router(enforcer: &Arc<Enforcer>) -> Router {
    Router::from(enforcer_routes()).with_state(enforcer.clone())
}

/// `GET /v1/quota` alone, to be served at the portal's address.
pub fn quota_router(enforcer: &Arc<Enforcer>) -> Router {
    Router::from(quota_routes()).with_state(enforcer.clone())
}

/// Adds what the enforcer's address and the control address both have: the `system` routes, and the
/// answers to an unknown route or method.
pub fn finish(enforcer: &Arc<Enforcer>, router: Router) -> Router {
    let system = Router::from(system_routes(enforcer.store.clock.is_test()));
    router
        .merge(system.with_state(enforcer.clone()))
        .fallback(async || Problem::new(Code::NotFound, "there is no such route"))
        .method_not_allowed_fallback(async || Problem::from(Code::MethodNotAllowed))
}

/// The OpenAPI descriptions of the enforcer's own routes, and of the `system` routes.
pub fn descriptions() -> (OpenApi, OpenApi) {
    (enforcer_routes().into_openapi(), system_routes(true).into_openapi())
}
