//! Statements. Final ones are stored, and open ones are computed whenever they are read.
//!
//! Statements are made at a *cutoff*: the end of a period or of the tenant's service, or the start of
//! a plan whose fee is due in advance. `billing_state` loads a tenant's inputs and steps from one
//! cutoff to the next. `closing` stores the results, `open` only shows them, and `verify` repeats past
//! steps to check what was stored. `preview` takes the steps for a change that is not made yet, and
//! `workings` repeats one to explain it.

mod billing_state;
mod closing;
mod final_statement;
mod id;
mod late_usage;
mod latest;
mod open;
mod preview;
mod read;
mod statement;
mod verify;
mod workings;

pub(crate) use billing_state::{BillingState, History};
pub use closing::close_due;
pub use latest::{Selection, latest};
pub use preview::{BillPreview, ForeseenStatement, TotalChange, preview};
pub use read::{Filter, get, list};
pub use statement::{Statement, Status};
pub use verify::{Verified, verify};
pub use workings::add_workings;
