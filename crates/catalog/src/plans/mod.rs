//! Plans and their versions. A plan is created and edited through `apply` or `entries`.

mod deletion;
mod history;
mod load;
mod migration;
mod shadow;

pub(crate) use deletion::delete;
pub use history::{Version, describe, list_versions};
pub use load::versions_of;
pub(crate) use load::{latest_definitions, load_latest, load_referenced};
pub use migration::{Migrated, Migration, migrate};
pub use shadow::{SHADOW_SUFFIX, enforce_shadow_limit};
