//! The state that a process keeps for one region's Redis, and its health. Regions share no queue,
//! segment or task, so none can hold up another. The files that work on this state each add their own
//! methods.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use foldhash::HashMap;
use kontingent_domain::Duration;
use kontingent_store::{Clock, Postgres};
use parking_lot::{Mutex, RwLock};
use tokio::task::JoinSet;

use crate::{
    QuotaCounter, connections::Connections, fallback::FallbackCounters,
    leased_tokens::LeasedTokens, load_queue::LoadQueue, queue::Queue, redis_keys::RedisKeys,
    unposted::UnpostedSegments,
};

/// Those that have started so far. The process's own region comes first.
pub(crate) type AllRegions = Arc<RwLock<Vec<Arc<RegionCounters>>>>;

pub struct RegionCounters {
    pub(crate) all_regions: AllRegions,
    /// Whether its Redis is in another region than this process.
    pub(crate) is_remote: bool,
    pub(crate) postgres: Postgres,
    pub(crate) clock: Clock,
    pub(crate) redis_keys: RedisKeys,
    pub(crate) connections: Arc<Connections>,
    pub(crate) deadline: std::time::Duration,
    /// One for each lane (see `Connections`).
    pub(crate) queues: Vec<Queue>,
    pub(crate) leased_tokens: LeasedTokens,
    pub(crate) load_queue: LoadQueue,
    pub(crate) pending_raises: Mutex<HashMap<QuotaCounter, PendingRaise>>,

    pub(crate) unposted: UnpostedSegments,
    /// The latest answer of `UnpostedSegments::room`, so that a check need not work it out.
    pub(crate) has_room: AtomicBool,
    pub(crate) has_room_for_ids: AtomicBool,
    pub(crate) posting_lock: tokio::sync::Mutex<()>,
    pub(crate) posting_fails: AtomicBool,
    /// The tasks that delete Redis's copies of posted segments.
    pub(crate) discarding: Mutex<JoinSet<()>>,

    pub(crate) fallback: Mutex<FallbackCounters>,
    pub(crate) outage: Mutex<Outage>,
}

/// A request to raise a counter to its ledger total soon.
pub(crate) struct PendingRaise {
    pub first_requested: Instant,
    pub last_requested: Instant,
}

/// What has happened lately without Redis.
#[derive(Default)]
pub(crate) struct Outage {
    /// When each quota in the fallback was last raised to its ledger total.
    pub refreshed: HashMap<QuotaCounter, Instant>,
    pub last_check: Option<Instant>,
}

impl RegionCounters {
    /// Whether every partition has a Redis that takes writes.
    pub fn redis_is_up(&self) -> bool {
        self.connections.is_up()
    }

    pub(crate) fn any_redis_is_up(&self) -> bool {
        self.connections.all().iter().any(|connection| connection.takes_writes())
    }

    /// When the newest connection to Redis was made. After a reconnect, any counter may be behind.
    pub fn connected_at_us(&self) -> i64 {
        self.connections
            .all()
            .iter()
            .map(|connection| connection.connected_at_us)
            .max()
            .unwrap_or_default()
    }

    pub(crate) fn waiting_checks(&self) -> usize {
        self.queues.iter().map(Queue::len).sum()
    }

    /// Whether Postgres cannot be reached, or does not accept usage.
    pub(crate) fn ledger_is_down(&self) -> bool {
        self.posting_fails.load(Relaxed) || self.postgres.is_down() || self.postgres.is_read_only()
    }

    /// The shortest lifetime to give a key. A test clock stands still while Redis expires keys by
    /// real time, so under one they must be kept longer.
    pub(crate) fn min_ttl(&self) -> Duration {
        if self.clock.is_test() { Duration::days(1) } else { Duration(0) }
    }
}
