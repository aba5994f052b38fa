//! What a long outage of Postgres costs in memory.

use anyhow::{Result, ensure};
use clap::Args;

use crate::{
    speed,
    wrk::{CONNECTIONS, Load},
};

#[derive(Args)]
pub struct Outage {
    #[arg(long, default_value = "10", value_parser = clap::value_parser!(u32).range(1..=600))]
    minutes: u32,
}

impl Outage {
    pub async fn run(self) -> Result<()> {
        let (mut stage, keys) = speed::stage().await?;
        let (load, server) =
            (Load::new(&stage, "spread", "forward-auth", &keys)?, stage.serve("enforcer", &[])?);
        let mut seen = load.run(&server.url, 20)?.admitted;
        let usual = server.megabytes("VmRSS")?;
        println!("With Postgres: enforcer {usual:.0} MB, Redis {}", redis_memory(&stage)?);

        stage.postgres.process.stop()?;
        for minute in 1..=self.minutes {
            let measured = load.run(&server.url, 60)?;
            seen += measured.admitted;
            let (now, redis) = (server.megabytes("VmRSS")?, redis_memory(&stage)?);
            println!(
                "Minute {minute} without: enforcer {now:.0} MB, Redis {redis}, {:.0} checks/s, {} not admitted",
                measured.per_second, measured.refused
            );
        }
        let ratio = server.megabytes("VmHWM")? / usual;
        println!("The enforcer's most memory was {ratio:.2} times its usual.");
        stage.postgres.resume()?;
        stage.compare_with_ledger(&server, seen, u64::from(self.minutes + 1) * CONNECTIONS).await?;
        ensure!(ratio <= 2.0, "that is more than twice");
        Ok(())
    }
}

fn redis_memory(stage: &crate::stage::Stage) -> Result<String> {
    let memory = stage.redis.cli("INFO memory")?;
    Ok(memory
        .lines()
        .find_map(|line| line.strip_prefix("used_memory_human:"))
        .unwrap_or_default()
        .trim()
        .into())
}
