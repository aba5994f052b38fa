use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::{
    Keep, Launch, Process, find_program, free_port, password, persistently, private_directory,
};

const READY: &str = "Ready to accept connections";

pub struct Redis {
    pub process: Process,
    pub port: u16,
    pub password: String,
    launch: Launch,
    ready: &'static str,
}

impl Redis {
    /// Starts Redis, or Valkey where only that is installed, with its data in `directory`.
    pub fn start(directory: &Path, keep: Keep) -> Result<Self> {
        let settings = if keep == Keep::Durably { "appendonly yes" } else { "" };
        Self::start_with(&Self::program()?, directory, || settings.into())
    }

    pub fn program() -> Result<PathBuf> {
        find_program(&["redis-server", "valkey-server"], [])
    }

    pub fn valkey() -> Result<PathBuf> {
        find_program(&["valkey-server"], [])
    }

    /// With further lines of configuration, which may name free ports.
    pub fn start_with(
        program: &Path,
        directory: &Path,
        settings: impl Fn() -> String,
    ) -> Result<Self> {
        private_directory(directory)?;
        let password = password(directory)?;
        persistently(|| {
            let (port, settings) = (free_port(), settings());
            let is_sentinel = settings.contains("sentinel monitor");
            let config = format!(
                "bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ''\n{settings}\n"
            );
            fs::write(directory.join("redis.conf"), config)?;
            let launch = Launch::new(program, &directory.join("log"))
                .args(["redis.conf"])
                .args(is_sentinel.then_some("--sentinel"));
            let ready = if is_sentinel { "+monitor" } else { READY };
            let process = launch.spawn_until(ready).context("cannot start Redis")?;
            Ok(Self { process, port, password: password.clone(), launch, ready })
        })
    }

    /// Starts it again on the same port, after `process` has ended.
    pub fn resume(&mut self) -> Result<()> {
        self.process = persistently(|| self.launch.spawn_until(self.ready))?;
        Ok(())
    }

    pub fn url(&self) -> String {
        format!("redis://:{}@127.0.0.1:{}", self.password, self.port)
    }

    /// Runs `redis-cli` against it, and returns what that prints.
    pub fn cli(&self, words: &str) -> Result<String> {
        let output = Command::new(find_program(&["redis-cli", "valkey-cli"], [])?)
            .env("REDISCLI_AUTH", &self.password)
            .args(["-e", "-p", &self.port.to_string()])
            .args(words.split_whitespace().map(|word| word.trim_matches('"')))
            .output()?;
        let text =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned();
        ensure!(output.status.success(), "redis-cli {words}: {text}");
        Ok(text)
    }
}
