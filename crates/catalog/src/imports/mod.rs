//! Imports plans and keys from another system, such as AWS API Gateway.

pub mod aws;
mod key_file;
mod keys;

pub use key_file::{KeyFile, RejectedRows};
pub use keys::{DefaultTenant, Imported, import_keys};
