//! What a spread check costs on a Redis Cluster of three shards. A call there holds the checks of one
//! partition, so the number of partitions decides how many checks share it.

use std::{fs, slice};

use anyhow::{Context, Result, ensure};
use kontingent_servers::{Process, Redis};

use crate::{
    measure::median,
    testbed::script_statistic,
    workload::{Rounds, Workload},
};

pub async fn run(single: &Workload, Rounds { runs, seconds }: Rounds) -> Result<()> {
    let count = single.keys.len();
    // Four are the fewest that reach all three shards.
    let (few, usual) =
        (Workload::on_cluster(count, 4).await?, Workload::on_cluster(count, 64).await?);
    let rows = [("one Redis", single), ("4 partitions", &few), ("64 partitions", &usual)];
    let mut all = rows.map(|_| Vec::new());
    for round in 0..=runs {
        for ((_, workload), results) in rows.iter().zip(&mut all) {
            let load = workload.load("forward-auth", &workload.keys)?;
            if round == 0 {
                // A cluster is slower to load all counters.
                workload.count(&load.run(&workload.server.url, 10)?);
                workload.testbed.caught_up(&workload.server).await?;
                continue;
            }
            let before = Costs::so_far(workload)?;
            let run = workload.measure(&load, &workload.server.url, seconds).await?;
            ensure!(run.admitted > 0, "the checks were refused");
            let (after, checks) = (Costs::so_far(workload)?, run.admitted as f64);
            results.push([
                run.per_second,
                checks / (after.calls - before.calls),
                (after.redis_us - before.redis_us) / checks,
                (after.enforcer_us - before.enforcer_us) / checks,
            ]);
        }
    }
    println!(
        "{:16}{:>10}{:>14}{:>14}{:>14}",
        "", "checks/s", "checks a call", "Redis µs", "enforcer µs"
    );
    for ((name, _), results) in rows.iter().zip(&all) {
        let [rate, batch, redis, enforcer] =
            [0, 1, 2, 3].map(|column| median(results.iter().map(|run| run[column])));
        println!("{name:16}{rate:>10.0}{batch:>14.1}{redis:>14.1}{enforcer:>14.1}");
    }
    for (_, workload) in rows {
        workload.compare_with_ledger().await?;
    }
    Ok(())
}

struct Costs {
    calls: f64,
    redis_us: f64,
    enforcer_us: f64,
}

impl Costs {
    fn so_far(Workload { testbed, server, .. }: &Workload) -> Result<Self> {
        let shards =
            testbed.cluster.as_ref().map_or(slice::from_ref(&testbed.redis), |own| &own.nodes);
        let sum = |of: fn(&Redis) -> Result<f64>| shards.iter().map(of).sum::<Result<f64>>();
        Ok(Self {
            calls: sum(|shard| script_statistic(shard, "calls"))?,
            redis_us: sum(|shard| cpu_microseconds(&shard.process))?,
            enforcer_us: cpu_microseconds(&server.process)?,
        })
    }
}

/// Of all its threads, and in the kernel too.
fn cpu_microseconds(process: &Process) -> Result<f64> {
    let threads = fs::read_dir(format!("/proc/{}/task", process.id()))?;
    let nanoseconds = threads.map(|thread| {
        let statistics = fs::read_to_string(thread?.path().join("schedstat"))?;
        Ok(statistics.split(' ').next().context("it is empty")?.parse::<f64>()?)
    });
    Ok(nanoseconds.sum::<Result<f64>>()? / 1000.0)
}
