//! Each command starts private stores and the `kontingent` beside this program, and loads them on
//! loopback. `./run bench` builds both for release.

mod admin;
mod billing;
mod faults;
mod measure;
mod outage;
mod speed;
mod stage;
mod wrk;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// As in `kontingent`, so that the ceiling is not held back by its allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    speed: speed::Speed,
}

#[derive(Subcommand)]
enum Command {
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
    Ceiling,
}

#[tokio::main]
async fn main() -> Result<()> {
    let cli = Cli::parse();
    match cli.command {
        None => cli.speed.run().await,
        Some(Command::Faults(faults)) => faults.run().await,
        Some(Command::Outage(outage)) => outage.run().await,
        Some(Command::Admin) => admin::run().await,
        Some(Command::Billing) => billing::run().await,
        Some(Command::Ceiling) => speed::ceiling().await,
    }
}
