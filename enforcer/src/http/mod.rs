//! The enforcer's HTTP routes, with a file for each resource. `router` lists them.

mod check;
mod clear;
mod cors;
mod events;
mod extract;
mod forward_auth;
mod forwarded;
mod kubernetes;
mod outcomes;
mod quota;
mod reservations;
mod router;
mod system;

pub(crate) use forward_auth::forward;
#[cfg(fuzzing)]
pub(crate) use forwarded::Forwarded;
pub(crate) use forwarded::PROOF;
pub use router::{descriptions, enforcer_router, finish, quota_router, serve_checks};
