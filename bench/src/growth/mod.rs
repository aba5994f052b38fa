//! What must cost no more as tenants get large and old, and as the catalog is edited.

mod age;
mod edits;
mod users;

use anyhow::Result;

use crate::{measure::Verdicts, workload::Rounds};

pub async fn run(rounds: Rounds, verdicts: &mut Verdicts) -> Result<()> {
    users::after_a_restart(rounds, verdicts).await?;
    users::many(rounds, verdicts).await?;
    age::statements(verdicts).await?;
    age::resets(rounds, verdicts).await?;
    edits::costs(verdicts).await?;
    edits::revocations(verdicts).await
}
