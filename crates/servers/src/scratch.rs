use std::{
    ops::Deref,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::Result;

/// A temporary directory that goes away even if we are killed.
pub struct Scratch {
    path: PathBuf,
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
