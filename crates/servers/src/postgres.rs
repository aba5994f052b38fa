//! A private Postgres server.

use std::{
    cmp::Reverse,
    fs,
    os::unix::fs::chown,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::{
    Durability, Launch, Process, free_port, private_directory,
    setup::{find_program, password, with_retries},
};

/// Postgres refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;
const READY: &str = "database system is ready to accept connections";

pub struct Postgres {
    pub process: Process,
    pub port: u16,
    launch: Launch,
    password: String,
}

impl Postgres {
    /// Starts the server whose data is in `directory`, creating it if need be.
    pub fn start(directory: &Path, durability: Durability) -> Result<Self> {
        private_directory(directory)?;
        let password = password(directory)?;
        if !directory.join("data").exists() {
            initialise(directory, durability).context("cannot create a Postgres cluster")?;
        }
        let settings =
            ["listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=300"];
        let (fsync, stop) = if durability == Durability::Durable {
            ("fsync=on", "INT")
        } else {
            ("fsync=off", "QUIT")
        };
        let launch = launch("postgres", directory)?
            .args(["-D", &path_for_postgres(directory, "data")])
            .args(settings.into_iter().chain([fsync]).flat_map(|setting| ["-c", setting]))
            .stop_with(stop);
        with_retries(|| {
            let port = free_port();
            let launch = launch.clone().args(["-p", &port.to_string()]);
            let process = launch.spawn_until(READY).context("cannot start Postgres")?;
            Ok(Self { process, port, launch, password: password.clone() })
        })
    }

    /// Starts it again on the same port, after `process` has ended.
    pub fn resume(&mut self) -> Result<()> {
        self.process = with_retries(|| self.launch.spawn_until(READY))?;
        Ok(())
    }

    /// The database `postgres` exists from the start.
    pub fn url(&self, database: &str) -> String {
        format!("postgres://kontingent:{}@127.0.0.1:{}/{database}", self.password, self.port)
    }
}

/// Builds the cluster under another name, so that an interrupted start leaves no partial one.
fn initialise(directory: &Path, durability: Durability) -> Result<()> {
    let unfinished = directory.join("unfinished");
    let _ = fs::remove_dir_all(&unfinished);
    if is_root() {
        chown(directory, Some(NOBODY), Some(NOBODY))?;
        chown(directory.join("password"), Some(NOBODY), Some(NOBODY))?;
    }
    let mut initdb = launch("initdb", directory)?
        .args(["--username=kontingent", "--auth=password", "--encoding=UTF8", "--no-locale"])
        .args([
            "--pwfile",
            &path_for_postgres(directory, "password"),
            "-D",
            &path_for_postgres(directory, "unfinished"),
        ])
        .args((durability == Durability::Disposable).then_some("--no-sync"))
        .spawn()?;
    ensure!(initdb.wait()?.success(), "{}", initdb.log());
    Ok(fs::rename(unfinished, directory.join("data"))?)
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The path by which Postgres reaches `name` in `directory`. `nobody` may not pass through a parent
/// such as /root, so it goes through the descriptor that `keeper.sh` opens on the directory.
fn path_for_postgres(directory: &Path, name: &str) -> String {
    let directory = if is_root() { Path::new("/proc/self/fd/3") } else { directory };
    directory.join(name).display().to_string()
}

fn launch(name: &str, directory: &Path) -> Result<Launch> {
    let versions = newest_first(Path::new("/usr/lib/postgresql"));
    let (program, log) = (find_program(&[name], versions)?, directory.join("log"));
    if !is_root() {
        return Ok(Launch::new(program, &log));
    }
    let user = [format!("--reuid={NOBODY}"), format!("--regid={NOBODY}"), "--clear-groups".into()];
    Ok(Launch::new("setpriv", &log).args(user).args([program]))
}

/// Debian keeps each version's programs apart, as in `9.6/bin` and `17/bin`.
fn newest_first(installed: &Path) -> Vec<PathBuf> {
    let mut versions: Vec<_> = fs::read_dir(installed).into_iter().flatten().flatten().collect();
    versions.sort_by_key(|version| {
        Reverse(
            version
                .file_name()
                .to_str()
                .and_then(|name| name.split('.').next()?.parse::<u32>().ok()),
        )
    });
    versions.iter().map(|version| version.path().join("bin")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_go_by_their_numbers() {
        let installed = tempfile::tempdir().unwrap();
        let programs = ["17/bin", "15/bin", "9.6/bin"].map(|path| installed.path().join(path));
        programs.iter().for_each(|path| fs::create_dir_all(path).unwrap());
        assert_eq!(newest_first(installed.path()), programs);
    }
}
