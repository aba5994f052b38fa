//! Starts programs that cannot outlive us. Each runs under a small shell script, the keeper
//! (`keeper.sh`), which stops it when our end of a pipe closes. That happens even if we are killed.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// How to start a program.
#[derive(Clone)]
pub struct Launch {
    /// The program and its arguments.
    command_line: Vec<OsString>,
    environment: Vec<(String, String)>,
    log: PathBuf,
    stop_signal: &'static str,
}

impl Launch {
    /// The program runs in the directory of `log`, which gets all that it prints.
    pub fn new(program: impl AsRef<OsStr>, log: &Path) -> Self {
        let command_line = vec![program.as_ref().into()];
        Self { command_line, environment: Vec::new(), log: log.into(), stop_signal: "TERM" }
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command_line.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    pub fn envs(mut self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        self.environment.extend(variables);
        self
    }

    pub(crate) fn stop_with(self, stop_signal: &'static str) -> Self {
        Self { stop_signal, ..self }
    }

    pub fn spawn(&self) -> Result<Process> {
        // The keeper has its own process group, so that a signal to ours, such as Ctrl-C, spares
        // it.
        let mut keeper = Command::new("sh")
            .args(["-c", include_str!("keeper.sh"), "keeper", self.stop_signal])
            .args(&self.command_line)
            .envs(self.environment.iter().cloned())
            .current_dir(self.log.parent().context("a log needs a directory")?)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&self.log)?)
            .spawn()?;
        let mut line = String::new();
        BufReader::new(keeper.stdout.take().context("no pipe")?).read_line(&mut line)?;
        let pid = line.trim().parse().ok().and_then(Pid::from_raw).context("the keeper failed")?;
        Ok(Process { keeper, pid, log: self.log.clone() })
    }

    /// Starts the program, and waits until it has printed `ready_message`.
    pub fn spawn_until(&self, ready_message: &str) -> Result<Process> {
        let mut process = self.spawn()?;
        process.wait_until(|process| process.log().contains(ready_message))?;
        Ok(process)
    }
}

/// A running program, stopped when this is dropped or when our own process dies.
pub struct Process {
    keeper: Child,
    pid: Pid,
    log: PathBuf,
}

impl Process {
    pub fn id(&self) -> i32 {
        self.pid.as_raw_nonzero().get()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(self.pid, signal)?)
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.keeper.try_wait(), Ok(None))
    }

    pub fn wait_until(&mut self, ready: impl Fn(&Self) -> bool) -> Result<()> {
        let started = Instant::now();
        while !ready(self) {
            if !self.is_running() || started.elapsed() > START_TIMEOUT {
                bail!("it did not start; {} says:\n{}", self.log.display(), self.log());
            }
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    /// Waits for the program to end by itself.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        // `Child::wait` would close the pipe, and the keeper would then stop the program.
        let _open = self.keeper.stdin.take();
        Ok(self.keeper.wait()?)
    }

    pub fn stop(&mut self) -> Result<ExitStatus> {
        drop(self.keeper.stdin.take());
        Ok(self.keeper.wait()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}
