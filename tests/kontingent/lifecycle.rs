//! Starting and stopping: `serve`, and `dev` with its private stores.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command},
    time::Duration,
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
    printed: String,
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
        let mut dev = Dev { process, printed: String::new() };
        // Generating the demo takes 20 s of a slow core, which other tests share.
        within(Duration::from_secs(600), "dev printed its curl line", async || {
            assert!(dev.process.try_wait().unwrap().is_none(), "dev has exited");
            dev.printed = fs::read_to_string(&printed).unwrap();
            dev.curl().is_some()
        })
        .await;
        dev
    }
}

impl Dev {
    fn curl(&self) -> Option<&str> {
        self.printed.lines().find(|line| line.starts_with("curl "))
    }

    fn status(&self) -> String {
        let output = Command::new("sh")
            .args(["-c", self.curl().unwrap()])
            .env("no_proxy", "*")
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap().split(' ').nth(1).unwrap().into()
    }

    fn value_of(&self, name: &str) -> &str {
        self.printed.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim()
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
async fn commands_go_by_the_test_clock_of_the_dev_that_they_find() {
    let home = Scratch::new().unwrap();
    let user = User { home: home.to_path_buf(), program: KONTINGENT.into(), uid: None };
    let dev = user.dev().await;
    let made_at = |name: &str, flags: &[&str]| {
        let mut create = user.command(&["keys", "create", "acme", "--name", name]);
        assert!(create.args(flags).output().unwrap().status.success());
        let listed = user.command(&["keys", "list", "acme", "--json"]).output().unwrap();
        let keys: serde_json::Value = serde_json::from_slice(&listed.stdout).unwrap();
        text(&list(&keys).iter().find(|key| key["name"] == name).unwrap()["created_at"])
    };
    assert_eq!(made_at("first", &[]), START);
    for (name, now) in [("long", "2027-01-05T10:00:00.123Z"), ("short", "2027-01-06T10:00:00Z")] {
        let url = format!("{}/v1/test-clock", dev.value_of("control "));
        let moving = request(reqwest::Method::PUT, &url).bearer_auth(dev.value_of("admin token"));
        assert_eq!(moving.json(&json!({"now": now})).send().await.unwrap().status(), 200);
        assert_eq!(made_at(name, &[]), now);
    }
    assert_eq!(made_at("own", &["--test-clock=2027-01-07T00:00:00Z"]), "2027-01-07T00:00:00Z");

    let taken = dev.value_of("control ").replace("http://", "--enforcer-addr=");
    let second = user.command(&["dev", &taken, "--data"]).arg(home.join("second")).output();
    assert!(String::from_utf8(second.unwrap().stderr).unwrap().contains("cannot listen on"));
    assert!(!home.join("second/postgres").exists());
    assert!(dev.end(Signal::INT));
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
