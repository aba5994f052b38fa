//! A temporary directory that is removed even if we are killed.

use std::{
    ops::Deref,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::Result;

pub struct Scratch {
    path: PathBuf,
    /// A shell that removes the directory once its standard input closes.
    keeper: Child,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let path = tempfile::Builder::new().prefix("kontingent-").tempdir()?.keep();
        // The second try is for servers that were still shutting down.
        let keeper = Command::new("sh")
            .args(["-c", r#"read -r _; rm -rf "$0" || { sleep 2; rm -rf "$0"; }"#])
            .arg(&path)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { path, keeper })
    }
}

impl Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.keeper.wait();
    }
}
