//! A catalog of 100,000 tenants and a million keys, beside smaller ones.

use anyhow::Result;
use serde_json::json;

use crate::{
    measure::{Targets, median_milliseconds, medians},
    workload::{Rounds, Workload},
};

pub async fn run(
    usual: &Workload,
    Rounds { runs, seconds }: Rounds,
    targets: &mut Targets,
) -> Result<()> {
    let large = Workload::new(100_000, 10).await?;
    let loads = [
        (&large, large.load("forward-auth", &large.keys)?),
        (usual, usual.load("forward-auth", &usual.keys)?),
    ];
    let [of_large, of_usual] = medians(runs, async |which| {
        let (workload, load) = &loads[which];
        Ok(workload.measure(load, &workload.server.url, seconds).await?.per_second)
    })
    .await?;
    targets.at_least("spread over 100,000 tenants, to 10,000 (a second)", of_large, of_usual, 0.6);
    targets.at_most(
        "most memory with a million keys, to 500 (MB)",
        large.server.megabytes("VmHWM")?,
        500.0,
        1.0,
    );
    large.compare_with_ledger().await?;

    // The API answers once its own process has the change in force.
    let small = Workload::new(100, 10).await?;
    let controls = [large.testbed.control().await?, small.testbed.control().await?];
    let [with_many, with_few] = median_milliseconds(50, async |which| {
        let limits =
            json!({"daily": {"type": "quota", "max": rand::random::<u32>(), "period": "day"}});
        controls[which]
            .send(reqwest::Method::PATCH, "/v1/tenants/t7", json!({"limits": limits}))
            .await
            .map(drop)
    })
    .await?;
    targets.at_most(
        "a change to one of 100,000 tenants, to one of 100 (ms)",
        with_many,
        with_few,
        2.0,
    );
    Ok(())
}
