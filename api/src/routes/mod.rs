//! A file for each resource. One line here registers both a route and its description.

mod add_ons;
mod adjustments;
mod audit;
mod budget;
mod catalog;
mod credits;
mod discounts;
mod entries;
mod keys;
mod members;
mod plan_changes;
mod projects;
mod regions;
mod sessions;
mod statements;
mod stripe;
mod tenants;
mod tokens;
mod usage;
mod webhooks;

use utoipa_axum::{router::OpenApiRouter, routes};

use self::entries::{guards, issuers, operations, plans};
use crate::Api;

pub fn all() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(catalog::export_catalog, catalog::apply_catalog))
        .routes(routes!(operations::list, operations::create))
        .routes(routes!(operations::get, operations::put))
        .routes(routes!(guards::list, guards::create))
        .routes(routes!(guards::get, guards::put, guards::delete))
        .routes(routes!(issuers::list, issuers::create))
        .routes(routes!(issuers::get, issuers::put, issuers::delete))
        .routes(routes!(plans::list, plans::create))
        .routes(routes!(plans::get, plans::put, plans::delete))
        .routes(routes!(catalog::list_plan_versions))
        .routes(routes!(catalog::migrate_plan))
        .routes(routes!(tenants::list_tenants, tenants::create_tenant))
        .routes(routes!(tenants::get_tenant, tenants::update_tenant, tenants::delete_tenant))
        .routes(routes!(tenants::list_caps, tenants::set_cap))
        .routes(routes!(tenants::remove_cap))
        .routes(routes!(budget::get_budget, budget::set_budget, budget::remove_budget))
        .routes(routes!(tenants::create_portal_session))
        .routes(routes!(plan_changes::list_plan_changes, plan_changes::change_plan))
        .routes(routes!(plan_changes::cancel_plan_change))
        .routes(routes!(add_ons::list_add_on_changes, add_ons::change_add_on))
        .routes(routes!(discounts::list_discounts, discounts::create_discount))
        .routes(routes!(discounts::withdraw_discount))
        .routes(routes!(keys::list_keys, keys::create_key))
        .routes(routes!(keys::get_key, keys::update_key, keys::revoke_key))
        .routes(routes!(keys::rotate_key))
        .routes(routes!(projects::list_projects, projects::create_project))
        .routes(routes!(projects::get_project, projects::update_project, projects::delete_project))
        .routes(routes!(adjustments::list_grants, adjustments::create_grant))
        .routes(routes!(adjustments::list_adjustments, adjustments::create_adjustment))
        .routes(routes!(adjustments::withdraw_adjustment))
        .routes(routes!(credits::list_credits, credits::create_credit))
        .routes(routes!(credits::get_credit, credits::void_credit))
        .routes(routes!(credits::get_balance))
        .routes(routes!(regions::list_regions))
        .routes(routes!(regions::leave_region))
        .routes(routes!(regions::delete_region))
        .routes(routes!(regions::list_arrivals))
        .routes(routes!(usage::get_tenant_quota))
        .routes(routes!(usage::get_usage))
        .routes(routes!(usage::list_usage))
        .routes(routes!(usage::list_tenant_refusals))
        .routes(routes!(usage::list_refusals))
        .routes(routes!(statements::list_statements))
        .routes(routes!(statements::list_tenant_statements))
        .routes(routes!(statements::get_statement))
        .routes(routes!(stripe::list_stripe_exports))
        .routes(routes!(stripe::retry_stripe_export))
        .routes(routes!(stripe::dismiss_stripe_export))
        .routes(routes!(webhooks::list_webhooks, webhooks::create_webhook))
        .routes(routes!(webhooks::get_webhook, webhooks::update_webhook, webhooks::delete_webhook))
        .routes(routes!(webhooks::test_webhook))
        .routes(routes!(webhooks::list_deliveries))
        .routes(routes!(webhooks::redeliver))
        .routes(routes!(members::list_members, members::invite_member))
        .routes(routes!(members::get_member, members::update_member, members::remove_member))
        .routes(routes!(members::reset_member))
        .routes(routes!(sessions::accept_invitation))
        .routes(routes!(sessions::sign_in))
        .routes(routes!(sessions::sign_out))
        .routes(routes!(sessions::get_me))
        .routes(routes!(sessions::change_password))
        .routes(routes!(sessions::enrol_totp))
        .routes(routes!(sessions::confirm_totp))
        .routes(routes!(sessions::disable_totp))
        .routes(routes!(tokens::list_tokens, tokens::create_token))
        .routes(routes!(tokens::revoke_token))
        .routes(routes!(audit::list_audit_entries))
}
