//! The snapshot: a copy of the catalog in memory, arranged so that a check needs no query.

mod active_limits;
mod catalog;
mod globals;
mod history;
mod sources;
mod tenant;
mod terms;

pub(crate) use active_limits::ActiveLimits;
pub(crate) use catalog::{Snapshot, update};
pub(crate) use globals::{Globals, Operation};
pub(crate) use tenant::Tenant;
pub(crate) use terms::Terms;
