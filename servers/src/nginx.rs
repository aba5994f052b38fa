use std::{fs, path::Path};

use anyhow::{Context, Result};

use crate::{Launch, Process, find_program, free_port, persistently, private_directory};

pub struct Nginx {
    pub process: Process,
    pub port: u16,
}

impl Nginx {
    /// Starts nginx with the inside of its `http` block, which `site` writes for a given port.
    pub fn start(directory: &Path, site: impl Fn(u16) -> String) -> Result<Self> {
        private_directory(directory)?;
        let program = find_program(&["nginx"], ["/usr/sbin".into()])?;
        let launch = Launch::new(program, &directory.join("log"))
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .args([directory]);
        let temporary: String = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};\n"))
            .concat();
        persistently(|| {
            let port = free_port();
            let config = format!(
                "daemon off; master_process off; pid nginx.pid; error_log stderr;\n\
                 worker_rlimit_nofile 8192; events {{ worker_connections 4096; }}\n\
                 http {{\naccess_log off;\n{temporary}{}\n}}\n",
                site(port)
            );
            fs::write(directory.join("nginx.conf"), config)?;
            let mut process = launch.spawn()?;
            // It writes this file once it listens.
            let listens = |_: &Process| directory.join("nginx.pid").exists();
            process.wait_until(listens).context("cannot start nginx")?;
            Ok(Self { process, port })
        })
    }
}
