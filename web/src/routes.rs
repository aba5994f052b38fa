//! Every page's path and handler.

use axum::{
    Router,
    middleware::from_fn_with_state,
    routing::{MethodRouter, get, post},
};

use crate::{
    Site, assets,
    console::{
        account, audit, guards, members, operations, overview, own_limits, plan_editor, plans,
        sign_in, tenant_plan, tenants, tokens, webhooks, why,
    },
    portal, security,
    tenant::{caps, keys, statements, usage},
};

type Routes = Vec<(String, MethodRouter<Site>)>;

impl Site {
    pub fn console_router(&self) -> Router {
        self.router(console_routes())
    }

    pub fn portal_router(&self) -> Router {
        self.router(portal_routes())
    }

    /// For an address that serves both.
    pub fn console_and_portal_router(&self) -> Router {
        self.router([console_routes(), portal_routes()].concat())
    }

    /// Adds the assets and the security headers.
    fn router(&self, pages: Routes) -> Router {
        let routes = assets::routes().into_iter().chain(pages);
        routes
            .fold(Router::new(), |router, (path, route)| router.route(&path, route))
            .route_layer(from_fn_with_state(self.clone(), security::protect))
            .with_state(self.clone())
    }
}

/// The path of every page, so that a test can try each with every kind of visitor.
pub fn paths() -> Vec<String> {
    console_routes().into_iter().chain(portal_routes()).map(|(path, _)| path).collect()
}

fn with_prefix(
    base: &str,
    routes: impl IntoIterator<Item = (&'static str, MethodRouter<Site>)>,
) -> Routes {
    routes.into_iter().map(|(path, route)| (format!("{base}{path}"), route)).collect()
}

/// The pages about one tenant that the console and the portal both have.
fn tenant_routes(base: &str) -> Routes {
    with_prefix(
        base,
        [
            ("/usage.csv", get(usage::csv)),
            ("/keys", get(keys::list).post(keys::create)),
            ("/keys/rotate", post(keys::rotate)),
            ("/keys/revoke", post(keys::revoke)),
            ("/caps", get(caps::list).post(caps::set)),
            ("/caps/remove", post(caps::remove)),
            ("/statements", get(statements::list)),
            ("/statements/{id}", get(statements::show)),
        ],
    )
}

fn console_routes() -> Routes {
    let own = with_prefix(
        "",
        [
            ("/", get(overview::show)),
            ("/sign-in", get(sign_in::show).post(sign_in::sign_in)),
            ("/sign-out", post(sign_in::sign_out)),
            ("/invitation", get(sign_in::invitation).post(sign_in::accept)),
            ("/account", get(account::show)),
            ("/account/password", post(account::change_password)),
            ("/account/totp", post(account::enrol)),
            ("/account/totp/confirm", post(account::confirm)),
            ("/account/totp/disable", post(account::disable)),
            ("/operations", get(operations::list)),
            ("/new/operation", get(operations::new).post(operations::save)),
            ("/operations/{name}", get(operations::edit).post(operations::save)),
            ("/plans", get(plans::list)),
            ("/new/plan", get(plan_editor::new).post(plan_editor::submit)),
            ("/plans/{name}", get(plans::show)),
            ("/plans/{name}/edit", get(plan_editor::edit).post(plan_editor::submit)),
            ("/plans/{name}/migrate", post(plans::migrate)),
            ("/plans/{name}/enforce", post(plans::enforce)),
            ("/plans/{name}/delete", post(plans::delete)),
            ("/guards", get(guards::list)),
            ("/new/guard", get(guards::new).post(guards::submit)),
            ("/guards/{name}", get(guards::edit).post(guards::submit)),
            ("/guards/{name}/delete", post(guards::delete)),
            ("/tenants", get(tenants::list)),
            ("/new/tenant", get(tenants::new).post(tenants::create)),
            ("/tenants/{tenant}", get(tenants::show)),
            ("/tenants/{tenant}/settings", get(tenants::settings).post(tenants::update)),
            ("/tenants/{tenant}/status", post(tenants::set_status)),
            ("/tenants/{tenant}/portal", post(tenants::create_portal_link)),
            ("/tenants/{tenant}/delete", post(tenants::delete)),
            ("/tenants/{tenant}/plan", get(tenant_plan::show).post(tenant_plan::change_plan)),
            ("/tenants/{tenant}/plan/cancel", post(tenant_plan::cancel)),
            ("/tenants/{tenant}/limits", get(own_limits::edit).post(own_limits::submit)),
            ("/tenants/{tenant}/grants", post(tenant_plan::grant)),
            ("/tenants/{tenant}/adjustments", post(statements::adjust)),
            ("/why", get(why::show).post(why::explain)),
            ("/statements", get(statements::list_all)),
            ("/statements.csv", get(statements::csv)),
            ("/statements/{id}", get(statements::show_any)),
            ("/webhooks", get(webhooks::list).post(webhooks::create)),
            ("/webhooks/{id}", get(webhooks::show).post(webhooks::handle_button)),
            ("/members", get(members::list).post(members::invite)),
            ("/members/{id}", post(members::handle_button)),
            ("/tokens", get(tokens::list).post(tokens::create)),
            ("/tokens/{id}/revoke", post(tokens::revoke)),
            ("/audit", get(audit::list)),
        ],
    );
    own.into_iter().chain(tenant_routes("/tenants/{tenant}")).collect()
}

fn portal_routes() -> Routes {
    let own = with_prefix(
        "/portal",
        [
            ("", get(portal::home)),
            ("/enter/{link}", get(portal::enter)),
            ("/sign-out", post(portal::sign_out)),
            ("/plan", get(portal::plan)),
            ("/brand.css", get(portal::brand_css)),
            ("/logo", get(portal::logo)),
        ],
    );
    own.into_iter().chain(tenant_routes("/portal")).collect()
}
