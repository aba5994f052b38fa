//! The decision: from a request, by way of the catalog in memory and the counters, to an answer.

mod alerts;
mod claims;
mod decide;
mod decision;
mod events;
mod explain;
pub mod grpc;
mod headers;
pub mod http;
mod jwt;
mod metrics;
mod quota;
mod reconcile;
mod refusals;
mod request;
mod reservation;
mod retries;
mod settling;
mod snapshot;

use std::sync::Arc;

pub use decision::{Decision, LimitState};
pub use explain::Level;
use kontingent_catalog::feed::Feed;
use kontingent_counters::Counters;
pub use kontingent_counters::{Claim, ClaimResult};
use kontingent_domain::Duration;
use kontingent_store::{Keyring, Store};
use parking_lot::RwLock;
pub use quota::{Quota, QuotaLimit};
pub use reconcile::{Mismatch, Reconciled};
pub use request::{Caller, CheckRequest, Requested};
use tokio::{
    sync::{Mutex, Semaphore, watch},
    time::timeout,
};

use crate::{
    alerts::Alerts, jwt::Verifier, metrics::Metrics, reservation::Signer, snapshot::Snapshot,
};

/// Settlements and events leave the rest of the pool to posting and seeding, which checks wait for.
const LEDGER_WRITERS: usize = 4;

pub struct Settings {
    pub keyring: Keyring,
    /// For how long an admitted idempotency key is remembered.
    pub idempotency_window: Duration,
}

pub struct Enforcer {
    pub store: Store,
    pub counters: Arc<Counters>,
    pub settings: Settings,
    signer: Signer,
    snapshot: RwLock<Snapshot>,
    /// Changes whenever the snapshot has.
    updated: watch::Sender<()>,
    alerts: Alerts,
    verifier: Verifier,
    ledger_writers: Semaphore,
    /// One for each of the ledger's locks.
    tenant_turns: Vec<Mutex<()>>,
    metrics: Metrics,
}

impl Enforcer {
    /// Loads the catalog, and follows its changes from then on.
    pub async fn start(
        store: Store,
        counters: Arc<Counters>,
        settings: Settings,
    ) -> sqlx::Result<Arc<Self>> {
        let (mut feed, everything) = Feed::open(&store.postgres, counters.deadline()).await?;
        let snapshot = RwLock::default();
        snapshot::update(&snapshot, everything);
        let enforcer = Arc::new(Self {
            verifier: Verifier::new(store.clock.clone()),
            signer: Signer::new(&settings.keyring),
            updated: watch::Sender::new(()),
            alerts: Alerts::default(),
            store,
            counters,
            settings,
            snapshot,
            ledger_writers: Semaphore::new(LEDGER_WRITERS),
            tenant_turns: (0..kontingent_ledger::TENANT_LOCKS).map(|_| Mutex::default()).collect(),
            metrics: Metrics::new(),
        });
        enforcer.verifier.follow(&enforcer.snapshot.read().globals.issuers);
        let follower = enforcer.clone();
        tokio::spawn(async move {
            loop {
                let update = feed.next().await;
                if !update.keys.is_empty() {
                    follower.snapshot.write().forget_retired_secrets(follower.store.clock.now());
                }
                update
                    .globals
                    .iter()
                    .for_each(|globals| follower.verifier.follow(&globals.issuers));
                snapshot::update(&follower.snapshot, update);
                follower.updated.send_replace(());
            }
        });
        tokio::spawn(enforcer.clone().keep_alerting());
        Ok(enforcer)
    }

    /// Waits until this process knows the catalog as it is now: for a second, or a longer deadline.
    pub async fn catch_up(&self) {
        let waiting = async {
            let revision = self.store.revision().await.ok()?;
            self.updated
                .subscribe()
                .wait_for(|()| self.snapshot.read().revision >= revision)
                .await
                .ok()
                .map(drop)
        };
        let _ = timeout(self.counters.deadline().max(Duration::SECOND.into()), waiting).await;
    }

    /// Posts the usage of enforcers that have died or are paused.
    pub async fn recover(&self) -> Result<(), kontingent_counters::Error> {
        self.metrics.recovered.inc_by(self.counters.recover().await? as u64);
        Ok(())
    }
}
