//! Regions on loopback: a Redis for each, which the others reach through a delaying proxy.

use std::time::Duration;

use anyhow::Result;

use crate::{Proxy, Redis};

pub const REGION_NAMES: [&str; 3] = ["eu", "us", "asia"];

/// The ways to one region's Redis.
pub struct Region {
    pub name: &'static str,
    /// For its own processes.
    pub near_url: String,
    /// For those of other regions.
    pub far: Proxy,
    pub far_url: String,
}

impl Region {
    pub fn new(name: &'static str, redis: &Redis, round_trip: Duration) -> Result<Self> {
        let far = Proxy::distant(redis.port, round_trip)?;
        Ok(Self { name, near_url: redis.url(), far_url: far.in_url(&redis.url()), far })
    }

    /// The flags of a process in this region.
    pub fn flags(&self, all: &[Self]) -> Vec<String> {
        let others = all.iter().filter(|other| other.name != self.name);
        let others = others.map(|other| format!("--remote-redis={}={}", other.name, other.far_url));
        let own = [format!("--region={}", self.name), format!("--redis-url={}", self.near_url)];
        own.into_iter().chain(others).collect()
    }
}
