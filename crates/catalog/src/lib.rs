//! What is sold, and to whom: operations, plans, guards, issuers, tenants and their keys, in Postgres.

mod apply;
pub mod entries;
mod export;
pub mod feed;
mod file;
mod globals;
pub mod imports;
pub mod issuer;
pub mod keys;
pub mod plans;
pub mod portal;
pub mod tenants;

pub use apply::{Applied, ApplyOptions, apply};
pub use export::{export, to_yaml};
pub use file::{MAX_FILE_BYTES, locate, parse};
pub use globals::Globals;
pub use tenants::scope::TenantScope;
