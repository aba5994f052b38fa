//! `kontingent verify`: compares the quota counters and the final statements with the ledger.

use std::io::{Write, stdout};

use anyhow::{Result, ensure};
use kontingent_billing::statements::{self, Verified};
use kontingent_counters::UnknownRegions;
use kontingent_domain::Duration;
use kontingent_enforcer::{Enforcer, Reconciliation};
use kontingent_store::{Backlog, Keyring};
use tokio::runtime::Handle;

use crate::settings::Settings;

pub async fn verify(settings: &Settings) -> Result<()> {
    // This enforcer decides no checks, so it needs no secret.
    let enforcer_settings = kontingent_enforcer::Settings {
        keyring: Keyring::new("", None),
        idempotency_window: Duration::SECOND,
    };
    let runtime = Handle::current();
    let enforcer = settings
        .enforcer(enforcer_settings, UnknownRegions::Leave, Duration::SECOND, &runtime)
        .await?;
    let (Reconciliation { compared, behind, drifting }, unread) =
        compare_counters(&enforcer).await?;
    let store = &enforcer.store;
    let set_aside = Backlog::read(&store.postgres.pool, store.clock.now()).await?.set_aside_lines;
    let Verified { statements, wrong, unclosed } = statements::verify(store).await?;

    let mut out = stdout();
    wrong.iter().try_for_each(|fault| writeln!(out, "wrong: {fault}"))?;
    unclosed.iter().try_for_each(|tenant| writeln!(out, "cannot close: {tenant}"))?;
    behind.iter().try_for_each(|counter| writeln!(out, "behind: {counter}"))?;
    drifting.iter().try_for_each(|counter| writeln!(out, "drift: {counter}"))?;
    unread.iter().try_for_each(|cause| writeln!(out, "not compared: {cause}"))?;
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
    ensure!(unread.is_empty(), "the counters of some regions could not be read");
    Ok(())
}

/// Also returns why any region is left out.
async fn compare_counters(enforcer: &Enforcer) -> Result<(Reconciliation, Vec<String>)> {
    let lacking = enforcer.counters.lacking_regions().into_iter();
    let mut unread =
        Vec::from_iter(lacking.map(|region| format!("no Redis is given for {region}")));
    let mut all = Reconciliation::default();
    for (region, name) in enforcer.counters.regions() {
        match (enforcer.verify_counters(region).await, name) {
            (Err(error), Some(name)) => unread.push(format!("the region {name}: {error}")),
            (found, _) => {
                let Reconciliation { compared, behind, drifting } = found?;
                all.compared += compared;
                all.behind.extend(behind);
                all.drifting.extend(drifting);
            }
        }
    }
    Ok((all, unread))
}
