//! The connections to Redis: one to a single server, or one to each shard of a cluster.
//!
//! The client library's own cluster and Sentinel support would resend a call, and reconnect without
//! telling. Here nothing that may have run is sent again, and each connection has a beginning.

mod connection;
mod topology;

use std::{sync::Arc, time::Duration};

pub(crate) use connection::Session;
use futures_util::future::join_all;
use kontingent_store::Clock;
use parking_lot::RwLock;
use redis::{Cmd, FromRedisValue, ToRedisArgs};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
pub use topology::{RedisSettings, Unreachable};

use self::topology::{Address, Topology};
use crate::scripts::Script;

const HEARTBEAT: Duration = Duration::from_millis(250);
/// Between two attempts to connect.
const PAUSE: Duration = Duration::from_millis(10);
const LEAST_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum RedisError {
    #[error("Redis cannot be reached")]
    Away,
    #[error("Redis did not answer in time")]
    Silent,
    /// Nothing has run.
    #[error("the partition is moving to another Redis")]
    Elsewhere,
    #[error("Redis failed: {0}")]
    Failed(redis::RedisError),
}

/// A lane is what one call can span: all partitions on a single server, and one in a cluster.
pub(crate) struct Link {
    lanes: RwLock<Vec<Option<Arc<Session>>>>,
    lane_count: usize,
    /// In a cluster, what each partition's keys start with.
    cluster_homes: Option<Vec<String>>,
    trouble: Notify,
    /// A connection that is silent for this long is given up, but never before a check's deadline.
    pub patience: Duration,
}

impl Link {
    pub async fn connect(
        settings: RedisSettings,
        homes: Vec<String>,
        clock: Clock,
        deadline: Duration,
    ) -> Result<Arc<Self>, Unreachable> {
        let patience = deadline.max(LEAST_PATIENCE);
        let (mut topology, addresses) = Topology::discover(settings, &homes, patience).await?;
        let link = Arc::new(Self {
            lanes: RwLock::new(vec![None; addresses.len()]),
            lane_count: addresses.len(),
            cluster_homes: topology.is_cluster().then_some(homes),
            trouble: Notify::new(),
            patience,
        });
        let failure = link.tend(&topology, &addresses, &clock).await;
        let sessions = link.sessions();
        if let Some(failure) = failure.filter(|_| sessions.is_empty()) {
            return Err(failure);
        }
        join_all(sessions.iter().map(|session| session.warn_of_eviction())).await;

        let keeper = link.clone();
        tokio::spawn(async move {
            let (mut addresses, mut was_up) = (addresses, true);
            loop {
                let _ = timeout(HEARTBEAT, keeper.trouble.notified()).await;
                addresses = topology.primaries().await.unwrap_or(addresses);
                let failure = keeper.tend(&topology, &addresses, &clock).await;
                match (&failure, was_up) {
                    (Some(failure), true) => tracing::warn!("{failure}"),
                    (None, false) => tracing::info!("Redis is back"),
                    _ => {}
                }
                was_up = failure.is_none();
                sleep(PAUSE).await;
            }
        });
        Ok(link)
    }

    /// Gives each lane a working session with its primary, as far as that can be done.
    async fn tend(
        &self,
        topology: &Topology,
        addresses: &[Address],
        clock: &Clock,
    ) -> Option<Unreachable> {
        let sessions = self.sessions();
        let distinct: std::collections::BTreeSet<_> = addresses.iter().collect();
        let tended = join_all(distinct.into_iter().map(async |address| {
            let known =
                sessions.iter().find(|session| session.address == *address && !session.is_broken());
            let session = match known {
                Some(session) => Ok(session.clone()),
                None => Session::open(topology, address).await.map(Arc::new),
            };
            let beat = match &session {
                // All processes go by the clock of the first partition's server.
                Ok(session) => session.beat((*address == addresses[0]).then_some(clock)).await,
                Err(error) => Err(error.clone()),
            };
            let session = session.ok().filter(|session| !session.is_broken());
            for (lane, _) in
                self.lanes.write().iter_mut().zip(addresses).filter(|(_, own)| *own == address)
            {
                lane.clone_from(&session);
            }
            beat.err().map(|cause| Unreachable::at(address, cause))
        }));
        tended.await.into_iter().flatten().next()
    }

    pub fn sessions(&self) -> Vec<Arc<Session>> {
        let mut sessions: Vec<_> = self.lanes.read().iter().flatten().cloned().collect();
        sessions.sort_by_key(Arc::as_ptr);
        sessions.dedup_by(|a, b| Arc::ptr_eq(a, b));
        sessions
    }

    pub fn lanes(&self) -> usize {
        self.lane_count
    }

    pub fn is_up(&self) -> bool {
        self.lanes
            .read()
            .iter()
            .all(|lane| lane.as_ref().is_some_and(|session| session.takes_writes()))
    }

    pub fn session(&self, partition: usize) -> Result<Arc<Session>, RedisError> {
        let session = self.lanes.read()[partition % self.lane_count].clone();
        session.filter(|session| !session.is_broken()).ok_or(RedisError::Away)
    }

    /// Runs a script at most once, with no timeout of its own.
    pub async fn run<T: FromRedisValue>(
        &self,
        session: &Session,
        partition: usize,
        script: &Script,
        keys: &[String],
        arguments: &(impl ToRedisArgs + Sync),
    ) -> Result<T, RedisError> {
        // While a slot moves, a cluster turns away a call that names a key it lacks. This key never
        // exists, so no script sees a partition of which only a part is there.
        let absent = self.cluster_homes.as_ref().map(|homes| format!("{}absent", homes[partition]));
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
        let result = match session.send(&command("EVALSHA", &script.hash)).await {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                session.send(&command("EVAL", script.source)).await
            }
            result => result,
        };
        result.map_err(|error| self.explain(session, error))
    }

    /// Runs a script for which no check is waiting.
    pub async fn script<T: FromRedisValue>(
        &self,
        partition: usize,
        script: &Script,
        keys: &[String],
        arguments: &(impl ToRedisArgs + Sync),
    ) -> Result<T, RedisError> {
        let running = async {
            loop {
                match self.run(&*self.session(partition)?, partition, script, keys, arguments).await
                {
                    Err(RedisError::Elsewhere) => sleep(PAUSE).await,
                    result => return result,
                }
            }
        };
        timeout(self.patience, running).await.unwrap_or(Err(RedisError::Silent))
    }

    pub async fn query<T: FromRedisValue>(
        &self,
        partition: usize,
        command: &Cmd,
    ) -> Result<T, RedisError> {
        let session = self.session(partition)?;
        let result =
            timeout(self.patience, session.send(command)).await.map_err(|_| RedisError::Silent)?;
        result.map_err(|error| self.explain(&session, error))
    }

    fn explain(&self, session: &Session, error: redis::RedisError) -> RedisError {
        let moved = error.code() == Some("MOVED");
        if moved || session.is_broken() {
            self.trouble.notify_one();
        }
        if moved || matches!(error.code(), Some("ASK" | "TRYAGAIN")) {
            RedisError::Elsewhere
        } else {
            RedisError::Failed(error)
        }
    }
}
