//! Limitador beside Kontingent, on the same Redis and under the same loads. `bench/peer/` is its handler.

use std::slice;

use anyhow::{Result, ensure};
use kontingent_servers::Launch;

use crate::{
    measure::{Targets, medians},
    testbed::Server,
    workload::{Rounds, Workload},
};

const MODES: [&str; 3] = ["redis", "cached", "memory"];

fn start(workload: &Workload, mode: &str, max: u64) -> Result<Server> {
    let program = std::env::current_exe()?.with_file_name("kontingent-peer");
    ensure!(program.exists(), "{} is not built; use ./run bench", program.display());
    let launch = Launch::new(
        program,
        &workload.testbed.scratch.join(format!("peer-{}.log", rand::random::<u32>())),
    );
    Server::start(&launch.args([mode, &max.to_string(), &workload.testbed.redis.url()]))
}

pub async fn run(
    workload: &Workload,
    Rounds { runs, seconds }: Rounds,
    targets: &mut Targets,
) -> Result<()> {
    for (name, keys, least) in [("hot", &workload.keys[..1], 4.5), ("spread", &workload.keys, 3.0)]
    {
        let load = workload.load("forward-auth", keys)?;
        let [redis, cached, memory, ours] = medians(runs, async |which| match MODES.get(which) {
            // One at a time, as the cached one goes on writing to Redis after its load.
            Some(mode) => {
                let peer = start(workload, mode, 100_000_000_000)?;
                load.run(&peer.url, 2)?;
                let run = load.run(&peer.url, seconds)?;
                Ok(run.per_second)
            }
            None => Ok(workload.measure(&load, &workload.server.url, seconds).await?.per_second),
        })
        .await?;
        targets.at_least(&format!("{name}, to Limitador on Redis (a second)"), ours, redis, least);
        if keys.len() > 1 {
            targets.at_least("spread, to Limitador in memory", ours, memory, 1.0);
        }
        println!("  Limitador cached: {cached:.0}. In memory: {memory:.0}.");
    }

    println!("Admitted under a limit of 100, by two processes with 64 connections each:");
    for mode in MODES {
        let peers = [start(workload, mode, 100)?, start(workload, mode, 100)?];
        let admitted: Result<Vec<_>> = (0..runs)
            .map(|run| race(workload, &format!("limited-{run}"), [&peers[0], &peers[1]]))
            .collect();
        println!("  Limitador, {mode}: {:?}", admitted?);
    }
    let (second, mut admitted) =
        (workload.testbed.serve("second", &["--roles=enforcer"])?, Vec::new());
    for _ in 0..runs {
        let key = workload.testbed.key("limited").await?;
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        admitted.push(race(workload, &key, [&workload.server, &second])?);
        workload.count(&crate::wrk::Measured { admitted: 100, ..Default::default() });
    }
    println!("  Kontingent: {admitted:?}");
    ensure!(admitted.iter().all(|count| *count == 100), "Kontingent was not exact");
    workload.testbed.posted(&second).await?;
    workload.compare_with_ledger().await
}

fn race(workload: &Workload, key: &String, servers: [&Server; 2]) -> Result<u64> {
    let load = &workload.load("forward-auth", slice::from_ref(key))?;
    std::thread::scope(|scope| {
        let runs =
            servers.map(|server| &server.url).map(|url| scope.spawn(move || load.run(url, 2)));
        runs.into_iter()
            .map(|run| Ok(run.join().map_err(|_| anyhow::anyhow!("wrk failed"))??.admitted))
            .sum()
    })
}
