//! Asks each Redis primary about its version, settings and clock, for `kontingent doctor`.

use kontingent_store::{Clock, Installation};

use crate::{RedisSettings, Unreachable, connections::Connections, redis_keys::RedisKeys};

#[derive(Debug)]
pub struct RedisServer {
    pub address: String,
    /// `None` if the server forbids `INFO`.
    pub version: Option<String>,
    pub eviction_policy: Option<String>,
    pub takes_writes: bool,
    /// How far its clock is ahead of this machine's.
    pub clock_offset_ms: i64,
}

/// Works without Postgres, so that it can report on Redis while Postgres is down.
pub async fn inspect(redis: RedisSettings) -> Result<Vec<RedisServer>, Unreachable> {
    let redis_keys = RedisKeys::new("", Installation::DEFAULT_PARTITIONS);
    let connections =
        Connections::connect(redis, redis_keys.prefixes(), Clock::new(None), Default::default())
            .await?;
    let mut servers = Vec::new();
    for connection in connections.all() {
        servers.push(RedisServer {
            address: connection.address(),
            version: connection.info("server", "redis_version").await,
            eviction_policy: connection.info("memory", "maxmemory_policy").await,
            takes_writes: connection.takes_writes(),
            clock_offset_ms: connection.clock.real().0 - Clock::new(None).real().0,
        });
    }
    Ok(servers)
}
