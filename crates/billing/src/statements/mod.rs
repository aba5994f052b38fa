//! Statements. Final ones are stored, and open ones are computed whenever they are read.
//!
//! Statements are made at a *cutoff*: the end of a period or of the tenant's service, or the start of
//! a plan whose fee is due in advance. `billing_state` loads a tenant's inputs and steps from one
//! cutoff to the next. `closing` stores the results, `open` only shows them, and `verify` repeats past
//! steps to check what was stored.

mod billing_state;
mod closing;
mod final_statement;
mod id;
mod late_usage;
mod open;
mod read;
mod statement;
mod verify;

pub use closing::close_due;
pub use read::{Filter, get, latest, list};
pub use statement::{Statement, Status};
pub use verify::{Verified, verify};
