//! `with-postgres PROGRAM [ARGUMENT...]` runs a program with an empty database at `$DATABASE_URL`.

use std::{env, process::Command};

use anyhow::{Context, Result, ensure};
use kontingent_servers::{Durability, Postgres, Scratch};

fn main() -> Result<()> {
    let mut words = env::args_os().skip(1);
    let program = words.next().context("usage: with-postgres PROGRAM [ARGUMENT...]")?;
    let scratch = Scratch::new()?;
    let postgres = Postgres::start(&scratch, Durability::Disposable)?;
    let url = postgres.url("postgres");
    let status = Command::new(&program).args(words).env("DATABASE_URL", url).status()?;
    ensure!(status.success(), "{} failed", program.display());
    Ok(())
}
