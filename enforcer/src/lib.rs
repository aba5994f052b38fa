//! The decision: from a request, by way of the catalog in memory and the counters, to an answer.

mod ask;
mod claims;
mod code;
mod decision;
mod events;
mod headers;
pub mod http;
mod jwt;
mod metrics;
mod prepare;
mod problem;
mod reconcile;
mod reservation;
mod settling;
mod snapshot;

use std::sync::Arc;

pub use ask::{Ask, What, Who};
pub use decision::Decision;
use kontingent_catalog::{Catalog, feed::Feed};
use kontingent_counters::Counters;
use kontingent_domain::Duration;
use parking_lot::RwLock;
pub use problem::{Problem, RequestId};
pub use reconcile::{Mismatch, Reconciled};
pub use reservation::Signer;
use tokio::sync::Semaphore;

use crate::{jwt::Verifier, metrics::Metrics, snapshot::Snapshot};

/// Settlements and events leave the rest of the pool to posting and seeding, which checks wait for.
const LEDGER_WRITERS: usize = 4;

pub struct Settings {
    pub signer: Signer,
    /// For how long an admitted idempotency key is remembered.
    pub idempotency_window: Duration,
}

pub struct Enforcer {
    pub catalog: Catalog,
    pub counters: Arc<Counters>,
    settings: Settings,
    snapshot: RwLock<Snapshot>,
    verifier: Verifier,
    ledger_writers: Semaphore,
    metrics: Metrics,
}

impl Enforcer {
    /// Loads the catalog, and follows its changes from then on.
    pub async fn start(
        catalog: Catalog,
        counters: Arc<Counters>,
        settings: Settings,
    ) -> sqlx::Result<Arc<Self>> {
        let (mut feed, everything) = Feed::open(&catalog.postgres).await?;
        let snapshot = RwLock::default();
        snapshot::update(&snapshot, everything);
        let enforcer = Arc::new(Self {
            verifier: Verifier::new(catalog.clock.clone()),
            catalog,
            counters,
            settings,
            snapshot,
            ledger_writers: Semaphore::new(LEDGER_WRITERS),
            metrics: Metrics::new(),
        });
        enforcer.verifier.follow(&enforcer.snapshot.read().shared.issuers);
        let follower = enforcer.clone();
        tokio::spawn(async move {
            loop {
                let update = feed.next().await;
                update.shared.iter().for_each(|shared| follower.verifier.follow(&shared.issuers));
                snapshot::update(&follower.snapshot, update);
            }
        });
        Ok(enforcer)
    }

    /// Posts the usage of enforcers that have died or are paused.
    pub async fn recover(&self) -> Result<(), kontingent_counters::Error> {
        self.metrics.recovered.inc_by(self.counters.recover().await? as u64);
        Ok(())
    }
}
