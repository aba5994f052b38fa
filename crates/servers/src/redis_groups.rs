//! Several Redis processes as a cluster, or as a primary with a replica and sentinels.

use std::{
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::{Redis, free_port, private_directory, redis::Role, setup::password};

/// Starts one process of a group. They all share the password in `directory`.
fn member(
    role: Role,
    directory: &Path,
    name: &str,
    settings: impl Fn(&str) -> String,
) -> Result<Redis> {
    private_directory(&directory.join(name))?;
    let password = password(directory)?;
    fs::write(directory.join(name).join("password"), &password)?;
    Redis::start_as(role, &Redis::program()?, &directory.join(name), || settings(&password))
}

fn data_node(directory: &Path, name: &str, settings: impl Fn() -> String) -> Result<Redis> {
    member(Role::Data, directory, name, |password| {
        format!("masterauth {password}\nrepl-diskless-sync-delay 0\n{}", settings())
    })
}

fn wait_for(redis: &Redis, command: &str, is_ready: impl Fn(&str) -> bool) -> Result<()> {
    let started = Instant::now();
    while !redis.cli(command).is_ok_and(|answer| is_ready(&answer)) {
        ensure!(
            started.elapsed() < Duration::from_secs(90),
            "{command} still says {:?}",
            redis.cli(command)
        );
        thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

fn urls(members: &[Redis]) -> String {
    members.iter().map(Redis::url).collect::<Vec<_>>().join(",")
}

/// A Redis Cluster of three shards, without replicas.
pub struct Cluster {
    pub nodes: Vec<Redis>,
}

impl Cluster {
    pub fn start(directory: &Path) -> Result<Self> {
        let settings = || format!("cluster-enabled yes\ncluster-port {}", free_port());
        let nodes: Vec<_> = ["a", "b", "c"]
            .into_iter()
            .map(|name| data_node(directory, name, settings))
            .collect::<Result<_>>()?;
        let addresses: String =
            nodes.iter().map(|node| format!("127.0.0.1:{} ", node.port)).collect();
        nodes[0].cli(&format!("--cluster create {addresses} --cluster-yes"))?;
        for node in &nodes {
            wait_for(node, "CLUSTER INFO", |info| info.contains("cluster_state:ok"))?;
        }
        Ok(Self { nodes })
    }

    pub fn urls(&self) -> String {
        urls(&self.nodes)
    }
}

/// A primary, its replica, and three sentinels that know it as `Sentinels::PRIMARY`.
pub struct Sentinels {
    pub nodes: Vec<Redis>,
    pub sentinels: Vec<Redis>,
}

impl Sentinels {
    pub const PRIMARY: &str = "main";

    pub fn start(directory: &Path) -> Result<Self> {
        let primary = data_node(directory, "a", String::new)?;
        let replica =
            data_node(directory, "b", || format!("replicaof 127.0.0.1 {}", primary.port))?;
        wait_for(&replica, "INFO replication", |info| info.contains("master_link_status:up"))?;
        let settings = |password: &str| {
            let name = Self::PRIMARY;
            format!(
                "sentinel monitor {name} 127.0.0.1 {} 2\nsentinel auth-pass {name} {password}\n\
                 sentinel down-after-milliseconds {name} 2000\nsentinel failover-timeout {name} 3000",
                primary.port
            )
        };
        let sentinels: Vec<_> = ["x", "y", "z"]
            .into_iter()
            .map(|name| member(Role::Sentinel, directory, name, settings))
            .collect::<Result<_>>()?;
        for sentinel in &sentinels {
            let knows_all = |state: &str| {
                state.contains("num-slaves\n1") && state.contains("num-other-sentinels\n2")
            };
            wait_for(sentinel, &format!("SENTINEL MASTER {}", Self::PRIMARY), knows_all)?;
        }
        Ok(Self { nodes: vec![primary, replica], sentinels })
    }

    pub fn urls(&self) -> String {
        urls(&self.sentinels)
    }
}
