//! Medians, and ratios beside their targets.

use std::time::Instant;

use anyhow::{Result, ensure};

pub fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.0
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// The median results of `N` jobs that take turns.
pub async fn medians<const N: usize>(
    rounds: u32,
    job: impl AsyncFn(usize) -> Result<f64>,
) -> Result<[f64; N]> {
    let mut results = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        for (which, results) in results.iter_mut().enumerate() {
            results.push(job(which).await?);
        }
    }
    Ok(results.map(median))
}

/// The median times of `N` jobs that take turns.
pub async fn median_milliseconds<const N: usize>(
    rounds: u32,
    job: impl AsyncFn(usize) -> Result<()>,
) -> Result<[f64; N]> {
    medians(rounds, async |which| {
        let began = Instant::now();
        job(which).await.map(|()| milliseconds(began))
    })
    .await
}

/// The cores' time so far, and how much of it a virtual machine's host has given to others.
pub struct CpuTime {
    all: f64,
    stolen: f64,
}

impl CpuTime {
    pub fn now() -> Result<Self> {
        let stat = std::fs::read_to_string("/proc/stat")?;
        let ticks = stat.split_whitespace().skip(1).take(8).map(str::parse);
        let ticks: Vec<f64> = ticks.collect::<Result<_, _>>()?;
        Ok(Self { all: ticks.iter().sum(), stolen: ticks[7] })
    }

    pub fn percent_stolen_since(&self) -> Result<f64> {
        let now = Self::now()?;
        Ok(100.0 * (now.stolen - self.stolen) / (now.all - self.all))
    }
}

#[derive(Default)]
pub struct Targets {
    missed: usize,
}

impl Targets {
    pub fn at_most(&mut self, what: &str, ours: f64, base: f64, most: f64) {
        self.print(what, ours, base, &format!("≤ {most}"), ours / base <= most);
    }

    pub fn at_least(&mut self, what: &str, ours: f64, base: f64, least: f64) {
        self.print(what, ours, base, &format!("≥ {least}"), ours / base >= least);
    }

    fn print(&mut self, what: &str, ours: f64, base: f64, target: &str, is_met: bool) {
        let verdict = if is_met { "" } else { "  MISSED" };
        println!(
            "{what:64}{ours:>10.1} ÷ {base:<10.1}= {:<6.2} target {target}{verdict}",
            ours / base
        );
        self.missed += usize::from(!is_met);
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.missed == 0, "targets missed: {}", self.missed);
        Ok(())
    }
}
