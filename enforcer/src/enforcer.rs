//! The state that all of the enforcer's work shares. Other files add its methods, by topic.

use std::sync::Arc;

use foldhash::HashMap;
use kontingent_counters::{Counters, RegionId};
use kontingent_domain::{Duration, TenantId};
use kontingent_store::{Keyring, Store};
use parking_lot::{Mutex, RwLock};
use tokio::{
    sync::{Semaphore, watch},
    time::timeout,
};

use crate::{
    alerts::AlertQueue, challenge::ChallengeSigner, jwt::Verifier, ledger_access::LedgerAccess,
    metrics::Metrics, receipt::ReceiptSigner, report_queue::ReportQueue, reservation::Signer,
    snapshot::Snapshot,
};

pub struct Settings {
    pub keyring: Keyring,
    /// For how long an admitted idempotency key is remembered.
    pub idempotency_window: Duration,
}

pub struct Enforcer {
    pub store: Store,
    pub counters: Arc<Counters>,
    pub settings: Settings,
    pub(crate) reservation_signer: Signer,
    pub(crate) receipt_signer: ReceiptSigner,
    pub(crate) challenge_signer: ChallengeSigner,
    pub(crate) arrivals: Mutex<HashMap<TenantId, i64>>,
    pub(crate) reports: Arc<ReportQueue>,
    /// Has a permit for each further outcome that can be accepted.
    pub(crate) unrecorded_outcomes: Arc<Semaphore>,
    pub(crate) snapshot: RwLock<Snapshot>,
    pub(crate) snapshot_changed: watch::Sender<()>,
    pub(crate) alerts: AlertQueue,
    pub(crate) jwt_verifier: Verifier,
    pub(crate) ledger: LedgerAccess,
    pub(crate) metrics: Metrics,
}

impl Enforcer {
    /// Waits until the snapshot has every catalog change committed so far. Gives up after a second,
    /// or after a check's deadline if that is longer. Returns whether it has them.
    pub async fn catch_up(&self) -> bool {
        let waiting = async {
            let revision = self.store.revision().await.ok()?;
            self.snapshot_changed
                .subscribe()
                .wait_for(|()| self.snapshot.read().revision >= revision)
                .await
                .ok()
                .map(drop)
        };
        let patience = self.counters.deadline().max(Duration::SECOND.into());
        matches!(timeout(patience, waiting).await, Ok(Some(())))
    }

    /// Tries to post what this process has admitted, so that a read of the ledger includes it.
    pub async fn post_own_usage(&self) {
        let _ = timeout(Duration::SECOND.into(), self.counters.flush()).await;
    }

    /// Posts the segments that dead or paused enforcers have left in Redis.
    pub async fn recover_segments(
        &self,
        region: RegionId,
    ) -> Result<(), kontingent_counters::Error> {
        self.metrics
            .recovered_segments
            .inc_by(self.counters.in_region(region).recover().await? as u64);
        Ok(())
    }
}
