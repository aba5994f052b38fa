//! Checks a second, as ratios to an empty handler under the same load in the same run.

use anyhow::{Result, ensure};

use crate::{
    ceiling,
    measure::{Targets, median},
    testbed::script_statistic,
    workload::{Rounds, Workload},
};

pub async fn run(workload: &Workload, rounds: Rounds, targets: &mut Targets) -> Result<()> {
    let (testbed, keys) = (&workload.testbed, &workload.keys);
    let (windows, spent) = ([testbed.key("windows").await?], [testbed.key("spent").await?]);
    // A name, a load, and whether it is admitted.
    let rows = [
        ("spread", workload.load("forward-auth", keys)?, true),
        ("hot", workload.load("forward-auth", &keys[..1])?, true),
        ("hot, by POST /v1/check", workload.load("check", &keys[..1])?, true),
        ("hot, refused", workload.load("forward-auth", &spent)?, false),
        ("unknown key", workload.load("forward-auth", &["ktg_unknown".into()])?, false),
        ("hot, every windowed type", workload.load("forward-auth", &windows)?, true),
    ];
    let (ceiling, mut all) = (ceiling::start(testbed)?, rows.each_ref().map(|_| Vec::new()));
    for _ in 0..rounds.runs {
        let empty = rows[1].1.run(&ceiling.url, rounds.seconds)?.per_second;
        let empty_spread = rows[0].1.run(&ceiling.url, rounds.seconds)?.per_second;
        for ((name, load, is_admitted), runs) in rows.iter().zip(&mut all) {
            let before = script_statistic(&testbed.redis, "usec")?;
            let ours = workload.measure(load, &workload.server.url, rounds.seconds).await?;
            ensure!(
                (ours.admitted > 0) == *is_admitted,
                "{name}: the answers were not the expected ones"
            );
            let redis = (script_statistic(&testbed.redis, "usec")? - before)
                / (ours.admitted + ours.refused) as f64;
            runs.push([
                ours.per_second,
                if *name == "spread" { empty_spread } else { empty },
                redis,
            ]);
        }
    }

    println!("{:26}{:>10}{:>11}{:>13}{:>10}", "", "checks/s", "ceiling/s", "ratios", "Redis µs");
    let medians = all
        .each_ref()
        .map(|runs| [0, 1, 2].map(|column| median(runs.iter().map(|run| run[column]))));
    for (((name, ..), runs), [ours, empty, redis]) in rows.iter().zip(&all).zip(medians) {
        let ratios = runs.iter().map(|run| run[0] / run[1]);
        let (least, most) = (ratios.clone().fold(f64::MAX, f64::min), ratios.fold(0.0, f64::max));
        println!("{name:26}{ours:>10.0}{empty:>11.0}{least:>8.2}–{most:.2}{redis:>10.1}");
    }
    let [spread, hot, posted, refused, unknown, windowed] = medians;
    targets.at_least("hot, to the ceiling (a second)", hot[0], hot[1], 0.85);
    targets.at_least("spread, to the ceiling", spread[0], spread[1], 0.55);
    targets.at_least("every windowed type, to the ceiling", windowed[0], windowed[1], 0.5);
    targets.at_least("POST /v1/check, to the gateway route", posted[0], hot[0], 0.8);
    targets.at_least("refusals, to admissions", refused[0], hot[0], 0.9);
    targets.at_least("unknown keys, to admissions", unknown[0], hot[0], 0.9);
    let bytes = testbed.redis_bytes(7)?;
    println!(
        "A tenant takes {bytes} bytes in Redis. The enforcer took {:.0} MB at the most.",
        workload.server.megabytes("VmHWM")?
    );
    workload.compare_with_ledger().await
}
