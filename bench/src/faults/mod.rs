//! Clients drive several enforcers while faults strike. Afterwards their own tally must explain the
//! ledger and the quotas, within the bounds of docs/how-it-works/guarantees.md and no wider.
//!
//! The seed fixes the faults and the work. Their timing is the machine's.

mod clients;
mod fleet;
mod history;
mod homes;
mod injector;
mod judge;
mod parameters;
mod periods;
mod plans;
mod work;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Args;
use tokio::task::JoinSet;

use self::{
    clients::Clients,
    homes::Homes,
    injector::Injector,
    parameters::{PREPAID_TENANTS, WORK_PER_TENANT},
};
use crate::testbed::Testbed;

const CLIENTS: u64 = 48;
const PARTITIONS: u16 = 4;
/// Between regions. Any more would leave the clients few checks between two faults.
const ROUND_TRIP: Duration = Duration::from_millis(10);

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
    /// Run with one Redis, and not with three regions
    #[arg(long)]
    no_regions: bool,
}

impl Faults {
    pub async fn run(self) -> Result<()> {
        let tenants = (2 * self.checks + 15_000 * self.faults) / WORK_PER_TENANT + 10;
        let mut testbed = Testbed::new(&plans::catalog_file(tenants), PARTITIONS).await?;
        if !self.no_regions {
            testbed.add_regions(ROUND_TRIP)?;
        }
        let homes = Homes::spread(&testbed, tenants)?;
        plans::prepare(&testbed).await?;
        let clients = Arc::new(Clients::new(&testbed, self.seed, tenants * WORK_PER_TENANT));
        let store = testbed.store.clone();
        let mut injector = Injector::new(testbed, homes, clients.clone(), self.seed)?;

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

        let (history, periods, testbed, _servers) = injector.settle().await?;
        let ledger = sqlx::query_as(
            "select substr(name, 2)::bigint, user_id, sum(case source when 'refunded' then -units else units end)::bigint
             from usage join tenants on tenants.id = tenant_id group by 1, 2",
        );
        let ledger = ledger.fetch_all(&testbed.store.postgres.pool).await?;
        let mut violations = judge::judge(&work, &history, &changes, ledger);
        let misplaced = sqlx::query_scalar(
            "select distinct format('%s has usage of %s in the project %s', t.name, user_id, p.name)
             from usage u join tenants t on t.id = u.tenant_id left join projects p on p.id = u.project_id
             where p.name is distinct from case when t.name ~ $1 and user_id like 'regular%' then user_id end",
        );
        violations.append(
            &mut misplaced.bind(PREPAID_TENANTS).fetch_all(&testbed.store.postgres.pool).await?,
        );
        violations.extend(periods.judge(&testbed.store).await?);
        violations.iter().take(20).for_each(|violation| println!("VIOLATION: {violation}"));
        ensure!(violations.is_empty(), "{} violations", violations.len());
        // This waits until a worker has raised all low counters. It follows the last statements, as an
        // earlier one may have billed a recovered segment, which its writer has since replaced with less.
        let findings = fleet::once_workers_are_done(|| testbed.run(&["verify"])).await?;
        findings
            .lines()
            .filter(|line| !line.starts_with("drift"))
            .for_each(|line| println!("{line}"));
        println!("No unit was lost or doubled. No statement is missing or doubled.");
        Ok(())
    }
}
