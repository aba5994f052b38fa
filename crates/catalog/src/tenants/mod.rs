//! Tenants: the operator's customers.

mod announce;
pub mod caps;
mod change;
mod context;
mod deletion;
pub mod grants;
mod list;
mod manage;
mod modify;
pub mod plan_changes;
mod record;
mod save;
mod scope;
mod view;
mod when;

pub use announce::announce_plan_changes;
pub(crate) use context::ChangeContext;
pub use deletion::{Erasure, erase};
pub use list::{Filter, calendars, list, list_records};
pub use manage::{create, get, update};
pub(crate) use record::AppliedPlan;
pub use record::TenantRecord;
pub(crate) use save::save;
pub use save::set_close_at;
pub use scope::TenantScope;
pub use view::Tenant;
pub use when::When;
