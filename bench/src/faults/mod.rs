//! Clients drive several enforcers while faults strike. Afterwards their own tally must explain the
//! ledger and the quotas, within the bounds of docs/guarantees.md and no wider.
//!
//! The seed fixes the faults and the work. Their timing is the machine's.

mod clients;
mod history;
mod injector;
mod judge;
mod periods;
mod plans;
mod work;

use std::{sync::Arc, time::Instant};

use anyhow::{Result, ensure};
use clap::Args;
use tokio::task::JoinSet;

use self::{clients::Clients, injector::Injector};
use crate::testbed::Stage;

const CLIENTS: u64 = 48;
/// Each tenant gets this many pieces of work, which ask for somewhat more than its quota.
const WORK_PER_TENANT: u64 = 600;
const QUOTA: i64 = 1000;
const USER_QUOTA: i64 = 80;
const PARTITIONS: u16 = 4;
const RESERVE_MS: u64 = 2000;

#[derive(Args)]
pub struct Faults {
    #[arg(long, default_value = "1")]
    seed: u64,
    /// The run goes on until there have been this many faults,
    #[arg(long, default_value = "200", value_parser = clap::value_parser!(u64).range(..=5000))]
    faults: u64,
    /// and this many checks were admitted or refused
    #[arg(long, default_value = "200000", value_parser = clap::value_parser!(u64).range(..=20_000_000))]
    checks: u64,
}

impl Faults {
    pub async fn run(self) -> Result<()> {
        let tenants = (2 * self.checks + 15_000 * self.faults) / WORK_PER_TENANT + 10;
        let stage = Stage::new(&plans::store(tenants), PARTITIONS).await?;
        let clients = Arc::new(Clients::new(&stage, self.seed, tenants * WORK_PER_TENANT));
        let store = stage.store.clone();
        let mut injector = Injector::new(stage, clients.clone(), self.seed)?;

        let began = Instant::now();
        let working: JoinSet<_> = (0..CLIENTS).map(|_| clients.clone().work()).collect();
        let changing = tokio::spawn(plans::keep_changing(store, clients.clone()));
        while injector.struck() < self.faults || clients.decided() < self.checks {
            ensure!(!clients.is_exhausted(), "the clients ran out of tenants");
            injector.strike().await?;
        }
        injector.heal().await?;
        clients.stop();
        let work: Vec<_> = working.join_all().await.into_iter().flatten().collect();
        let changes = changing.await?;
        println!(
            "{} faults, {} decided checks and {} plan changes in {:.0?}: {}",
            injector.struck(),
            clients.decided(),
            changes.made,
            began.elapsed(),
            injector.summary()
        );

        let (history, periods, stage, _servers) = injector.settle().await?;
        let ledger = sqlx::query_as(
            "select substr(name, 2)::bigint, user_id, sum(case source when 'refunded' then -units else units end)::bigint
             from usage join tenants on tenants.id = tenant_id group by 1, 2",
        );
        let ledger = ledger.fetch_all(&stage.store.postgres.pool).await?;
        let mut violations = judge::judge(&work, &history, &changes, ledger);
        violations.extend(periods.judge(&stage.store).await?);
        violations.iter().take(20).for_each(|violation| println!("VIOLATION: {violation}"));
        ensure!(violations.is_empty(), "{} violations", violations.len());
        println!(
            "{}",
            stage
                .run(&["verify"])?
                .lines()
                .filter(|line| !line.starts_with("drift"))
                .collect::<Vec<_>>()
                .join("\n")
        );
        println!("No unit was lost or doubled. No statement is missing or doubled.");
        Ok(())
    }
}
