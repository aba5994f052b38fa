//! How other commands find the stores of a running `kontingent dev`. Each `dev` writes their URLs
//! to a file, which it keeps locked for as long as it runs.

use std::{
    env,
    fs::{self, File, TryLockError},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use kontingent_domain::Time;
use kontingent_servers::private_directory;
use kontingent_store::Clock;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Stores {
    pub database_url: String,
    pub redis_url: String,
    pub secret: String,
    /// The time on its test clock, if it has one.
    pub test_clock: Option<Time>,
}

pub fn data_home() -> Result<PathBuf> {
    let data = env::var_os("XDG_DATA_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let data = data.or_else(|| Some(env::home_dir()?.join(".local/share")));
    Ok(data.context("there is no home directory; give --data")?.join("kontingent"))
}

/// Registers this process. The clock owns the locked file, so the entry lasts as long as the clock.
pub fn register(stores: Stores, clock: &Clock) -> Result<()> {
    let stores = Stores { test_clock: clock.is_test().then(|| clock.now()), ..stores };
    let directory = data_home()?.join("running");
    private_directory(&directory)?;
    for ended in entries().filter(|path| !is_locked(path)) {
        let _ = fs::remove_file(ended);
    }
    let file = write_private(&directory.join(format!("{}.json", std::process::id())), &stores)?;
    file.lock()?;
    clock.on_set(move |now| {
        let moved = serde_json::json!(Stores { test_clock: Some(now), ..stores.clone() });
        // One write, so that no reader sees half of it. The spaces cover the end of a longer, older
        // text.
        if let Err(error) = file.write_all_at(format!("{moved:#}{:16}", "").as_bytes(), 0) {
            tracing::warn!(%error, "other commands will not follow the test clock");
        }
    });
    Ok(())
}

/// If several run, the one that was started, or had its test clock moved, most recently.
pub fn find_running() -> Option<Stores> {
    let latest = entries()
        .filter(|path| is_locked(path))
        .max_by_key(|path| path.metadata().and_then(|file| file.modified()).ok())?;
    serde_json::from_slice(&fs::read(latest).ok()?).ok()
}

pub fn write_private(path: &Path, value: &impl Serialize) -> Result<File> {
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    serde_json::to_writer_pretty(&file, value)?;
    Ok(file)
}

fn entries() -> impl Iterator<Item = PathBuf> {
    let directory = data_home().ok().and_then(|home| fs::read_dir(home.join("running")).ok());
    directory.into_iter().flatten().filter_map(|entry| Some(entry.ok()?.path()))
}

fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
