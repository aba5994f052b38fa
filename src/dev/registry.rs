//! How other commands find a running `dev`: by a file that it keeps locked.

use std::{
    env,
    fs::{self, File, TryLockError},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use kontingent_servers::private_directory;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Stores {
    pub database_url: String,
    pub redis_url: String,
    pub secret: String,
}

pub fn home() -> Result<PathBuf> {
    let data = env::var_os("XDG_DATA_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let data = data.or_else(|| Some(env::home_dir()?.join(".local/share")));
    Ok(data.context("there is no home directory; give --data")?.join("kontingent"))
}

/// The entry counts for as long as the file stays open.
pub fn enter(stores: &Stores) -> Result<File> {
    let directory = home()?.join("running");
    private_directory(&directory)?;
    for ended in entries().filter(|path| !is_held(path)) {
        let _ = fs::remove_file(ended);
    }
    let file = write_private(&directory.join(format!("{}.json", std::process::id())), stores)?;
    file.lock()?;
    Ok(file)
}

/// Of several, the one that was started last.
pub fn running() -> Option<Stores> {
    let latest = entries()
        .filter(|path| is_held(path))
        .max_by_key(|path| path.metadata().and_then(|file| file.modified()).ok())?;
    serde_json::from_slice(&fs::read(latest).ok()?).ok()
}

pub fn write_private(path: &Path, value: &impl Serialize) -> Result<File> {
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    serde_json::to_writer_pretty(&file, value)?;
    Ok(file)
}

fn entries() -> impl Iterator<Item = PathBuf> {
    let directory = home().ok().and_then(|home| fs::read_dir(home.join("running")).ok());
    directory.into_iter().flatten().filter_map(|entry| Some(entry.ok()?.path()))
}

fn is_held(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
