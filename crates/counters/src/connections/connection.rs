//! One connection to one Redis server, and whether it still works.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use kontingent_store::Clock;
use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue, RedisResult, aio::MultiplexedConnection};
use tokio::time::timeout;

use super::{
    mark::Mark,
    topology::{Address, Topology},
};

pub(crate) struct Connection {
    pub(super) address: Address,
    /// That server's clock.
    pub clock: Clock,
    /// The server may have lost any writes before this time. So a quota counter is trusted only if
    /// it has been loaded since.
    pub connected_at_us: i64,
    inner: MultiplexedConnection,
    timeout: Duration,
    broken: AtomicBool,
    takes_writes: AtomicBool,
}

impl Connection {
    pub(super) async fn open(topology: &Topology, address: &Address) -> Result<Self, String> {
        let mut connection = Self {
            address: address.clone(),
            clock: Clock::new(None),
            connected_at_us: 0,
            inner: topology.connect(address).await?,
            timeout: topology.timeout,
            broken: false.into(),
            takes_writes: false.into(),
        };
        let sent = Instant::now();
        let time = connection.ask(&redis::cmd("TIME")).await.map_err(|error| error.to_string())?;
        connection.connected_at_us = microseconds(time);
        connection.clock.follow(connection.connected_at_us, sent);
        Ok(connection)
    }

    /// Asks for the time and the mark, from within a script. A replica or a full server refuses that,
    /// just as it would a check. A connection to another region's server is given up.
    pub(super) async fn heartbeat(
        &self,
        mark_key: &str,
        mark: &Mutex<Mark>,
        process_clock: Option<&Clock>,
    ) -> Result<(), String> {
        let (sent, to_write) = (Instant::now(), mark.lock().to_write());
        let script = (include_str!("../../lua/heartbeat.lua"), 1, mark_key, to_write);
        let answer = match self.ask(redis::cmd("EVAL").arg(script)).await {
            Ok((time, found)) => {
                let seen = mark.lock().see(found);
                seen.inspect_err(|_| self.broken.store(true, Relaxed)).map(|()| {
                    let clocks = process_clock.into_iter().chain([&self.clock]);
                    clocks.for_each(|clock| clock.follow(microseconds(time), sent));
                })
            }
            Err(error) if is_redirect(&error) => Ok(()),
            Err(error) => Err(error.to_string()),
        };
        self.takes_writes.store(answer.is_ok(), Relaxed);
        answer
    }

    /// A server that does not answer in time is given up.
    async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        timeout(self.timeout, self.send(command)).await.unwrap_or_else(|_| {
            self.broken.store(true, Relaxed);
            Err(std::io::Error::other("no answer").into())
        })
    }

    pub(super) async fn send<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        let result: RedisResult<T> = command.query_async(&mut self.inner.clone()).await;
        // A server that has been a replica may come back with other data on the same connection.
        let is_fatal = |error: &redis::RedisError| {
            error.is_io_error()
                || error.is_unrecoverable_error()
                || matches!(error.code(), Some("READONLY" | "MASTERDOWN" | "LOADING"))
        };
        if result.as_ref().is_err_and(is_fatal) {
            self.broken.store(true, Relaxed);
        }
        result
    }

    pub(super) fn is_broken(&self) -> bool {
        self.broken.load(Relaxed)
    }

    pub fn takes_writes(&self) -> bool {
        self.takes_writes.load(Relaxed) && !self.is_broken()
    }

    pub fn address(&self) -> String {
        self.address.to_string()
    }

    pub async fn info(&self, section: &str, field: &str) -> Option<String> {
        let info =
            timeout(self.timeout, self.send::<redis::InfoDict>(redis::cmd("INFO").arg(section)))
                .await;
        info.ok()?.ok()?.get(field)
    }

    pub(super) async fn warn_of_eviction(&self) {
        let policy = self.info("memory", "maxmemory_policy").await;
        if let Some(policy) = policy.filter(|policy| policy != "noeviction") {
            tracing::warn!(
                "Redis at {} would evict counters and unposted usage when it is full: set maxmemory-policy to noeviction, not {policy}",
                self.address
            );
        }
    }
}

fn microseconds((seconds, micros): (i64, i64)) -> i64 {
    seconds * 1_000_000 + micros
}

/// Whether a cluster has sent the command elsewhere, without running it.
pub(super) fn is_redirect(error: &redis::RedisError) -> bool {
    matches!(error.code(), Some("MOVED" | "ASK" | "TRYAGAIN"))
}
