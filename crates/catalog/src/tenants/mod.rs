//! Tenants: the operator's customers.

mod add_on_checks;
pub mod add_ons;
mod announce;
pub mod budget;
pub mod caps;
mod change;
mod change_id;
mod context;
mod currency;
mod deletion;
pub mod discounts;
pub mod grants;
mod list;
mod manage;
mod modify;
pub mod plan_changes;
mod proposal;
mod record;
mod save;
mod scope;
mod view;
mod when;

pub use announce::announce_plan_changes;
pub(crate) use context::ChangeContext;
pub(crate) use currency::check_currency_change;
pub use deletion::{Erasure, erase, propose_deletion};
pub use list::{Filter, calendars_of, count_up_to, deleted_since, describe, list, list_records};
pub use manage::{create, get, propose_new, propose_update, update};
pub use proposal::Proposal;
pub(crate) use record::AppliedPlan;
pub use record::TenantRecord;
pub(crate) use save::save;
pub use save::{mark_changed, set_close_at};
pub use scope::TenantScope;
pub use view::Tenant;
pub use when::When;
