//! Limits on the enforcer's own queries to the ledger: how many run at once, and for how long.

use std::{io, time::Duration};

use kontingent_domain::TenantId;
use kontingent_ledger::TENANT_LOCKS;
use kontingent_store::Store;
use tokio::{
    sync::{Mutex, Semaphore},
    time::timeout,
};

/// Leaves the rest of the pool for posting and for loading counters, which checks wait for.
const MAX_CONCURRENT: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct LedgerAccess {
    store: Store,
    slots: Semaphore,
    /// One for each of the ledger's locks on tenants.
    tenant_locks: Vec<Mutex<()>>,
}

impl LedgerAccess {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            slots: Semaphore::new(MAX_CONCURRENT),
            tenant_locks: (0..TENANT_LOCKS).map(|_| Mutex::default()).collect(),
        }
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

    /// Like `run`, for writing a tenant's usage. The ledger takes such writes one at a time for each
    /// tenant. They queue here instead, so that one tenant's flood does not fill all the slots.
    pub async fn run_for_tenant<T>(
        &self,
        tenant: Option<TenantId>,
        work: impl Future<Output = sqlx::Result<T>>,
    ) -> sqlx::Result<T> {
        let lock = &self.tenant_locks[tenant.map_or(0, |tenant| tenant.0 as usize) % TENANT_LOCKS];
        let _guard = timeout(TIMEOUT, lock.lock()).await.map_err(io::Error::from)?;
        self.run(work).await
    }
}
