//! What a long outage of Postgres costs in memory.

use anyhow::{Result, ensure};
use clap::Args;

use crate::workload::Arena;

#[derive(Args)]
pub struct Outage {
    #[arg(long, default_value = "10", value_parser = clap::value_parser!(u32).range(1..=600))]
    minutes: u32,
}

impl Outage {
    pub async fn run(self) -> Result<()> {
        let mut arena = Arena::new(10_000, 1).await?;
        let load = arena.load("forward-auth", &arena.keys)?;
        arena.measure(&load, &arena.server.url, 20).await?;
        let usual = arena.server.megabytes("VmRSS")?;
        println!("With Postgres: enforcer {usual:.0} MB, Redis {}", redis_memory(&arena.stage)?);

        arena.stage.postgres.process.stop()?;
        for minute in 1..=self.minutes {
            let measured = load.run(&arena.server.url, 60)?;
            arena.count(&measured);
            let (now, redis) = (arena.server.megabytes("VmRSS")?, redis_memory(&arena.stage)?);
            println!(
                "Minute {minute} without: enforcer {now:.0} MB, Redis {redis}, {:.0} checks/s, {} not admitted",
                measured.per_second, measured.refused
            );
        }
        let ratio = arena.server.megabytes("VmHWM")? / usual;
        println!("The enforcer's most memory was {ratio:.2} times its usual.");

        arena.stage.postgres.resume()?;
        arena.compare_with_ledger().await?;
        ensure!(ratio <= 2.0, "that is more than twice");
        Ok(())
    }
}

fn redis_memory(stage: &crate::testbed::Stage) -> Result<String> {
    let memory = stage.redis.cli("INFO memory")?;
    Ok(memory
        .lines()
        .find_map(|line| line.strip_prefix("used_memory_human:"))
        .unwrap_or_default()
        .trim()
        .into())
}
