//! What is sold, and to whom: operations, plans, guards, issuers, tenants and their keys, in
//! Postgres.
//!
//! The layers, from the bottom. Each uses only those before it.
//!
//! 1. What is stored, and reading it: `globals`, `issuer`, `regions`, `tenants/record.rs`, `plans/load.rs`.
//! 2. Changing a tenant in memory and saving it: `tenants/{context,change,save}.rs`.
//! 3. What an operator does with tenants: the rest of `tenants`, `projects`, `keys` and `portal`. A
//!    function on one existing tenant takes a `TenantScope`.
//! 4. `apply`, which makes the catalog match a `file`, and `entries`, which applies one entry.
//! 5. `plans/{migration,rollout}.rs`, which edit a plan and move its tenants in one transaction.
//!
//! The rest of `plans` lists a plan's versions, stores one and deletes it. `export` writes
//! the catalog as a file, and `imports` reads other systems' files. Enforcers follow the catalog
//! through `feed`.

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
pub mod projects;
pub mod regions;
pub mod tenants;

pub use apply::{Applied, ApplyOptions, Warning, apply};
pub use export::{export, to_yaml};
pub use file::{Faults, MAX_FILE_BYTES, all_bad_routes, locate, parse};
pub use globals::Globals;
pub use tenants::TenantScope;
