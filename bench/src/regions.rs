//! Checks at home and from elsewhere, with three regions that are 80 ms apart.

use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::Signal;

use crate::{
    measure::{Targets, median_milliseconds, medians},
    workload::{Rounds, Workload, compare},
};

const ROUND_TRIP: Duration = Duration::from_millis(80);
const DISTANT_TENANTS: usize = 100;

pub async fn run(plain: &Workload, rounds: Rounds, targets: &mut Targets) -> Result<()> {
    let mut distant = Vec::new();
    let workload =
        Workload::with(include_str!("workload.yaml"), plain.keys.len(), 1, async |testbed| {
            testbed.add_regions(ROUND_TRIP)?;
            for tenant in (0..DISTANT_TENANTS).map(|index| format!("far{index}")) {
                testbed
                    .apply(&format!("tenants: {{{tenant}: {{plan: usual, region: us}}}}"), &[])?;
                distant.push(testbed.key(&tenant).await?);
            }
            Ok(())
        })
        .await?;
    for (name, count) in [("spread", plain.keys.len()), ("hot", 1)] {
        let both = [(plain, &plain.keys[..count]), (&workload, &workload.keys[..count])];
        let [without, with] = compare(both, rounds).await?;
        targets.at_least(
            &format!("{name} at home, to an installation without regions"),
            with,
            without,
            0.95,
        );
    }
    from_elsewhere(&workload, &distant, rounds, targets).await?;

    let [without, frozen] = medians(rounds.runs, async |which| match which {
        0 => {
            let load = plain.load("forward-auth", &plain.keys)?;
            Ok(plain.measure(&load, &plain.server.url, rounds.seconds).await?.per_second)
        }
        _ => beside_frozen_region(&workload, &distant, rounds.seconds).await,
    })
    .await?;
    targets.at_least("spread at home, while another region is frozen", frozen, without, 0.8);
    plain.compare_with_ledger().await?;
    workload.compare_with_ledger().await
}

async fn from_elsewhere(
    workload: &Workload,
    keys: &[String],
    Rounds { runs, seconds }: Rounds,
    targets: &mut Targets,
) -> Result<()> {
    let redis = redis::Client::open(&*workload.testbed.regions[1].far_url)?;
    let redis = redis.get_multiplexed_async_connection().await?;
    let ping = async |_| Ok(redis::cmd("PING").exec_async(&mut redis.clone()).await?);
    let [round_trip] = median_milliseconds(11, ping).await?;
    workload.measure(&workload.load("forward-auth", keys)?, &workload.server.url, 2).await?;
    for (connections, keys) in [(1, keys), (1000, keys), (1000, &keys[..1])] {
        let load = workload.load("forward-auth", keys)?.on_connections(connections);
        let [wait] = medians(runs, async |_| {
            let run = workload.measure(&load, &workload.server.url, seconds).await?;
            ensure!(run.admitted > 0, "the checks were refused");
            workload.count_between(0, connections);
            Ok(run.median_us / 1000.0)
        })
        .await?;
        let what = format!(
            "from elsewhere, to a round trip: {connections} waiting, {} tenants (ms)",
            keys.len()
        );
        targets.at_most(&what, wait, round_trip, 1.2);
    }
    Ok(())
}

/// The frozen region's tenants ask as often as they did while it answered. Fails if any check at home
/// is not admitted.
async fn beside_frozen_region(
    workload: &Workload,
    distant: &[String],
    seconds: u32,
) -> Result<f64> {
    let (testbed, url) = (&workload.testbed, &workload.server.url);
    let asking = workload.load("forward-auth", distant)?.pausing(ROUND_TRIP.as_millis())?;
    let at_home = workload.load("forward-auth", &workload.keys)?;
    testbed.other_redis[0].process.signal(Signal::STOP)?;
    let (ours, theirs) = std::thread::scope(|scope| {
        let theirs = scope.spawn(|| asking.run(url, seconds));
        (at_home.run(url, seconds), theirs.join().expect("wrk's runner does not panic"))
    });
    testbed.other_redis[0].process.signal(Signal::CONT)?;
    let (ours, theirs) = (ours?, theirs?);
    ensure!(ours.refused == 0, "{} checks at home were not admitted", ours.refused);
    ensure!(theirs.admitted == 0 && theirs.refused > 0, "the region was not frozen");
    workload.count(&ours);
    while testbed.metric(&workload.server, "region_up{region=\"us\"}").await? == 0.0 {
        tokio::time::sleep(ROUND_TRIP).await;
    }
    testbed.posted(&workload.server).await?;
    Ok(ours.per_second)
}
