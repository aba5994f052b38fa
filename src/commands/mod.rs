//! The commands that run and end: thin faces on the catalog's and the ledger's functions.

mod apply;
mod doctor;
mod gateway;
mod import;
mod input_file;
mod keys;
mod members;
mod range;
mod refusals;
mod secrets;
mod tokens;
mod usage;
mod verify;

pub use apply::{Apply, Export};
pub use doctor::doctor;
pub use gateway::Gateway;
pub use import::Import;
pub use keys::Keys;

pub use members::Members;
pub use refusals::Refusals;
pub use secrets::Secrets;
pub use tokens::Tokens;
pub use usage::Usage;
pub use verify::verify;
