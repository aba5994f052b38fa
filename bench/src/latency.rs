//! How long one caller waits: alone, and beside another tenant's flood.

use anyhow::{Result, anyhow, ensure};

use crate::{
    ceiling,
    measure::{Verdicts, medians},
    workload::{Arena, Rounds},
};

pub async fn run(
    arena: &Arena,
    Rounds { runs, seconds }: Rounds,
    verdicts: &mut Verdicts,
) -> Result<()> {
    let (url, ceiling) = (&arena.server.url, ceiling::start(&arena.stage)?);
    let (quiet, ping) = (
        arena.load("forward-auth", &arena.keys[1..2])?.on_connections(1),
        arena.load("ping", &arena.keys[..1])?.on_connections(1),
    );
    let [ours, pinging] = medians(runs, async |which| match which {
        0 => Ok(arena.measure(&quiet, url, seconds).await?.median_us),
        _ => Ok(ping.run(&ceiling.url, seconds)?.median_us),
    })
    .await?;
    verdicts.at_most("one connection's median, to a handler's PING (µs)", ours, pinging, 1.5);

    let floods = [
        arena.load("forward-auth", &[arena.stage.key("spent").await?])?,
        arena.load("forward-auth", &arena.keys[..1])?,
    ];
    let [refused, admitted] = medians(runs, async |which| {
        let (flood, own) = std::thread::scope(|scope| {
            let flood = scope.spawn(|| floods[which].run(url, seconds));
            let own = quiet.run(url, seconds)?;
            anyhow::Ok((flood.join().map_err(|_| anyhow!("the flood failed"))??, own))
        })?;
        ensure!(own.refused == 0, "the quiet tenant was refused");
        [&flood, &own].into_iter().for_each(|run| arena.count(run));
        Ok(own.p99_us)
    })
    .await?;
    verdicts.at_most("p99 beside a refused flood, to an admitted one (µs)", refused, admitted, 2.0);
    arena.compare_with_ledger().await
}
