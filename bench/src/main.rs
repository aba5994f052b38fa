//! Each command starts private stores and the `kontingent` beside this program, and loads them on
//! loopback. `./run bench` builds both for release.

mod admin;
mod billing;
mod ceiling;
mod cluster;
mod faults;
mod gateways;
mod growth;
mod latency;
mod measure;
mod money;
mod outage;
mod pages;
mod peer;
mod regions;
mod routes;
mod scale;
mod settling;
mod speed;
mod testbed;
mod workload;
mod wrk;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::{
    measure::{CpuTime, Targets},
    workload::{Rounds, Workload},
};

/// As in `kontingent`, so that the ceiling is not held back by its allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// With no command, measures all from `speed` to `pages`.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    rounds: Rounds,
}

#[derive(Subcommand)]
enum Command {
    /// Checks a second, beside an empty handler
    Speed,
    /// One caller's wait, alone and beside a flood
    Latency,
    /// Through nginx, and over gRPC
    Gateways,
    /// Beside Limitador
    Peer,
    /// With 100,000 tenants and a million keys
    Scale,
    /// Pages and reseeding, as the ledger grows
    Pages,
    /// Tenants with many users, months or plan changes, and a catalog with many edits
    Growth,
    /// Checks with budgets, credit, listed prices and projects, beside checks without
    Money,
    /// Memory for a million keys with budgets and projects
    Projects,
    /// A check among 10,000 routes, beside one among ten
    Routes,
    /// What a check costs a Redis Cluster of three shards, beside a single Redis
    Cluster,
    /// Checks at home and from elsewhere, with 80 ms between regions
    Regions,
    /// Settlements, events and outcomes, beside plain checks
    Settling,
    /// Judge the ledger and the quotas by the clients' own tally, under seeded faults
    Faults(faults::Faults),
    /// Measure the enforcer's memory under load while Postgres is away
    Outage(outage::Outage),
    /// Measure an import of keys, and a page of tenants
    Admin,
    /// Measure a month's end, and a long export
    Billing,
    /// An empty handler, which the speeds are ratios of
    #[command(hide = true)]
    Ceiling { redis_url: String },
}

#[tokio::main]
async fn main() -> Result<()> {
    let (Cli { command, rounds }, mut targets) = (Cli::parse(), Targets::default());
    let all = || {
        vec![
            Command::Speed,
            Command::Latency,
            Command::Gateways,
            Command::Peer,
            Command::Scale,
            Command::Pages,
        ]
    };
    let workload = tokio::sync::OnceCell::new();
    let workload = || workload.get_or_try_init(|| Workload::new(10_000, 1));
    for command in command.map_or_else(all, |one| vec![one]) {
        let began = CpuTime::now();
        match command {
            Command::Speed => speed::run(workload().await?, rounds, &mut targets).await,
            Command::Latency => latency::run(workload().await?, rounds, &mut targets).await,
            Command::Gateways => gateways::run(workload().await?, rounds, &mut targets).await,
            Command::Peer => peer::run(workload().await?, rounds, &mut targets).await,
            Command::Scale => scale::run(workload().await?, rounds, &mut targets).await,
            Command::Pages => pages::run(&mut targets).await,
            Command::Growth => growth::run(rounds, &mut targets).await,
            Command::Money => money::run(workload().await?, rounds, &mut targets).await,
            Command::Projects => money::memory(&mut targets).await,
            Command::Routes => routes::run(rounds, &mut targets).await,
            Command::Cluster => cluster::run(workload().await?, rounds).await,
            Command::Regions => regions::run(workload().await?, rounds, &mut targets).await,
            Command::Settling => settling::run(rounds, &mut targets).await,
            Command::Faults(faults) => faults.run().await,
            Command::Outage(outage) => outage.run().await,
            Command::Admin => admin::run(&mut targets).await,
            Command::Billing => billing::run(&mut targets).await,
            Command::Ceiling { redis_url } => ceiling::serve(&redis_url).await,
        }?;
        if let Ok(stolen) = began.and_then(|began| began.percent_stolen_since()) {
            println!("The host took {stolen:.0}% of the cores' time.");
        }
    }
    targets.finish()
}
