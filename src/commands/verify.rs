//! `kontingent verify`: compares the quota counters and the final statements with the ledger.

use std::io::{Write, stdout};

use anyhow::{Result, ensure};
use kontingent_billing::statements::{self, Verified};
use kontingent_domain::Duration;
use kontingent_enforcer::Reconciliation;
use kontingent_store::{Backlog, Keyring};
use tokio::runtime::Handle;

use crate::settings::Settings;

pub async fn verify(settings: &Settings) -> Result<()> {
    // This enforcer decides no checks, so it needs no secret.
    let enforcer_settings = kontingent_enforcer::Settings {
        keyring: Keyring::new("", None),
        idempotency_window: Duration::SECOND,
    };
    let enforcer =
        settings.enforcer(enforcer_settings, Duration::SECOND, &Handle::current()).await?;
    let Reconciliation { compared, behind, drifting } = enforcer.verify_counters().await?;
    let store = &enforcer.store;
    let set_aside = Backlog::read(&store.postgres.pool, store.clock.now()).await?.set_aside_lines;
    let Verified { statements, wrong, unclosed } = statements::verify(store).await?;

    let mut out = stdout();
    wrong.iter().try_for_each(|fault| writeln!(out, "wrong: {fault}"))?;
    unclosed.iter().try_for_each(|tenant| writeln!(out, "cannot close: {tenant}"))?;
    behind.iter().try_for_each(|counter| writeln!(out, "behind: {counter}"))?;
    drifting.iter().try_for_each(|counter| writeln!(out, "drift: {counter}"))?;
    if set_aside > 0 {
        writeln!(out, "set aside: {set_aside} lines are not billed; see the table `set_aside`")?;
    }
    writeln!(out, "Statements priced again: {statements}. Faults: {}.", wrong.len())?;
    writeln!(
        out,
        "Quota counters compared: {compared}. Below the ledger: {}. Above it: {}.",
        behind.len(),
        drifting.len()
    )?;
    ensure!(wrong.is_empty(), "some final statements do not match the ledger");
    ensure!(unclosed.is_empty(), "some statements cannot be made");
    ensure!(
        behind.is_empty(),
        "some counters are below the ledger, and would admit too much; a running worker raises them"
    );
    Ok(())
}
