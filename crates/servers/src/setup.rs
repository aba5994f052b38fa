//! What starting any server takes: its program, a directory, a port and a password.

use std::{
    env, fs,
    net::{Ipv4Addr, TcpListener},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use rand::distr::{Alphanumeric, SampleString};

/// Whether a store's data must survive a crash.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Durable,
    Disposable,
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

/// Retries for about five seconds: another process may take a free port first, and the last server
/// on a data directory may still be shutting down.
pub(crate) fn with_retries<T>(mut start: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 0..20 {
        if let Ok(started) = start() {
            return Ok(started);
        }
        thread::sleep(Duration::from_millis(250));
    }
    start()
}

/// Looks for any of `names` on the `PATH`, and then in the directories `elsewhere`.
pub(crate) fn find_program(
    names: &[&str],
    elsewhere: impl IntoIterator<Item = PathBuf>,
) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let directories = env::split_paths(&path).chain(elsewhere);
    let mut candidates = directories.flat_map(|dir| names.iter().map(move |name| dir.join(name)));
    candidates.find(|program| program.is_file()).with_context(|| {
        format!("`{}` is not installed; `./run` in Kontingent's source installs it", names[0])
    })
}

/// The password kept in `directory`, which is made on first use. Each store needs one, because
/// other users of the machine can reach loopback ports.
pub(crate) fn password(directory: &Path) -> Result<String> {
    let file = directory.join("password");
    if !file.exists() {
        fs::write(&file, Alphanumeric.sample_string(&mut rand::rng(), 24))?;
    }
    Ok(fs::read_to_string(file)?)
}

/// Creates a directory that only its owner can enter.
pub fn private_directory(path: &Path) -> Result<()> {
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create {}", path.display()))
}
