//! All that touches Redis: the script and the calls that combine checks for it, the segments that
//! carry admissions to the ledger, and the way back from the ledger to the counters.

mod call;
mod check;
mod claims;
mod connections;
mod decide;
mod fallback;
mod holds;
mod inspect;
mod lease;
mod loading;
mod merging;
mod outage;
mod posting;
mod queue;
mod raise;
mod recovery;
mod redis_keys;
mod reply;
mod scripts;
mod turns;
#[cfg(test)]
mod twin_tests;
mod unposted;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

pub use check::{
    Check, CheckResult, Claim, ClaimResult, Enforcement, Hold, IdempotencyKey, QuotaCounter,
    Verdict,
};
pub use claims::Claims;
pub use connections::{RedisError, RedisSettings, Unreachable};
pub use inspect::{RedisServer, inspect};
use kontingent_domain::{Duration, Time};
use kontingent_store::{Clock, Installation, Postgres, Store};
use parking_lot::Mutex;
pub use raise::CounterState;
use tokio::{runtime::Handle, task::JoinSet};

use crate::{
    connections::Link, fallback::Local, lease::Leases, loading::Seeding, outage::Outage,
    queue::Queue, redis_keys::Names, unposted::Journal,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Redis(#[from] RedisError),
    #[error("Postgres failed: {0}")]
    Postgres(#[from] sqlx::Error),
}

pub struct Counters {
    postgres: Postgres,
    clock: Clock,
    names: Names,
    link: Arc<Link>,
    deadline: std::time::Duration,
    /// One for each lane of the link.
    queues: Vec<Queue>,
    leases: Leases,
    seeding: Seeding,

    journal: Journal,
    room_for_plain: AtomicBool,
    room_for_named: AtomicBool,
    posting: tokio::sync::Mutex<()>,
    posting_fails: AtomicBool,
    discarding: Mutex<JoinSet<()>>,

    local: Mutex<Local>,
    outage: Mutex<Outage>,
    /// Counters to be raised, with when that was first and last asked for.
    owed: Mutex<foldhash::HashMap<QuotaCounter, (Instant, Instant)>>,
}

impl Counters {
    /// Connects, and starts the background tasks. What checks wait for runs on `fast`, the runtime
    /// that they come from, so that none crosses threads; the work with Postgres runs on this one.
    pub async fn start(
        store: &Store,
        installation: &Installation,
        redis: RedisSettings,
        deadline: Duration,
        fast: &Handle,
    ) -> Result<Arc<Self>, Unreachable> {
        let Store { postgres, clock } = store.clone();
        let names = Names::new(installation);

        let link = fast
            .spawn(Link::connect(redis, names.homes(), clock.clone(), deadline.into()))
            .await
            .expect("connecting does not panic")?;
        let counters = Arc::new(Self {
            queues: (0..link.lanes()).map(|_| Queue::new()).collect(),
            journal: Journal::new(clock.clone(), link.lanes(), deadline),
            postgres,
            clock,
            names,
            link,
            deadline: deadline.into(),
            leases: Leases::default(),
            seeding: Seeding::default(),
            room_for_plain: true.into(),
            room_for_named: true.into(),
            posting: Default::default(),
            posting_fails: false.into(),
            discarding: Mutex::default(),
            local: Mutex::default(),
            outage: Mutex::default(),
            owed: Mutex::default(),
        });
        for lane in 0..counters.queues.len() {
            counters.spawn_combiner(lane, fast);
        }
        counters.spawn_seeders();
        tokio::spawn(counters.clone().keep_posting());
        tokio::spawn(counters.clone().keep_raising());
        tokio::spawn(counters.clone().keep_forgetting());
        Ok(counters)
    }

    /// Whether every partition has a Redis that takes writes.
    pub fn redis_is_up(&self) -> bool {
        self.link.is_up()
    }

    pub fn any_redis_is_up(&self) -> bool {
        self.link.sessions().iter().any(|session| session.takes_writes())
    }

    /// Changes whenever a connection is made anew, after which any counter may be behind.
    pub fn connected_at_us(&self) -> i64 {
        self.link.sessions().iter().map(|session| session.began_us).max().unwrap_or_default()
    }

    /// How many checks wait for a call to Redis.
    pub fn waiting_checks(&self) -> usize {
        self.queues.iter().map(Queue::waiting).sum()
    }

    pub fn deadline(&self) -> std::time::Duration {
        self.deadline
    }

    /// Postgres cannot be reached, or does not take usage.
    pub fn ledger_is_down(&self) -> bool {
        self.posting_fails.load(Relaxed) || self.postgres.is_down() || self.postgres.is_read_only()
    }

    /// Since when this process has had usage that is not in the ledger.
    pub fn unposted_since(&self) -> Option<Time> {
        self.journal.oldest()
    }

    /// A test clock stands still, so keys must outlast what it says.
    fn least_ttl(&self) -> Duration {
        if self.clock.is_test() { Duration::days(1) } else { Duration(0) }
    }
}

fn pack(value: &impl serde::Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("a Vec takes anything")
}
