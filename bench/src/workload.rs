//! The standard set-up for measuring speed: the tenants of `workload.yaml` with their counters loaded,
//! an enforcer, and a tally of what it has admitted.

use std::{cell::Cell, fmt::Write, fs};

use anyhow::{Result, ensure};
use clap::Args;
use kontingent_servers::Cluster;

use crate::{
    measure::medians,
    testbed::{Server, Testbed, tenants},
    wrk::{CONNECTIONS, Load, Measured},
};

#[derive(Args, Clone, Copy)]
pub struct Rounds {
    /// How often each load runs, interleaved; the medians count
    #[arg(long, global = true, default_value = "5", value_parser = clap::value_parser!(u32).range(1..=100))]
    pub runs: u32,
    /// How long each of them takes
    #[arg(long, global = true, default_value = "3", value_parser = clap::value_parser!(u32).range(1..=600))]
    pub seconds: u32,
}

pub struct Workload {
    pub server: Server,
    /// One key for each tenant on the plan `usual`.
    pub keys: Vec<String>,
    pub testbed: Testbed,
    /// The admissions that the load generator saw, and how many more answers it may have left
    /// unread.
    tally: Cell<(u64, u64)>,
}

impl Workload {
    pub async fn new(count: usize, keys_each: usize) -> Result<Self> {
        Self::with(include_str!("workload.yaml"), count, keys_each, async |_| Ok(())).await
    }

    /// `catalog_file` ends with its tenants. `prepare` runs before the enforcer starts.
    pub async fn with(
        catalog_file: &str,
        count: usize,
        keys_each: usize,
        prepare: impl AsyncFnOnce(&mut Testbed) -> Result<()>,
    ) -> Result<Self> {
        let mut testbed = Testbed::new(&format!("{catalog_file}{}", tenants(count)), 64).await?;
        let keys = import_keys(&testbed, count, keys_each)?;
        prepare(&mut testbed).await?;
        Self::serve(testbed, keys).await
    }

    pub async fn on_cluster(count: usize, partitions: u16) -> Result<Self> {
        let catalog_file = format!("{}{}", include_str!("workload.yaml"), tenants(count));
        let mut testbed = Testbed::new(&catalog_file, partitions).await?;
        testbed.cluster = Some(Cluster::start(&testbed.scratch.join("cluster"))?);
        let keys = import_keys(&testbed, count, 1)?;
        Self::serve(testbed, keys).await
    }

    /// Starts the enforcer, and loads the counters.
    async fn serve(testbed: Testbed, keys: Vec<String>) -> Result<Self> {
        sqlx::raw_sql("vacuum analyze").execute(&testbed.store.postgres.pool).await?;
        let server = testbed.serve("enforcer", &["--grpc-addr=127.0.0.1:0"])?;
        let workload = Self { server, keys, testbed, tally: Cell::default() };
        let spread = workload.load("forward-auth", &workload.keys)?;
        workload.count(&spread.run(&workload.server.url, 6 + workload.keys.len() as u32 / 2500)?);
        workload.testbed.posted(&workload.server).await?;
        Ok(workload)
    }

    pub fn load(&self, route: &str, keys: &[String]) -> Result<Load> {
        Load::new(&self.testbed, route, keys)
    }

    pub fn count(&self, run: &Measured) {
        self.count_between(run.admitted, run.admitted + CONNECTIONS);
    }

    pub fn count_between(&self, least: u64, most: u64) {
        let (seen, unread) = self.tally.get();
        self.tally.set((seen + least, unread + most - least));
    }

    /// Runs a load that must be admitted or refused as a whole. Then waits until its usage is
    /// posted, so that posting does not slow the next measurement.
    pub async fn measure(&self, load: &Load, url: &str, seconds: u32) -> Result<Measured> {
        let run = load.run(url, seconds)?;
        ensure!(
            run.admitted == 0 || run.refused == 0,
            "{} checks were admitted, and {} were not",
            run.admitted,
            run.refused
        );
        self.count(&run);
        self.testbed.posted(&self.server).await?;
        Ok(run)
    }

    pub async fn compare_with_ledger(&self) -> Result<()> {
        let (seen, unread) = self.tally.get();
        self.testbed.compare_with_ledger(&self.server, seen, unread).await
    }
}

/// Returns one key of each of the first `count` tenants.
fn import_keys(testbed: &Testbed, count: usize, keys_each: usize) -> Result<Vec<String>> {
    eprintln!("Setting up {count} tenants");
    let (mut file, mut keys) = ("name,key,tenant\n".to_owned(), Vec::new());
    for index in 0..count * keys_each {
        let key = format!("ktg_{:032x}", rand::random::<u128>());
        writeln!(file, "k,{key},t{}", index % count)?;
        keys.extend((index < count).then_some(key));
    }
    fs::write(testbed.scratch.join("keys.csv"), file)?;
    testbed.run(&["keys", "import", "keys.csv"])?;
    Ok(keys)
}

/// Checks a second, for each workload with its keys.
pub async fn compare(
    both: [(&Workload, &[String]); 2],
    Rounds { runs, seconds }: Rounds,
) -> Result<[f64; 2]> {
    medians(runs, async |which| {
        let (workload, keys) = both[which];
        workload.testbed.caught_up(&workload.server).await?;
        let run = workload
            .measure(&workload.load("forward-auth", keys)?, &workload.server.url, seconds)
            .await?;
        ensure!(run.admitted > 0, "the checks were refused");
        Ok(run.per_second)
    })
    .await
}
