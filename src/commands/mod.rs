//! The commands that run and end: thin faces on the catalog's and the ledger's functions.

mod apply;
mod keys;
mod range;
mod refusals;
mod tokens;
mod usage;
mod verify;

pub use apply::Apply;
pub use keys::Keys;
pub use refusals::Refusals;
pub use tokens::Tokens;
pub use usage::Usage;
pub use verify::verify;
