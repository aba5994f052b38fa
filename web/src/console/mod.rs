//! The pages that only the operator's members see.

pub mod account;
pub mod audit;
mod entry_forms;
mod first_steps;
pub mod guards;
pub mod members;
pub mod operations;
pub mod overview;
pub mod own_limits;
pub mod plan_editor;
pub mod plans;
pub mod sign_in;
pub mod tenant_plan;
pub mod tenants;
pub mod tokens;
pub mod webhooks;
pub mod why;
