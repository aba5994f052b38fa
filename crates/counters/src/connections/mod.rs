//! The connections to Redis: one to a single server, or one to each shard of a cluster.
//!
//! The client library's own Cluster and Sentinel support would resend a call, and reconnect
//! silently. Here a call that may have run is never sent again, and each connection knows when it
//! was made.

mod connection;
mod mark;
mod topology;

use std::{
    borrow::Cow,
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use connection::Connection;
use futures_util::future::join_all;
use kontingent_domain::Name;
use kontingent_store::Clock;
use parking_lot::{Mutex, RwLock};
use redis::{Cmd, FromRedisValue, ToRedisArgs};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
pub use topology::{RedisSettings, Unreachable};

use self::{
    connection::is_redirect,
    mark::Mark,
    topology::{Address, Topology},
};
use crate::scripts::Script;

const HEARTBEAT: Duration = Duration::from_millis(250);
/// The wait before connecting again, or retrying a redirected call.
const RETRY_PAUSE: Duration = Duration::from_millis(10);
const MIN_TIMEOUT: Duration = Duration::from_secs(2);
/// An error that keeps coming is logged again after this long.
const LOG_PAUSE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum RedisError {
    #[error("Redis cannot be reached")]
    Disconnected,
    #[error("Redis did not answer in time")]
    TimedOut,
    /// The command has not run, so it is safe to send again.
    #[error("the partition is moving to another Redis")]
    PartitionMoving,
    /// The script has changed nothing.
    #[error("a script was not given all its keys")]
    NeedsKeys(Vec<String>),
    #[error("a counter in Redis holds what is no whole number")]
    Unreadable,
    #[error("Redis failed: {0}")]
    Failed(redis::RedisError),
}

/// A *lane* is the set of partitions that one script call can span. A single server has one lane
/// for all partitions. With shards, each partition is a lane.
#[derive(Default)]
pub(crate) struct Connections {
    lanes: RwLock<Vec<Option<Arc<Connection>>>>,
    lane_count: usize,
    /// What each partition's keys start with.
    prefixes: Vec<String>,
    mark: Mutex<Mark>,
    is_cluster: bool,
    /// The errors that were logged lately, and when.
    logged: Mutex<Vec<(redis::RedisError, Instant)>>,
    needs_refresh: Notify,
    /// A connection that is silent for this long is dropped. It is never less than a check's
    /// deadline.
    pub timeout: Duration,
}

impl Connections {
    pub async fn connect(
        settings: RedisSettings,
        prefixes: Vec<String>,
        clock: Clock,
        deadline: Duration,
    ) -> Result<Arc<Self>, Unreachable> {
        let redis_timeout = deadline.max(MIN_TIMEOUT);
        let (mut topology, addresses) =
            Topology::discover(settings, &prefixes, redis_timeout).await?;
        let connections = Arc::new(Self {
            lanes: RwLock::new(vec![None; addresses.len()]),
            lane_count: addresses.len(),
            prefixes,
            is_cluster: topology.is_cluster(),
            timeout: redis_timeout,
            ..Self::default()
        });
        let failure = connections.refresh(&topology, &addresses, &clock).await;
        let all = connections.all();
        if let Some(failure) = failure.filter(|_| all.is_empty()) {
            return Err(failure);
        }
        join_all(all.iter().map(|connection| connection.warn_of_eviction())).await;

        let background = connections.clone();
        tokio::spawn(async move {
            let (mut addresses, mut causes) = (addresses, BTreeSet::new());
            loop {
                let _ = timeout(HEARTBEAT, background.needs_refresh.notified()).await;
                addresses = topology.primaries().await.unwrap_or(addresses);
                let failure = background.refresh(&topology, &addresses, &clock).await;
                // Each cause is logged once in an outage.
                match failure {
                    Some(failure) if causes.insert(failure.to_string()) => {
                        tracing::warn!("{failure}")
                    }
                    None if !std::mem::take(&mut causes).is_empty() => {
                        tracing::info!("Redis at {} is back", addresses[0])
                    }
                    _ => {}
                }
                sleep(RETRY_PAUSE).await;
            }
        });
        Ok(connections)
    }

    /// Every call fails at once.
    pub fn none() -> Arc<Self> {
        Arc::new(Self { lanes: RwLock::new(vec![None]), lane_count: 1, ..Self::default() })
    }

    pub fn is_marked(&self) -> bool {
        self.mark.lock().found.is_some()
    }

    pub fn is_of_first_region(&self) -> bool {
        self.mark.lock().found == Some(mark::of_region(&None))
    }

    /// Fails if Redis has been marked as another region's. `None` is the installation's first.
    pub fn check_mark(&self, region: &Option<Name>) -> Result<(), Unreachable> {
        let place = self.all().first().map(|connection| connection.address()).unwrap_or_default();
        let agrees = self.mark.lock().agrees_with(&mark::of_region(region));
        agrees.map_err(|cause| Unreachable::Server { place, cause })
    }

    /// From now on, uses no server that is marked as another region's.
    pub async fn keep_to(&self, region: &Option<Name>, may_mark: bool) -> Result<(), Unreachable> {
        {
            let mut mark = self.mark.lock();
            (mark.expected, mark.may_write) = (Some(mark::of_region(region)), may_mark);
        }
        if let Ok(connection) = self.for_partition(0) {
            let _ = connection.heartbeat(&self.mark_key(0), &self.mark, None).await;
        }
        self.check_mark(region)
    }

    fn mark_key(&self, partition: usize) -> String {
        [&self.prefixes[partition], "region"].concat()
    }

    /// Gives each lane a working connection to its primary, where that is possible. Returns the
    /// first failure.
    async fn refresh(
        &self,
        topology: &Topology,
        addresses: &[Address],
        clock: &Clock,
    ) -> Option<Unreachable> {
        let all = self.all();
        let distinct: BTreeSet<_> = addresses.iter().collect();
        let refreshed = join_all(distinct.into_iter().map(async |address| {
            let known = all
                .iter()
                .find(|connection| connection.address == *address && !connection.is_broken());
            let connection = match known {
                Some(connection) => Ok(connection.clone()),
                None => Connection::open(topology, address).await.map(Arc::new),
            };
            let heartbeat = match &connection {
                // All processes follow the clock of the first partition's server.
                Ok(connection) => {
                    let lane = addresses.iter().position(|own| own == address).unwrap_or_default();
                    connection
                        .heartbeat(&self.mark_key(lane), &self.mark, (lane == 0).then_some(clock))
                        .await
                }
                Err(error) => Err(error.clone()),
            };
            let connection = connection.ok().filter(|connection| !connection.is_broken());
            for (lane, _) in self
                .lanes
                .write()
                .iter_mut()
                .zip(addresses)
                .filter(|(_, primary)| *primary == address)
            {
                lane.clone_from(&connection);
            }
            heartbeat.err().map(|cause| Unreachable::at(address, cause))
        }));
        refreshed.await.into_iter().flatten().next()
    }

    /// Each connection once, however many lanes share it.
    pub fn all(&self) -> Vec<Arc<Connection>> {
        let mut all: Vec<_> = self.lanes.read().iter().flatten().cloned().collect();
        all.sort_by_key(Arc::as_ptr);
        all.dedup_by(|a, b| Arc::ptr_eq(a, b));
        all
    }

    pub fn lane_count(&self) -> usize {
        self.lane_count
    }

    pub fn is_up(&self) -> bool {
        self.lanes
            .read()
            .iter()
            .all(|lane| lane.as_ref().is_some_and(|connection| connection.takes_writes()))
    }

    pub fn for_partition(&self, partition: usize) -> Result<Arc<Connection>, RedisError> {
        let connection = self.lanes.read()[partition % self.lane_count].clone();
        connection.filter(|connection| !connection.is_broken()).ok_or(RedisError::Disconnected)
    }

    /// Runs a script at most once, with no timeout of its own.
    pub async fn run<T: FromRedisValue>(
        &self,
        connection: &Connection,
        partition: usize,
        script: &Script,
        keys: &[String],
        arguments: &(impl ToRedisArgs + Sync),
    ) -> Result<T, RedisError> {
        // While a slot moves, a cluster rejects a call that names a key which the server lacks.
        // This key never exists, so no script runs on a partition that is only partly there.
        let absent = self.is_cluster.then(|| [&self.prefixes[partition], "absent"].concat());
        let command = |verb, script: &str| {
            let mut command = redis::cmd(verb);
            command
                .arg(script)
                .arg(keys.len() + absent.iter().len())
                .arg(keys)
                .arg(&absent)
                .arg(arguments);
            command
        };
        let result = match connection.send(&command("EVALSHA", &script.hash)).await {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                connection.send(&command("EVAL", &script.source)).await
            }
            result => result,
        };
        result.map_err(|error| self.classify(connection, error))
    }

    /// Runs a script for which no check is waiting. It retries while the partition is moving,
    /// and when the script asks for more keys (`lua/declared.lua`).
    pub async fn run_with_timeout<T: FromRedisValue>(
        &self,
        partition: usize,
        script: &Script,
        keys: &[String],
        arguments: &(impl ToRedisArgs + Sync),
    ) -> Result<T, RedisError> {
        let mut keys = Cow::from(keys);
        let running = async {
            loop {
                match self
                    .run(&*self.for_partition(partition)?, partition, script, &keys, arguments)
                    .await
                {
                    Err(RedisError::PartitionMoving) => sleep(RETRY_PAUSE).await,
                    Err(RedisError::NeedsKeys(more)) => keys.to_mut().extend(more),
                    result => return result,
                }
            }
        };
        timeout(self.timeout, running).await.unwrap_or(Err(RedisError::TimedOut))
    }

    pub async fn query<T: FromRedisValue>(
        &self,
        partition: usize,
        command: &Cmd,
    ) -> Result<T, RedisError> {
        let connection = self.for_partition(partition)?;
        let result = timeout(self.timeout, connection.send(command))
            .await
            .map_err(|_| RedisError::TimedOut)?;
        result.map_err(|error| self.classify(&connection, error))
    }

    fn classify(&self, connection: &Connection, error: redis::RedisError) -> RedisError {
        if error.code() == Some("MOVED") || connection.is_broken() {
            self.needs_refresh.notify_one();
        }
        if is_redirect(&error) {
            return RedisError::PartitionMoving;
        } else if error.code() == Some("UNDECLARED") {
            let keys = error.detail().unwrap_or_default().split(' ');
            return RedisError::NeedsKeys(keys.map(Into::into).collect());
        }
        // A broken connection is logged by the task that replaces it.
        if !connection.is_broken() && self.is_news(&error) {
            tracing::error!(%error, "Redis at {} has refused a call", connection.address);
        }
        RedisError::Failed(error)
    }

    fn is_news(&self, error: &redis::RedisError) -> bool {
        let mut logged = self.logged.lock();
        logged.retain(|(_, at)| at.elapsed() < LOG_PAUSE);
        let is_news = logged.iter().all(|(known, _)| known.code() != error.code());
        logged.extend(is_news.then(|| (error.clone(), Instant::now())));
        is_news
    }

    pub fn last_error(&self) -> Option<String> {
        self.logged.lock().last().map(|(error, _)| error.to_string())
    }
}
