//! A reader's terminal: a home directory, a shell that remembers its variables, and the programs
//! that are running. The manual's ports are swapped for free ones, and `/tmp` for a private one.

use std::{env, fs, net::TcpStream, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use kontingent_servers::{Launch, Process, Scratch, free_port};
use reqwest::Method;
use serde_json::Value;
use sqlx::{Connection, PgConnection};

use super::{ROOT, paths_under, read};
use crate::world::{KONTINGENT, eventually, metric, request, send};

const ENFORCER_PORT: u16 = 7400;
const CONTROL_PORT: u16 = 7401;
/// 3000 comes first, since a free port such as 30001 starts with the same digits.
const SHOWN_PORTS: [u16; 4] = [3000, ENFORCER_PORT, CONTROL_PORT, 8080];

const RESTORE_SHELL: &str = r#"source "$HOME/shell"; set -a -e -o pipefail"#;
const SAVE_SHELL: &str = r#"{ export -p; declare -f; printf 'cd %q\n' "$PWD"; } > "$HOME/shell""#;

pub struct Terminal {
    /// Declared before `home`, so that they stop before it is removed.
    running: Vec<Process>,
    home: Scratch,
    free_ports: [u16; 4],
    /// The demo's credentials, by the placeholders that stand for them.
    credentials: Vec<(&'static str, String)>,
}

pub struct Outcome {
    pub succeeded: bool,
    /// Both stdout and stderr.
    pub printed: String,
}

impl Terminal {
    /// Its directory has a copy of `examples/`, and it can import the Python client.
    pub fn new() -> Result<Self> {
        let terminal = Self {
            running: Vec::new(),
            home: Scratch::new()?,
            free_ports: SHOWN_PORTS.map(|_| free_port()),
            credentials: Vec::new(),
        };
        for file in paths_under("examples") {
            if Path::new(ROOT).join(&file).is_file() {
                terminal.save(&file, &read(&file))?;
            }
        }
        terminal.save("shell", &format!("export PYTHONPATH='{ROOT}/clients/python'"))?;
        terminal.save(".curlrc", "fail-with-body\nsilent\nnoproxy = \"*\"\nmax-time = 60\n")?;
        Ok(terminal)
    }

    pub fn save(&self, name: impl AsRef<Path>, text: &str) -> Result<()> {
        let file = self.home.join(name);
        fs::create_dir_all(file.parent().context("no directory")?)?;
        Ok(fs::write(file, self.localise(text))?)
    }

    pub fn run(&self, commands: &str) -> Result<Outcome> {
        let script = format!("exec 2>&1; {}\n{SAVE_SHELL}", self.script(commands)?);
        let output =
            Command::new("env").args(self.bash(script)).current_dir(&*self.home).output()?;
        let mut printed = String::from_utf8(output.stdout)?;
        for (shown, free) in SHOWN_PORTS.iter().zip(self.free_ports) {
            printed = printed.replace(&format!("127.0.0.1:{free}"), &format!("127.0.0.1:{shown}"));
        }
        Ok(Outcome { succeeded: output.status.success(), printed })
    }

    /// Does what `./run FLAGS` does once it has built the binary.
    pub fn start_kontingent(&mut self, command: &str) -> Result<()> {
        let mut dev = self.spawn(&command.replacen("./run", "kontingent dev", 1))?;
        dev.wait_until(|dev| dev.log().contains("gateway token"))?;
        for (placeholder, label) in [("ktt_…", "gateway token"), ("ktg_…", "acme's key")] {
            if let Some(value) = dev.log().lines().find_map(|line| line.strip_prefix(label)) {
                self.credentials.push((placeholder, value.trim().into()));
            }
        }
        self.running.push(dev);
        Ok(())
    }

    pub fn start_program(&mut self, command: &str, port: u16) -> Result<()> {
        let address = self.address(port)?;
        let mut program = self.spawn(command)?;
        program.wait_until(|_| TcpStream::connect(&address).is_ok())?;
        self.running.push(program);
        Ok(())
    }

    /// A reader takes a second or more between two examples. In that time, the enforcer takes in
    /// changes to the catalog, and posts its usage.
    pub async fn let_kontingent_catch_up(&self) -> Result<()> {
        let mut connection = PgConnection::connect(&self.database_url()?).await?;
        let revision: i64 = sqlx::query_scalar("select revision from installation")
            .fetch_one(&mut connection)
            .await?;
        let enforcer = format!("http://{}", self.address(ENFORCER_PORT)?);
        eventually("the enforcer had caught up", async || {
            let readiness = send(request(Method::GET, &format!("{enforcer}/readyz"))).await.body;
            readiness["catalog_revision"].as_i64() >= Some(revision)
                && metric(&enforcer, "unposted_usage_age_seconds").await == 0.0
        })
        .await;
        Ok(())
    }

    /// From the file by which commands find a running `dev`.
    fn database_url(&self) -> Result<String> {
        let entry = fs::read_dir(self.home.join(".local/share/kontingent/running"))?
            .next()
            .context("no dev")??;
        let stores: Value = serde_json::from_slice(&fs::read(entry.path())?)?;
        Ok(stores["database_url"].as_str().context("no database")?.into())
    }

    fn spawn(&self, command: &str) -> Result<Process> {
        let log = self.home.join(format!("program{}.log", self.running.len()));
        let script = self.script(&format!("exec {command}"))?;
        Launch::new("env", &log).args(self.bash(script)).spawn()
    }

    fn script(&self, commands: &str) -> Result<String> {
        // An example must not reach a server that the test has not started.
        for url in commands.split("://").skip(1) {
            let is_ours = |port| url.starts_with(&format!("127.0.0.1:{port}/"));
            ensure!(SHOWN_PORTS.iter().any(is_ours), "a URL has none of {SHOWN_PORTS:?}");
        }
        Ok(format!("{RESTORE_SHELL}\n{}", self.localise(commands).replace("/tmp/", "$TMPDIR/")))
    }

    fn localise(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (shown, free) in SHOWN_PORTS.iter().zip(self.free_ports) {
            for before in [":", "listen(", "--port "] {
                text = text.replace(&format!("{before}{shown}"), &format!("{before}{free}"));
            }
        }
        self.credentials
            .iter()
            .fold(text, |text, (placeholder, real)| text.replace(placeholder, real))
    }

    fn address(&self, shown_port: u16) -> Result<String> {
        ensure!(SHOWN_PORTS.contains(&shown_port), "the port is none of {SHOWN_PORTS:?}");
        Ok(self.localise(&format!("127.0.0.1:{shown_port}")))
    }

    /// The arguments with which `env` runs a script. It inherits no variable, so that a developer's
    /// own `KONTINGENT_DATABASE_URL` cannot lead an example to a real installation.
    fn bash(&self, script: String) -> Vec<String> {
        let home = self.home.display().to_string();
        let programs = Path::new(KONTINGENT).parent().unwrap().display();
        let variables = [
            ("PATH", format!("{programs}:{}:/usr/sbin", env::var("PATH").unwrap())),
            ("HOME", home.clone()),
            ("TMPDIR", home),
            ("KONTINGENT_ENFORCER_ADDR", self.address(ENFORCER_PORT).unwrap()),
            ("KONTINGENT_CONTROL_ADDR", self.address(CONTROL_PORT).unwrap()),
            // A busy machine must not turn a decision into a timeout.
            ("KONTINGENT_DEADLINE", "20s".into()),
        ];
        let variables = variables.map(|(name, value)| format!("{name}={value}"));
        [&["-i".into()], &variables[..], &["bash".into(), "-c".into(), script]].concat()
    }
}
