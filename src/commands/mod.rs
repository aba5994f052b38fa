//! The commands that run once and exit. Most only parse arguments, call another crate, and print.

mod apply;
mod doctor;
mod gateway;
mod import;
mod input_file;
mod keys;
mod members;
mod migrate;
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
pub use migrate::Migrate;
pub use refusals::Refusals;
pub use secrets::Secrets;
pub use tokens::Tokens;
pub use usage::Usage;
pub use verify::verify;
