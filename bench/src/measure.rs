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

/// The median milliseconds of `N` jobs that take turns.
pub async fn interleave<const N: usize>(
    rounds: usize,
    job: impl AsyncFn(usize) -> Result<()>,
) -> Result<[f64; N]> {
    let mut times = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        for (which, times) in times.iter_mut().enumerate() {
            let began = Instant::now();
            job(which).await?;
            times.push(milliseconds(began));
        }
    }
    Ok(times.map(median))
}

#[derive(Default)]
pub struct Verdicts {
    missed: usize,
}

impl Verdicts {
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
