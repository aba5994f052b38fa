//! Every page's path and handler.

use axum::{
    Router,
    middleware::from_fn_with_state,
    routing::{MethodRouter, get, post},
};

use crate::{
    Site, assets,
    console::{
        account, add_ons, adjustments, audit, credits, discounts, grants, guards, members,
        migration, openapi_import, operations, overview, own_limits, plan_editor, plans,
        project_limits, rankings, refusals, regions, rollout, sign_in, single_sign_on,
        stripe_backlog, tenant_plan, tenant_settings, tenants, tokens, webhooks, why,
    },
    drafts,
    forms::UPLOAD_PATH,
    portal, security, shown, submissions,
    tenant::{caps, credit, key_editor, keys, projects, quotas, statement, statements, usage},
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
            .route_layer(from_fn_with_state(self.clone(), submissions::act_once))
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
            ("/quotas", get(quotas::list)),
            ("/usage", get(usage::list)),
            ("/usage.csv", get(usage::csv)),
            ("/keys", get(keys::list).post(keys::create)),
            ("/keys/rotate", post(keys::rotate)),
            ("/keys/revoke", post(keys::revoke)),
            ("/keys/pause", post(keys::pause)),
            ("/keys/resume", post(keys::resume)),
            ("/keys/{key}", get(key_editor::edit).post(key_editor::submit)),
            ("/caps", get(caps::list).post(caps::set)),
            ("/caps/remove", post(caps::remove)),
            ("/budget", post(caps::set_budget)),
            ("/budget/remove", post(caps::remove_budget)),
            ("/credit", get(credit::list)),
            ("/projects", get(projects::list).post(projects::create)),
            ("/projects/{project}", get(projects::show).post(projects::set_budget)),
            ("/projects/{project}/delete", post(projects::delete)),
            ("/statements", get(statements::list)),
            ("/statements.csv", get(statements::csv)),
            ("/statements/{id}", get(statement::show)),
            ("/statements/{id}/csv", get(statement::csv)),
            ("/shown/{id}", get(shown::show)),
        ],
    )
}

fn console_routes() -> Routes {
    let own = with_prefix(
        "",
        [
            ("/", get(overview::show)),
            ("/activity", get(rankings::activity)),
            ("/near-limit", get(rankings::near_limit)),
            ("/refusals", get(refusals::list)),
            ("/shown/{id}", get(shown::show)),
            ("/drafts/discard", post(drafts::discard)),
            ("/sign-in", get(sign_in::show).post(sign_in::sign_in)),
            ("/sign-in/sso", get(single_sign_on::begin)),
            ("/sign-in/callback", get(single_sign_on::finish)),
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
            (UPLOAD_PATH, get(openapi_import::show).post(openapi_import::submit)),
            ("/plans", get(plans::list)),
            ("/new/plan", get(plan_editor::new).post(plan_editor::submit)),
            ("/plans/{name}", get(plans::show)),
            ("/plans/{name}/edit", get(plan_editor::edit).post(plan_editor::submit)),
            ("/plans/{name}/migrate", post(migration::migrate)),
            ("/plans/{name}/trial", get(rollout::new_trial).post(rollout::submit_trial)),
            ("/plans/{name}/try", post(rollout::try_on)),
            ("/plans/{name}/end-trial", post(rollout::end_trial)),
            ("/plans/{name}/enforce", post(rollout::enforce)),
            ("/plans/{name}/roll-back", post(rollout::roll_back)),
            ("/plans/{name}/restore", post(rollout::restore)),
            ("/plans/{name}/delete", post(plans::delete)),
            ("/guards", get(guards::list)),
            ("/new/guard", get(guards::new).post(guards::submit)),
            ("/guards/{name}", get(guards::edit).post(guards::submit)),
            ("/guards/{name}/delete", post(guards::delete)),
            ("/tenants", get(tenants::list)),
            ("/new/tenant", get(tenant_settings::new).post(tenant_settings::create)),
            ("/tenants/{tenant}", get(tenants::show)),
            (
                "/tenants/{tenant}/settings",
                get(tenant_settings::settings).post(tenant_settings::update),
            ),
            ("/tenants/{tenant}/region", post(regions::move_tenant)),
            ("/tenants/{tenant}/status", post(tenant_settings::set_status)),
            ("/tenants/{tenant}/portal", post(tenants::create_portal_link)),
            ("/tenants/{tenant}/delete", post(tenant_settings::delete)),
            ("/tenants/{tenant}/plan", get(tenant_plan::show).post(tenant_plan::change_plan)),
            ("/tenants/{tenant}/plan/cancel", post(tenant_plan::cancel)),
            ("/tenants/{tenant}/add-ons", post(add_ons::change)),
            ("/tenants/{tenant}/discounts", post(discounts::create)),
            ("/tenants/{tenant}/discounts/withdraw", post(discounts::withdraw)),
            ("/tenants/{tenant}/limits", get(own_limits::edit).post(own_limits::submit)),
            (
                "/tenants/{tenant}/projects/{project}/limits",
                get(project_limits::edit).post(project_limits::submit),
            ),
            ("/tenants/{tenant}/credit/add", post(credits::create)),
            ("/tenants/{tenant}/credit/void", post(credits::void)),
            ("/tenants/{tenant}/grants", post(grants::create)),
            ("/tenants/{tenant}/adjustments", post(adjustments::create)),
            ("/tenants/{tenant}/adjustments/withdraw", post(adjustments::withdraw)),
            ("/why", get(why::show).post(why::explain)),
            ("/statements", get(statements::list_all)),
            ("/statements.csv", get(statements::csv)),
            ("/statements/{id}", get(statement::show)),
            ("/statements/{id}/csv", get(statement::csv)),
            ("/stripe-backlog", get(stripe_backlog::list)),
            ("/webhooks", get(webhooks::list).post(webhooks::create)),
            ("/webhooks/{id}", get(webhooks::show).post(webhooks::handle_button)),
            ("/webhooks/{id}/edit", get(webhooks::edit).post(webhooks::update)),
            ("/members", get(members::list).post(members::invite)),
            ("/members/{id}", post(members::handle_button)),
            ("/regions", get(regions::list)),
            ("/regions/{name}/leave", post(regions::leave)),
            ("/tokens", get(tokens::list).post(tokens::create)),
            ("/tokens/{id}/revoke", post(tokens::revoke)),
            ("/audit", get(audit::list)),
        ],
    );
    own.into_iter().chain(tenant_routes("/tenants/{tenant}")).collect()
}

fn portal_routes() -> Routes {
    let without_session = [
        ("/enter/{link}", get(portal::enter)),
        ("/signed-out", get(portal::signed_out)),
        ("/brand.css", get(portal::brand_css)),
        ("/logo", get(portal::logo)),
    ];
    let of_tenant = |base| {
        let own = [
            ("", get(portal::home)),
            ("/sign-out", post(portal::sign_out)),
            ("/plan", get(portal::plan)),
        ];
        [with_prefix(base, own), tenant_routes(base)].concat()
    };
    [
        with_prefix("/portal", without_session),
        of_tenant("/portal"),
        of_tenant("/portal/for/{account}"),
    ]
    .concat()
}
