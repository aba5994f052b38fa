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
pub use server::serve;
use utoipa::openapi::{
    Info, License, OpenApi,
    security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme},
};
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
    finish(enforcer, enforcer_routes())
}

/// What the control address serves.
pub fn control_router(enforcer: &Arc<Enforcer>) -> Router {
    finish(
        enforcer,
        Routes::new()
            .route("/openapi.json", axum::routing::get(async || axum::Json(description()))),
    )
}

fn finish(enforcer: &Arc<Enforcer>, routes: Routes) -> Router {
    Router::from(routes.merge(system_routes(enforcer.catalog.clock.is_test())))
        .fallback(async || Problem::from(Code::NotFound))
        .method_not_allowed_fallback(async || Problem::from(Code::MethodNotAllowed))
        .with_state(enforcer.clone())
}

fn description() -> OpenApi {
    let mut api = enforcer_routes().merge(system_routes(true)).into_openapi();
    api.info = Info::new("Kontingent", env!("CARGO_PKG_VERSION"));
    api.info.description = Some(
        "Quotas and usage plans for APIs. Clients must accept new fields, codes and statuses."
            .into(),
    );
    api.info.license = Some(License::new(env!("CARGO_PKG_LICENSE")));
    let header = |name| SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new(name)));
    api.components.get_or_insert_default().add_security_schemes_from_iter([
        ("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer))),
        ("gateway_token", header("Kontingent-Token")),
        ("api_key", header("X-Api-Key")),
    ]);
    api
}
