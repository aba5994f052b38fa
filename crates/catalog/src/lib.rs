//! What is sold, and to whom: operations, plans, guards, issuers, tenants and their keys, in
//! Postgres.
//!
//! The layers, from the bottom. Each uses only those before it.
//!
//! 1. What is stored, and reading it: `globals`, `tenants/record.rs`, `plans/load.rs`.
//! 2. Changing a tenant in memory and saving it: `tenants/{context,change,save}.rs`.
//! 3. The operations on one tenant, which take a `TenantScope`: the rest of `tenants`, `keys`, `portal`.
//! 4. `apply`, which makes the catalog match a file, and `entries`, which applies one entry.
//! 5. `plans/shadow.rs`, which edits a plan and moves its tenants in one transaction.
//!
//! Enforcers read the result through `feed`.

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
pub use tenants::TenantScope;
