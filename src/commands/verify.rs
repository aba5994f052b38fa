use std::io::{Write, stdout};

use anyhow::{Result, ensure};
use kontingent_domain::Duration;
use kontingent_enforcer::{Reconciled, Signer};
use tokio::runtime::Handle;

use crate::settings::Settings;

pub async fn verify(settings: &Settings) -> Result<()> {
    // It decides nothing, so it needs no secret.
    let own = kontingent_enforcer::Settings {
        signer: Signer::new("", None),
        idempotency_window: Duration::SECOND,
    };
    let enforcer = settings.enforcer(own, Duration::SECOND, &Handle::current()).await?;
    let Reconciled { compared, behind, drifting } = enforcer.verify().await?;
    let set_aside = kontingent_ledger::count_set_aside(&enforcer.catalog.postgres.pool).await?;

    let mut out = stdout();
    behind.iter().try_for_each(|counter| writeln!(out, "behind: {counter}"))?;
    drifting.iter().try_for_each(|counter| writeln!(out, "drift: {counter}"))?;
    if set_aside > 0 {
        writeln!(out, "set aside: {set_aside} lines are not billed; see the table `set_aside`")?;
    }
    writeln!(
        out,
        "Quota counters compared: {compared}. Below the ledger: {}. Above it: {}.",
        behind.len(),
        drifting.len()
    )?;
    ensure!(
        behind.is_empty(),
        "some counters are below the ledger, and would admit too much; a running worker raises them"
    );
    Ok(())
}
