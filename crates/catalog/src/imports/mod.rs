//! Moving in from another system.

pub mod aws;
mod key_file;
mod keys;

pub use key_file::{KeyFile, Rejected};
pub use keys::{Imported, Owner, import_keys};
