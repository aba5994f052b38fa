//! Runs the load generator `wrk`, and reads its results.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, bail, ensure};

use crate::testbed::Testbed;

pub const CONNECTIONS: u64 = 64;

/// Requests to one route, each with a key drawn from a list. A user may follow the key after a
/// space, or `*` for a new user each time. So may a path.
pub struct Load {
    script: PathBuf,
    arguments: [String; 3],
    connections: u64,
}

#[derive(Default)]
pub struct Measured {
    pub per_second: f64,
    pub admitted: u64,
    pub refused: u64,
    pub median_us: f64,
    pub p99_us: f64,
}

impl Load {
    pub fn new(testbed: &Testbed, route: &str, keys: &[String]) -> Result<Self> {
        let (script, file) = (
            testbed.scratch.join(format!("{}.lua", route.replace('/', "-"))),
            testbed.scratch.join(format!("{}.keys", rand::random::<u64>())),
        );
        let requests = if matches!(route, "pairs" | "events") {
            include_str!("reports.lua")
        } else {
            include_str!("load.lua")
        };
        fs::write(&script, [requests, include_str!("result.lua")].concat())?;
        fs::write(&file, keys.join("\n"))?;
        Ok(Self {
            script,
            arguments: [route.into(), testbed.token.clone(), file.display().to_string()],
            connections: CONNECTIONS,
        })
    }

    pub fn on_connections(self, connections: u64) -> Self {
        Self { connections, ..self }
    }

    /// Each connection waits this long after each answer.
    pub fn pausing(self, milliseconds: u128) -> Result<Self> {
        let (script, source) =
            (self.script.with_extension("pausing.lua"), fs::read_to_string(&self.script)?);
        fs::write(&script, format!("{source}function delay() return {milliseconds} end"))?;
        Ok(Self { script, ..self })
    }

    pub fn run(&self, url: &str, seconds: u32) -> Result<Measured> {
        let mut wrk = Command::new("wrk");
        wrk.args(["-t1", &format!("-c{}", self.connections), &format!("-d{seconds}s"), "-s"])
            .arg(&self.script);
        let output =
            wrk.args([url, "--"]).args(&self.arguments).output().context("cannot run wrk")?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let result =
            printed.lines().find_map(|line| line.strip_prefix("result")).unwrap_or_default();
        let numbers: Vec<u64> = result.split_whitespace().flat_map(str::parse).collect();
        let [microseconds, answers, refused, broken, median, p99] = numbers[..] else {
            bail!("wrk failed: {output:?}")
        };
        ensure!(broken == 0, "{broken} requests got no answer");
        Ok(Measured {
            per_second: answers as f64 * 1e6 / microseconds as f64,
            admitted: answers - refused,
            median_us: median as f64,
            p99_us: p99 as f64,
            refused,
        })
    }
}
