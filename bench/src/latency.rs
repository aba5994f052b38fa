//! How long one caller waits: alone, and beside another tenant's flood.

use anyhow::{Result, anyhow, ensure};

use crate::{
    ceiling,
    measure::{Targets, medians},
    workload::{Rounds, Workload},
};

pub async fn run(
    workload: &Workload,
    Rounds { runs, seconds }: Rounds,
    targets: &mut Targets,
) -> Result<()> {
    let (url, ceiling) = (&workload.server.url, ceiling::start(&workload.testbed)?);
    let (quiet, ping) = (
        workload.load("forward-auth", &workload.keys[1..2])?.on_connections(1),
        workload.load("ping", &workload.keys[..1])?.on_connections(1),
    );
    let [ours, pinging] = medians(runs, async |which| match which {
        0 => Ok(workload.measure(&quiet, url, seconds).await?.median_us),
        _ => Ok(ping.run(&ceiling.url, seconds)?.median_us),
    })
    .await?;
    targets.at_most("one connection's median, to a handler's PING (µs)", ours, pinging, 1.25);

    let floods = [
        workload.load("forward-auth", &[workload.testbed.key("spent").await?])?,
        workload.load("forward-auth", &workload.keys[..1])?,
    ];
    let [refused, admitted] = medians(runs, async |which| {
        let (flood, own) = std::thread::scope(|scope| {
            let flood = scope.spawn(|| floods[which].run(url, seconds));
            let own = quiet.run(url, seconds)?;
            anyhow::Ok((flood.join().map_err(|_| anyhow!("the flood failed"))??, own))
        })?;
        ensure!(own.refused == 0, "the quiet tenant was refused");
        [&flood, &own].into_iter().for_each(|run| workload.count(run));
        Ok(own.p99_us)
    })
    .await?;
    targets.at_most("p99 beside a refused flood, to an admitted one (µs)", refused, admitted, 2.0);
    workload.compare_with_ledger().await
}
