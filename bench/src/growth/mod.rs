//! Costs that must not grow as tenants get large and old, or as the catalog is edited.

mod age;
mod edits;
mod users;

use anyhow::Result;

use crate::{measure::Targets, workload::Rounds};

pub async fn run(rounds: Rounds, targets: &mut Targets) -> Result<()> {
    users::after_a_restart(rounds, targets).await?;
    users::many(rounds, targets).await?;
    age::statements(targets).await?;
    age::resets(rounds, targets).await?;
    edits::costs(targets).await?;
    edits::revocations(targets).await
}
