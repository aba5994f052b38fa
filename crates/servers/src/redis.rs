//! A private Redis or Valkey server.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::{
    Durability, Launch, Process, free_port, private_directory,
    setup::{find_program, password, with_retries},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Data,
    Sentinel,
}

impl Role {
    /// What the process prints once it is ready.
    fn ready_message(self) -> &'static str {
        match self {
            Self::Data => "Ready to accept connections",
            Self::Sentinel => "+monitor",
        }
    }
}

pub struct Redis {
    pub process: Process,
    pub port: u16,
    pub password: String,
    launch: Launch,
    role: Role,
}

impl Redis {
    /// Starts Redis, or Valkey where only that is installed, with its data in `directory`.
    pub fn start(directory: &Path, durability: Durability) -> Result<Self> {
        let settings = if durability == Durability::Durable { "appendonly yes" } else { "" };
        Self::start_with(&Self::program()?, directory, || settings.into())
    }

    pub fn program() -> Result<PathBuf> {
        find_program(&["redis-server", "valkey-server"], [])
    }

    pub fn valkey() -> Result<PathBuf> {
        find_program(&["valkey-server"], [])
    }

    /// `settings` gives further lines of configuration. It is called for each attempt to start, so
    /// that it can pick new free ports.
    pub fn start_with(
        program: &Path,
        directory: &Path,
        settings: impl Fn() -> String,
    ) -> Result<Self> {
        Self::start_as(Role::Data, program, directory, settings)
    }

    pub(crate) fn start_as(
        role: Role,
        program: &Path,
        directory: &Path,
        settings: impl Fn() -> String,
    ) -> Result<Self> {
        private_directory(directory)?;
        let password = password(directory)?;
        with_retries(|| {
            let (port, settings) = (free_port(), settings());
            let config = format!(
                "bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ''\n{settings}\n"
            );
            fs::write(directory.join("redis.conf"), config)?;
            let launch = Launch::new(program, &directory.join("log"))
                .args(["redis.conf"])
                .args((role == Role::Sentinel).then_some("--sentinel"));
            let process = launch.spawn_until(role.ready_message()).context("cannot start Redis")?;
            Ok(Self { process, port, password: password.clone(), launch, role })
        })
    }

    /// Starts it again on the same port, after `process` has ended.
    pub fn resume(&mut self) -> Result<()> {
        self.process = with_retries(|| self.launch.spawn_until(self.role.ready_message()))?;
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
