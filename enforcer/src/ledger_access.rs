//! Limits on the enforcer's own queries to the ledger: how many run at once, and for how long.

use std::{io, time::Duration};

use kontingent_store::Store;
use tokio::{sync::Semaphore, time::timeout};

/// Leaves the rest of the pool for posting and for loading counters, which checks wait for.
pub(crate) const MAX_CONCURRENT: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct LedgerAccess {
    store: Store,
    slots: Semaphore,
}

impl LedgerAccess {
    pub fn new(store: Store) -> Self {
        Self { store, slots: Semaphore::new(MAX_CONCURRENT) }
    }

    /// Runs `work` once a slot is free. The timeout includes the wait.
    pub fn run<T>(
        &self,
        work: impl Future<Output = sqlx::Result<T>>,
    ) -> impl Future<Output = sqlx::Result<T>> {
        let work = Box::pin(work);
        let limited = timeout(TIMEOUT, async {
            let _slot = self.slots.acquire().await;
            work.await
        });
        self.store.postgres.unless_down(async { limited.await.map_err(io::Error::from)? })
    }
}
