//! Private Postgres, Redis and gateway processes on free loopback ports, for `dev`, tests and
//! benchmarks. None outlives the process that started it.

mod gateways;
mod postgres;
mod process;
mod proxy;
mod redis;
mod redis_groups;
mod regions;
mod scratch;
mod setup;

pub use gateways::Gateway;
pub use postgres::Postgres;
pub use process::{Launch, Process};
pub use proxy::{Hold, Proxy, Trap};
pub use redis::Redis;
pub use redis_groups::{Cluster, Sentinels};
pub use regions::{REGION_NAMES, Region};
pub use scratch::Scratch;
pub use setup::{Durability, free_port, private_directory};
