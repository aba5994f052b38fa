//! Checks a second, as ratios to an empty handler under the same load in the same run.

use anyhow::{Result, ensure};
use clap::Args;
use kontingent_servers::Launch;
use tokio::net::TcpListener;

use crate::{
    stage::{Server, Stage, tenants},
    wrk::{CONNECTIONS, Load},
};

const TENANTS: usize = 10_000;

#[derive(Args)]
pub struct Speed {
    /// How often each load runs, interleaved; the medians count
    #[arg(long, default_value = "5", value_parser = clap::value_parser!(u32).range(1..=100))]
    runs: u32,
    #[arg(long, default_value = "3", value_parser = clap::value_parser!(u32).range(1..=600))]
    seconds: u32,
}

struct Row {
    name: &'static str,
    load: Load,
    is_refused: bool,
    /// Checks a second, the ceiling's, and Redis's microseconds for each, by run.
    runs: Vec<[f64; 3]>,
}

/// The workload's catalog, and a key for each of its usual tenants.
pub async fn stage() -> Result<(Stage, Vec<String>)> {
    let tenants = tenants(TENANTS);
    let stage = Stage::new(&format!("{}{tenants}", include_str!("workload.yaml")), 64).await?;
    let mut keys = Vec::new();
    for index in 0..TENANTS {
        keys.push(stage.key(&format!("t{index}")).await?);
    }
    Ok((stage, keys))
}

impl Speed {
    pub async fn run(self) -> Result<()> {
        let (stage, keys) = stage().await?;
        let row = |name, route, keys: &[String], is_refused| {
            anyhow::Ok(Row {
                name,
                load: Load::new(&stage, name, route, keys)?,
                is_refused,
                runs: Vec::new(),
            })
        };
        let mut rows = [
            row("spread", "forward-auth", &keys, false)?,
            row("hot", "forward-auth", &keys[..1], false)?,
            row("hot, every windowed type", "forward-auth", &[stage.key("windows").await?], false)?,
            row("hot, by POST check", "check", &keys[..1], false)?,
            row("hot, refused", "forward-auth", &[stage.key("spent").await?], true)?,
            row("unknown key", "forward-auth", &["ktg_unknown".into()], true)?,
        ];
        let server = stage.serve("enforcer", &[])?;
        let ceiling = Server::start(
            &Launch::new(std::env::current_exe()?, &stage.scratch.join("ceiling.log"))
                .args(["ceiling"]),
        )?;

        eprintln!("Warming the counters of {TENANTS} tenants");
        let (mut seen, mut loads) = (rows[0].load.run(&server.url, 8)?.admitted, 1);
        for run in 1..=self.runs {
            eprintln!("Run {run} of {}", self.runs);
            for row in &mut rows {
                // The ceiling must not share the cores with our posting.
                stage.posted(&server).await?;
                let empty = row.load.run(&ceiling.url, self.seconds)?;
                stage.redis.cli("CONFIG RESETSTAT")?;
                let ours = row.load.run(&server.url, self.seconds)?;
                let unexpected = if row.is_refused { ours.admitted } else { ours.refused };
                ensure!(
                    unexpected == 0,
                    "{}: {unexpected} answers were not the expected one",
                    row.name
                );
                row.runs.push([
                    ours.per_second,
                    empty.per_second,
                    script_microseconds(&stage)? / (ours.admitted + ours.refused) as f64,
                ]);
                (seen, loads) = (seen + ours.admitted, loads + u64::from(!row.is_refused));
            }
        }

        println!(
            "{:26}{:>10}{:>11}{:>7}{:>13}{:>10}",
            "", "checks/s", "ceiling/s", "ratio", "least–most", "Redis µs"
        );
        for Row { name, runs, .. } in &rows {
            let sorted = |of: fn(&[f64; 3]) -> f64| {
                let mut values: Vec<_> = runs.iter().map(of).collect();
                values.sort_by(f64::total_cmp);
                (values[0], values[values.len() / 2], values[values.len() - 1])
            };
            let (ours, empty, redis) =
                (sorted(|run| run[0]).1, sorted(|run| run[1]).1, sorted(|run| run[2]).1);
            let (least, ratio, most) = sorted(|run| run[0] / run[1]);
            println!(
                "{name:26}{ours:>10.0}{empty:>11.0}{ratio:>7.2}{least:>8.2}–{most:.2}{redis:>10.1}"
            );
        }
        println!(
            "The enforcer's memory with {TENANTS} tenants: {:.0} MB at the most.",
            server.megabytes("VmHWM")?
        );
        stage.compare_with_ledger(&server, seen, loads * CONNECTIONS).await
    }
}

fn script_microseconds(stage: &Stage) -> Result<f64> {
    let statistics = stage.redis.cli("INFO commandstats")?;
    let line =
        statistics.lines().find(|line| line.starts_with("cmdstat_evalsha:")).unwrap_or_default();
    Ok(line
        .split(',')
        .find_map(|field| field.strip_prefix("usec=")?.parse().ok())
        .unwrap_or_default())
}

/// On tokio's default runtime.
pub async fn ceiling() -> Result<()> {
    use axum::routing::{get, post};
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("serving http://{}", listener.local_addr()?);
    let router = axum::Router::new()
        .route("/v1/forward-auth", get(async || ()))
        .route("/v1/check", post(async |_: axum::body::Bytes| ()));
    Ok(axum::serve(listener, router).await?)
}
