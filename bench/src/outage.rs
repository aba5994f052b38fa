//! What a long outage of Postgres costs in memory.

use anyhow::{Result, ensure};
use clap::Args;

use crate::workload::Workload;

#[derive(Args)]
pub struct Outage {
    #[arg(long, default_value = "10", value_parser = clap::value_parser!(u32).range(1..=600))]
    minutes: u32,
}

impl Outage {
    pub async fn run(self) -> Result<()> {
        let mut workload = Workload::new(10_000, 1).await?;
        let load = workload.load("forward-auth", &workload.keys)?;
        workload.measure(&load, &workload.server.url, 20).await?;
        let usual = workload.server.megabytes("VmRSS")?;
        println!(
            "With Postgres: enforcer {usual:.0} MB, Redis {}",
            redis_memory(&workload.testbed)?
        );

        workload.testbed.postgres.process.stop()?;
        for minute in 1..=self.minutes {
            let measured = load.run(&workload.server.url, 60)?;
            workload.count(&measured);
            let (now, redis) =
                (workload.server.megabytes("VmRSS")?, redis_memory(&workload.testbed)?);
            println!(
                "Minute {minute} without: enforcer {now:.0} MB, Redis {redis}, {:.0} checks/s, {} not admitted",
                measured.per_second, measured.refused
            );
        }
        let ratio = workload.server.megabytes("VmHWM")? / usual;
        println!("The enforcer's most memory was {ratio:.2} times its usual.");

        workload.testbed.postgres.resume()?;
        workload.compare_with_ledger().await?;
        ensure!(ratio <= 2.0, "that is more than twice");
        Ok(())
    }
}

fn redis_memory(testbed: &crate::testbed::Testbed) -> Result<String> {
    let memory = testbed.redis.cli("INFO memory")?;
    Ok(memory
        .lines()
        .find_map(|line| line.strip_prefix("used_memory_human:"))
        .unwrap_or_default()
        .trim()
        .into())
}
