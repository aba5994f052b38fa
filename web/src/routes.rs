use axum::routing::{MethodRouter, get, post};

use crate::{
    Routes, Site, brand,
    console::{
        account, audit, guards, members, operations, overview, own_limits, plan_editor, plans,
        sign_in, tenant_plan, tenants, tokens, webhooks, why,
    },
    portal,
    tenant::{caps, keys, statements, usage},
};

fn under(
    base: &str,
    routes: impl IntoIterator<Item = (&'static str, MethodRouter<Site>)>,
) -> Routes {
    routes.into_iter().map(|(path, route)| (format!("{base}{path}"), route)).collect()
}

/// The pages that an operator and the tenant itself both have.
fn of_tenant(base: &str) -> Routes {
    under(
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

pub fn console() -> Routes {
    let own = under(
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
            ("/tenants/{tenant}/portal", post(tenants::open_portal)),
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
            ("/webhooks/{id}", get(webhooks::show).post(webhooks::act)),
            ("/members", get(members::list).post(members::invite)),
            ("/members/{id}", post(members::act)),
            ("/tokens", get(tokens::list).post(tokens::create)),
            ("/tokens/{id}/revoke", post(tokens::revoke)),
            ("/audit", get(audit::list)),
        ],
    );
    own.into_iter().chain(of_tenant("/tenants/{tenant}")).collect()
}

pub fn portal() -> Routes {
    let own = under(
        "/portal",
        [
            ("", get(portal::home)),
            ("/enter/{link}", get(portal::enter)),
            ("/sign-out", post(portal::sign_out)),
            ("/plan", get(portal::plan)),
            ("/brand.css", get(brand::style)),
            ("/logo", get(brand::logo)),
        ],
    );
    own.into_iter().chain(of_tenant("/portal")).collect()
}
