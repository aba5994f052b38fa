//! Counts the checks that arrive in this process's region, by tenant. They only inform the operator, so
//! counts that cannot be written are dropped.

use std::{sync::Arc, time::Duration};

use kontingent_counters::Check;
use kontingent_ledger::arrivals;
use tokio::time::sleep;

use crate::Enforcer;

const WRITE_EVERY: Duration = Duration::from_secs(10);

impl Enforcer {
    pub(crate) fn count_arrival(&self, check: &Check) {
        if let (Some(_), Some(account)) = (self.counters.own_region(), check.account()) {
            *self.arrivals.lock().entry(account.tenant.live()).or_default() += 1;
        }
    }

    pub(crate) async fn keep_writing_arrivals(self: Arc<Self>) {
        loop {
            sleep(WRITE_EVERY).await;
            self.write_arrivals().await;
        }
    }

    pub async fn write_arrivals(&self) {
        let checks = std::mem::take(&mut *self.arrivals.lock());
        if let Some(region) = self.counters.own_region().filter(|_| !checks.is_empty()) {
            let (pool, now) = (&self.store.postgres.pool, self.store.clock.now());
            let _ = self.ledger.run(arrivals::add(pool, region, &checks, now)).await;
        }
    }
}
