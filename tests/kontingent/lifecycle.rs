//! Starting and stopping: `serve`, and `dev` with its private stores.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command},
};

use kontingent_servers::{Hold, Scratch};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::json;

use crate::world::*;

#[tokio::test]
async fn sigterm_answers_what_is_in_flight_and_posts_before_it_exits() {
    let world = World::new(&daily(100)).await;
    let (proxy, through_proxy) = world.redis_proxy();
    let mut server = world.enforcer(&[&through_proxy]);
    server.spend(3).await;
    let in_flight = proxy.trap("bait", Hold::Reply);
    let (code, ()) = tokio::join!(server.code(json!({"user": "bait"})), async {
        eventually("the check was in flight", async || in_flight.has_sprung()).await;
        server.process.signal(Signal::TERM).unwrap();
        eventually("it stopped listening", async || {
            std::net::TcpStream::connect(&server.url["http://".len()..]).is_err()
        })
        .await;
        drop(in_flight);
    });
    assert!(server.process.wait().unwrap().success());
    assert_eq!((&*code, world.units().await, world.redis_keys("*segment*")), ("ok", 4, vec![]));
}

/// `kontingent dev` as somebody whose home is `home`.
struct User {
    home: PathBuf,
    program: PathBuf,
    uid: Option<u32>,
}

struct Dev {
    process: Child,
    curl: String,
}

impl User {
    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(args)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", &self.home)
            .current_dir("/");
        self.uid.iter().for_each(|uid| _ = command.uid(*uid).gid(*uid));
        command
    }

    async fn dev(&self) -> Dev {
        let printed = self.home.join("printed");
        let mut command = self.command(&[
            "dev",
            "--enforcer-addr=127.0.0.1:0",
            "--control-addr=127.0.0.1:0",
            "--deadline=20s",
            "--log-level=warn",
            "--test-clock",
            START,
        ]);
        let process = command.stdout(fs::File::create(&printed).unwrap()).spawn().unwrap();
        let mut dev = Dev { process, curl: String::new() };
        let curl = || {
            fs::read_to_string(&printed)
                .unwrap()
                .lines()
                .find(|line| line.starts_with("curl "))
                .map(String::from)
        };
        eventually("dev printed its curl line", async || curl().is_some()).await;
        dev.curl = curl().unwrap();
        dev
    }
}

impl Dev {
    fn status(&self) -> String {
        let output =
            Command::new("sh").args(["-c", &self.curl]).env("no_proxy", "*").output().unwrap();
        String::from_utf8(output.stdout).unwrap().split(' ').nth(1).unwrap().into()
    }

    fn end(mut self, signal: Signal) -> bool {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
        self.process.wait().unwrap().success()
    }
}

impl Drop for Dev {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

fn processes_within(directory: &Path) -> usize {
    let is_within = |process: &fs::DirEntry| {
        fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(directory))
    };
    fs::read_dir("/proc").unwrap().flatten().filter(is_within).count()
}

async fn dev_reaches_a_429_keeps_its_data_and_leaves_no_process(user: &User) {
    let dev = user.dev().await;
    assert_eq!([(); 3].map(|()| dev.status()), ["200"; 3]);
    assert!(
        String::from_utf8(user.command(&["dev"]).output().unwrap().stderr)
            .unwrap()
            .contains("another `kontingent dev`")
    );
    assert!(dev.end(Signal::INT));
    assert_eq!(processes_within(&user.home), 0);

    let dev = user.dev().await;
    let usage = user.command(&["usage", "acme"]).output().unwrap();
    assert!(String::from_utf8(usage.stdout).unwrap().ends_with(" 3 units\n"));
    assert_eq!([(); 3].map(|()| dev.status()), ["200", "200", "429"]);
    assert!(processes_within(&user.home) > 2);
    dev.end(Signal::KILL);
    eventually("the stores had stopped", async || processes_within(&user.home) == 0).await;
    assert!(
        String::from_utf8(user.command(&["usage", "acme"]).output().unwrap().stderr)
            .unwrap()
            .contains("no database")
    );
}

#[tokio::test]
async fn dev_works_in_a_home_that_nobody_else_may_enter() {
    let home = Scratch::new().unwrap();
    fs::set_permissions(&*home, fs::Permissions::from_mode(0o700)).unwrap();
    dev_reaches_a_429_keeps_its_data_and_leaves_no_process(&User {
        home: home.to_path_buf(),
        program: KONTINGENT.into(),
        uid: None,
    })
    .await;
}

#[tokio::test]
async fn dev_works_for_an_ordinary_user() {
    let home = Scratch::new().unwrap();
    let user = User {
        home: home.to_path_buf(),
        program: home.join("kontingent"),
        uid: geteuid().is_root().then_some(65_534),
    };
    // By another process, so that no child of ours inherits the open file.
    assert!(Command::new("cp").arg(KONTINGENT).arg(&user.program).status().unwrap().success());
    std::os::unix::fs::chown(&*home, user.uid, user.uid).unwrap();
    dev_reaches_a_429_keeps_its_data_and_leaves_no_process(&user).await;
}
