//! Usage that is reported after its check: settlements, events, and outcomes through nginx.

use std::{process::Command, time::Duration};

use anyhow::{Result, bail, ensure};

use crate::{
    ceiling,
    gateways::nginx,
    measure::{Targets, medians},
    workload::{Rounds, Workload},
    wrk::CONNECTIONS,
};

const TENANTS: usize = 100;

pub async fn run(rounds: Rounds, targets: &mut Targets) -> Result<()> {
    let workload = Workload::new(TENANTS, 1).await?;
    direct(&workload, rounds, targets).await?;
    through_nginx(&workload, rounds, targets).await?;
    middleware(&workload, targets)?;
    workload.compare_with_ledger().await
}

async fn direct(
    workload: &Workload,
    Rounds { runs, seconds }: Rounds,
    targets: &mut Targets,
) -> Result<()> {
    let (url, tenants) =
        (&workload.server.url, Vec::from_iter((0..TENANTS).map(|n| format!("t{n}"))));
    let loads = [
        workload.load("check", &workload.keys)?,
        workload.load("events", &tenants)?,
        workload.load("pairs", &tenants)?,
        workload.load("pairs", &tenants[..1])?,
    ];
    let [plain, events, of_many, of_one] = medians(runs, async |which| {
        if which < 2 {
            return Ok(workload.measure(&loads[which], url, seconds).await?.per_second);
        }
        let run = loads[which].run(url, seconds)?;
        ensure!(run.refused == 0, "{} requests failed", run.refused);
        // At the end, each connection may have a reservation that is not settled, or an answer that is not read.
        workload.count_between((run.admitted - CONNECTIONS) / 2, run.admitted / 2 + CONNECTIONS);
        Ok(run.per_second / 2.0)
    })
    .await?;
    targets.at_least(
        "reserving and settling for 100 tenants, to checks (a second)",
        of_many,
        plain,
        0.2,
    );
    targets.at_least("the same for one tenant", of_one, plain, 0.2);
    targets.at_least("single events, to checks", events, plain, 0.3);
    Ok(())
}

async fn through_nginx(
    workload: &Workload,
    Rounds { runs, seconds }: Rounds,
    targets: &mut Targets,
) -> Result<()> {
    let (testbed, api) = (&workload.testbed, ceiling::start(&workload.testbed)?);
    let (plain_url, _first) = nginx(testbed, "plain", &api.url, &workload.server.url)?;
    let operations = "operations: {billed: {routes: ['GET /v1/billed/{id}'], bill_on: [2xx]}, job: {routes: ['GET /v1/jobs/{id}'], reserve: 1h}}";
    testbed.apply(operations, &[])?;
    let (url, _second) = nginx(testbed, "outcomes", &api.url, &workload.server.url)?;
    let rows = [("items/42", &plain_url), ("billed/42", &url), ("jobs/42", &url)];
    let [plain, by_status, by_quantity] = medians(runs, async |which| {
        let run = workload.load(rows[which].0, &workload.keys)?.run(rows[which].1, seconds)?;
        ensure!(run.refused * 90 <= run.admitted, "{} requests failed", run.refused);
        workload.count(&run);
        // For the last outcomes, and the raises that follow them.
        tokio::time::sleep(Duration::from_secs(2)).await;
        Ok(run.per_second)
    })
    .await?;
    targets.at_least(
        "through nginx with bill_on and 1% failing, to without",
        by_status,
        plain,
        0.9,
    );
    targets.at_least("through nginx with Kontingent-Quantity, to without", by_quantity, plain, 0.3);
    Ok(())
}

/// Each script makes 4,000 checks.
fn middleware(workload: &Workload, targets: &mut Targets) -> Result<()> {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    for (language, program, script) in
        [("Python", "python", "wait.py"), ("TypeScript", "node", "wait.mjs")]
    {
        let mut command = Command::new(program);
        command
            .arg(format!("{root}/bench/middleware/{script}"))
            .env("PYTHONPATH", format!("{root}/clients/python"));
        command.envs([
            ("KEY", &workload.keys[0]),
            ("KONTINGENT_TOKEN", &workload.testbed.token),
            ("KONTINGENT_URL", &workload.server.url),
        ]);
        let output = command.output()?;
        let numbers: Vec<f64> = String::from_utf8_lossy(&output.stdout)
            .split_whitespace()
            .flat_map(str::parse)
            .collect();
        let [through, bare] = numbers[..] else { bail!("{script} failed: {output:?}") };
        targets.at_most(
            &format!("a request through the {language} middleware, to a bare call (µs)"),
            through,
            bare,
            1.3,
        );
        workload.count_between(4000, 4000);
    }
    Ok(())
}
