//! The workload's tenants with warm counters, an enforcer, and a tally of what it has admitted.

use std::{cell::Cell, fmt::Write, fs};

use anyhow::{Result, ensure};
use clap::Args;

use crate::{
    testbed::{Server, Stage, tenants},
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

pub struct Arena {
    pub server: Server,
    /// One of each usual tenant's.
    pub keys: Vec<String>,
    pub stage: Stage,
    /// Admissions that were read, and how many more can have been left on the wire.
    tally: Cell<(u64, u64)>,
}

impl Arena {
    pub async fn new(count: usize, keys_each: usize) -> Result<Self> {
        eprintln!("Setting up {count} tenants");
        let stage =
            Stage::new(&format!("{}{}", include_str!("workload.yaml"), tenants(count)), 64).await?;
        let (mut file, mut keys) = ("name,key,tenant\n".to_owned(), Vec::new());
        for index in 0..count * keys_each {
            let key = format!("ktg_{:032x}", rand::random::<u128>());
            writeln!(file, "k,{key},t{}", index % count)?;
            keys.extend((index < count).then_some(key));
        }
        fs::write(stage.scratch.join("keys.csv"), file)?;
        stage.run(&["keys", "import", "keys.csv"])?;
        sqlx::raw_sql("vacuum analyze").execute(&stage.store.postgres.pool).await?;
        let server = stage.serve("enforcer", &["--grpc-addr=127.0.0.1:0"])?;
        let arena = Self { server, keys, stage, tally: Cell::default() };
        let spread = arena.load("forward-auth", &arena.keys)?;
        arena.count(&spread.run(&arena.server.url, 6 + count as u32 / 2500)?);
        arena.stage.posted(&arena.server).await?;
        Ok(arena)
    }

    pub fn load(&self, route: &str, keys: &[String]) -> Result<Load> {
        Load::new(&self.stage, route, keys)
    }

    pub fn count(&self, run: &Measured) {
        let (seen, unread) = self.tally.get();
        self.tally.set((seen + run.admitted, unread + CONNECTIONS));
    }

    /// A load whose answers must all be alike. What follows it does not share the cores with its posting.
    pub async fn measure(&self, load: &Load, url: &str, seconds: u32) -> Result<Measured> {
        let run = load.run(url, seconds)?;
        ensure!(
            run.admitted == 0 || run.refused == 0,
            "{} checks were admitted, and {} were not",
            run.admitted,
            run.refused
        );
        self.count(&run);
        self.stage.posted(&self.server).await?;
        Ok(run)
    }

    pub async fn compare_with_ledger(&self) -> Result<()> {
        let (seen, unread) = self.tally.get();
        self.stage.compare_with_ledger(&self.server, seen, unread).await
    }
}
