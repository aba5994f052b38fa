//! Starting an enforcer and its background tasks.

use std::sync::Arc;

use kontingent_catalog::feed::{Feed, Tenant, Update};
use kontingent_counters::Counters;
use kontingent_store::Store;
use parking_lot::RwLock;
use tokio::sync::{Semaphore, watch};

use crate::{
    Enforcer, Settings, alerts::AlertQueue, challenge::ChallengeSigner, jwt::Verifier,
    ledger_access::LedgerAccess, metrics::Metrics, outcomes::MAX_UNRECORDED,
    receipt::ReceiptSigner, report_queue::ReportQueue, reservation::Signer, snapshot,
};

impl Enforcer {
    /// Loads the catalog, and follows its changes from then on.
    pub async fn start(
        store: Store,
        counters: Arc<Counters>,
        settings: Settings,
    ) -> sqlx::Result<Arc<Self>> {
        let (feed, whole_catalog) = Feed::open(&store.postgres, counters.deadline()).await?;
        let snapshot = RwLock::default();
        set_homes(&counters, &whole_catalog);
        snapshot::update(&snapshot, whole_catalog);

        let enforcer = Arc::new(Self {
            challenge_signer: ChallengeSigner::new(&settings.keyring),
            arrivals: Default::default(),
            reports: ReportQueue::new(),
            receipt_signer: ReceiptSigner::new(&settings.keyring),
            unrecorded_outcomes: Arc::new(Semaphore::new(MAX_UNRECORDED as usize)),
            jwt_verifier: Verifier::new(store.clock.clone()),
            reservation_signer: Signer::new(&settings.keyring),
            snapshot_changed: watch::Sender::new(()),
            alerts: AlertQueue::default(),
            ledger: LedgerAccess::new(store.clone()),
            store,
            counters,
            settings,
            snapshot,
            metrics: Metrics::new(),
        });
        enforcer.jwt_verifier.set_issuers(&enforcer.snapshot.read().globals.issuers);
        tokio::spawn(enforcer.clone().follow_catalog(feed));
        tokio::spawn(enforcer.clone().keep_publishing_alerts());
        tokio::spawn(enforcer.clone().keep_recording());
        tokio::spawn(enforcer.clone().keep_writing_arrivals());
        Ok(enforcer)
    }

    async fn follow_catalog(self: Arc<Self>, mut feed: Feed) {
        loop {
            let update = feed.next().await;
            if !update.keys.is_empty() {
                self.snapshot.write().forget_retired_secrets(self.store.clock.now());
            }
            if let Some(globals) = &update.globals {
                self.jwt_verifier.set_issuers(&globals.issuers);
            }
            set_homes(&self.counters, &update);
            snapshot::update(&self.snapshot, update);
            self.snapshot_changed.send_replace(());
        }
    }
}

/// It comes before the snapshot's update, so that no check finds a new tenant without its home.
fn set_homes(counters: &Counters, update: &Update) {
    for Tenant { record, home, .. } in &update.tenants {
        match record.deleted_at {
            None => counters.set_home(record.id, home.as_deref(), record.moves),
            Some(_) => counters.forget_home(record.id),
        }
    }
}
