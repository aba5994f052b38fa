//! Private Postgres, Redis and gateway processes on free loopback ports, for `dev`, tests and
//! benchmarks. None outlives the process that started it.

mod gateways;
mod postgres;
mod process;
mod proxy;
mod redis;
mod redis_groups;
mod scratch;

use std::{
    env, fs,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
pub use gateways::Gateway;
pub use postgres::Postgres;
pub use process::{Launch, Process};
pub use proxy::{Hold, Proxy, Trap};
use rand::distr::{Alphanumeric, SampleString};
pub use redis::Redis;
pub use redis_groups::{Cluster, Sentinels};
pub use scratch::Scratch;

/// Whether a store's data must survive a crash.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Durably,
    Not,
}

/// A port below the range that outgoing connections use, so that it is still free after a restart.
pub fn free_port() -> u16 {
    loop {
        let port = rand::random_range(10_000..32_000);
        if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            return port;
        }
    }
}

/// Tries again for a few seconds: somebody may take a free port first, and the last owner of a
/// data directory may still be shutting down.
fn persistently<T>(mut start: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 0..20 {
        if let Ok(started) = start() {
            return Ok(started);
        }
        thread::sleep(Duration::from_millis(250));
    }
    start()
}

/// Looks on the `PATH`, and then in the places where packages hide their programs.
fn find_program(names: &[&str], elsewhere: impl IntoIterator<Item = PathBuf>) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let directories = env::split_paths(&path).chain(elsewhere);
    let mut candidates = directories.flat_map(|dir| names.iter().map(move |name| dir.join(name)));
    candidates.find(|program| program.is_file()).with_context(|| {
        format!("`{}` is not installed; `./run` in Kontingent's source installs it", names[0])
    })
}

/// Other users of this machine can reach loopback ports, so each store has a password.
fn password(directory: &Path) -> Result<String> {
    let file = directory.join("password");
    if !file.exists() {
        fs::write(&file, Alphanumeric.sample_string(&mut rand::rng(), 24))?;
    }
    Ok(fs::read_to_string(file)?)
}

pub fn private_directory(path: &Path) -> Result<()> {
    use std::os::unix::fs::DirBuilderExt;
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create {}", path.display()))
}
