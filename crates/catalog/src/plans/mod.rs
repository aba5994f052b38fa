//! Plans and their versions. A plan is created and edited through `apply` or `entries`.

mod deletion;
mod history;
mod insert;
mod lineage;
mod load;
mod migration;
mod rollout;

pub(crate) use deletion::delete;
pub use history::{Version, describe, list_versions};
pub(crate) use insert::insert_version;
pub use lineage::Lineage;
pub use load::{first_prices, versions_for_pricing, versions_of};
pub(crate) use load::{latest_definitions, load_latest, load_referenced};
pub use migration::{Migrated, Migration, ProposedMigration, migrate, propose_migration};
pub use rollout::{Cohort, Rollout, propose_rollout, roll_out};
