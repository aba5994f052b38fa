//! The operator's console and the tenants' portal: pages on the same functions as the admin API.

mod assets;
mod brand;
mod chart;
mod console;
mod failure;
mod forms;
mod frame;
mod humanize;
mod portal;
mod routes;
mod security;
mod tenant;
mod visitor;

use std::{ops::Deref, sync::Arc};

use axum::{Router, extract::FromRef, middleware::from_fn_with_state, routing::MethodRouter};
pub use brand::{Brand, Colour, Logo};
use kontingent_control::Control;
use kontingent_enforcer::Enforcer;

type Result<T, E = failure::Failure> = std::result::Result<T, E>;
/// What a handler gives.
type Shown = Result<axum::response::Response>;

type Routes = Vec<(String, MethodRouter<Site>)>;

/// The handlers' state.
#[derive(Clone)]
pub struct Site(Arc<Pages>);

impl Deref for Site {
    type Target = Pages;

    fn deref(&self) -> &Pages {
        &self.0
    }
}

impl FromRef<Site> for Arc<Control> {
    fn from_ref(site: &Site) -> Self {
        site.control.clone()
    }
}

pub struct Pages {
    control: Arc<Control>,
    /// This process's own, which says what a tenant has left and why a check was refused.
    enforcer: Arc<Enforcer>,
    brand: Brand,
    /// The data is made up, and every page says so.
    is_demo: bool,
    /// For the example of a first check.
    enforcer_url: String,
    overview: console::overview::Cache,
}

impl Deref for Pages {
    type Target = Control;

    fn deref(&self) -> &Control {
        &self.control
    }
}

impl Site {
    pub fn new(
        control: Arc<Control>,
        enforcer: Arc<Enforcer>,
        brand: Brand,
        is_demo: bool,
        enforcer_url: String,
    ) -> Self {
        Self(Arc::new(Pages {
            control,
            enforcer,
            brand,
            is_demo,
            enforcer_url,
            overview: Default::default(),
        }))
    }

    /// Either or both, with the assets.
    pub fn router(&self, console: bool, portal: bool) -> Router {
        let parts =
            [(true, assets::routes()), (console, routes::console()), (portal, routes::portal())];
        let routes =
            parts.into_iter().filter(|(is_wanted, _)| *is_wanted).flat_map(|(_, routes)| routes);
        let router = routes.fold(Router::new(), |router, (path, route)| router.route(&path, route));
        router
            .route_layer(from_fn_with_state(self.clone(), security::protect))
            .with_state(self.clone())
    }
}

/// Of every page, so that a test can try each with every kind of visitor.
pub fn paths() -> Vec<String> {
    routes::console().into_iter().chain(routes::portal()).map(|(path, _)| path).collect()
}
