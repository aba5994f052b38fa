mod billing_state;
mod closing;
mod late_usage;
mod read;
mod verify;

pub use closing::close_due;
pub use read::{Filter, Statement, Status, get, latest, list};
pub use verify::{Verified, verify};
