//! The enforcer's routes, and those that every address has.

mod check;
mod clear;
mod events;
mod extract;
mod forward_auth;
mod forwarded;
mod quota;
mod reservations;
mod server;
mod system;

use std::sync::Arc;

use axum::Router;
pub(crate) use extract::Quantity;
pub use extract::{Body, bearer, read_body};
pub use forward_auth::forward;
pub(crate) use forwarded::client_address;
pub(crate) use server::Peer;
pub use server::serve;
use utoipa::openapi::OpenApi;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{Enforcer, Problem, code::Code};

type State = axum::extract::State<Arc<Enforcer>>;
type Routes = OpenApiRouter<Arc<Enforcer>>;

fn enforcer_routes() -> Routes {
    Routes::new()
        .routes(routes!(check::check))
        .routes(routes!(forward_auth::forward_auth))
        .routes(routes!(forward_auth::for_nginx))
        .routes(routes!(quota::quota))
        .routes(routes!(reservations::settle))
        .routes(routes!(reservations::cancel))
        .routes(routes!(reservations::extend))
        .routes(routes!(events::events))
        .routes(routes!(events::refunds))
        .routes(routes!(clear::clear))
}

fn system_routes(with_test_clock: bool) -> Routes {
    let routes = Routes::new()
        .routes(routes!(system::health))
        .routes(routes!(system::readiness))
        .routes(routes!(system::metrics));
    if with_test_clock { routes.routes(routes!(system::set_test_clock)) } else { routes }
}

/// What the enforcer's address serves.
pub fn enforcer_router(enforcer: &Arc<Enforcer>) -> Router {
    finish(enforcer, Router::from(enforcer_routes()).with_state(enforcer.clone()))
}

/// `GET /v1/quota`, for beside the portal.
pub fn quota_router(enforcer: &Arc<Enforcer>) -> Router {
    Router::from(Routes::new().routes(routes!(quota::quota))).with_state(enforcer.clone())
}

/// Adds what operators' addresses have in common, and the answers to what they lack.
pub fn finish(enforcer: &Arc<Enforcer>, router: Router) -> Router {
    let system = Router::from(system_routes(enforcer.catalog.clock.is_test()));
    router
        .merge(system.with_state(enforcer.clone()))
        .fallback(async || Problem::new(Code::NotFound, "there is no such route"))
        .method_not_allowed_fallback(async || Problem::from(Code::MethodNotAllowed))
}

/// Of the enforcer's own routes, and of those that both addresses have.
pub fn descriptions() -> (OpenApi, OpenApi) {
    (enforcer_routes().into_openapi(), system_routes(true).into_openapi())
}
