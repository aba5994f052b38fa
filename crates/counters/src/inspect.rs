//! What each Redis that holds data says about itself.

use kontingent_store::{Clock, Installation};

use crate::{RedisSettings, Unreachable, connections::Link, redis_keys::Names};

#[derive(Debug)]
pub struct RedisServer {
    pub address: String,
    /// `None` where it forbids `INFO`.
    pub version: Option<String>,
    pub eviction_policy: Option<String>,
    pub takes_writes: bool,
    /// How far its clock is ahead of this machine's.
    pub clock_offset_ms: i64,
}

/// Needs no database, so that it can tell about Redis when Postgres is away.
pub async fn inspect(redis: RedisSettings) -> Result<Vec<RedisServer>, Unreachable> {
    let names = Names::new(&Installation {
        id: String::new(),
        partitions: Installation::DEFAULT_PARTITIONS,
    });
    let (link, mut servers) = (
        Link::connect(redis, names.homes(), Clock::new(None), Default::default()).await?,
        Vec::new(),
    );
    for session in link.sessions() {
        servers.push(RedisServer {
            address: session.address(),
            version: session.info("server", "redis_version").await,
            eviction_policy: session.info("memory", "maxmemory_policy").await,
            takes_writes: session.takes_writes(),
            clock_offset_ms: session.clock.real().0 - Clock::new(None).real().0,
        });
    }
    Ok(servers)
}
