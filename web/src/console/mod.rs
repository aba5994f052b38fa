//! The pages that only the operator's members see.

pub mod account;
pub mod adjustments;
pub mod audit;
mod entry_forms;
mod first_steps;
pub mod grants;
pub mod guards;
mod impact;
pub mod members;
pub mod migration;
pub mod operations;
pub mod overview;
pub mod own_limits;
pub mod plan_editor;
pub mod plans;
pub mod rankings;
pub mod refusals;
pub mod rollout;
pub mod sign_in;
pub mod stripe_backlog;
pub mod tenant_plan;
pub mod tenant_settings;
pub mod tenants;
pub mod tokens;
pub mod webhooks;
pub mod why;
