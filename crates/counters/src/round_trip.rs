//! Takes a check all the way, for `kontingent doctor`: through the script, a load from the ledger,
//! and a posting.

use std::{sync::Arc, time::Instant};

use futures_util::future::join_all;
use kontingent_domain::{Counter, Duration, Interval, Limit, SubscriptionId, TenantId};
use kontingent_ledger::{Account, Entry, Usage};

use crate::{Check, CheckResult, Claim, RegionCounters, Verdict};

/// Far above the id of any real tenant.
const FIRST_TENANT: i64 = 1 << 50;

impl RegionCounters {
    /// Admits a check in each partition. It has no items, so it leaves no line in the ledger. Returns
    /// whether all were admitted.
    pub async fn round_trip(self: &Arc<Self>, quota: Limit) -> sqlx::Result<bool> {
        let name = "doctor".parse().expect("it is a valid name");
        let (counter, now) = (Arc::new(Counter::new(name, quota, |_| None)), self.clock.now());
        let claim = Claim::one(counter, Interval { start: now, end: now + Duration::SECOND });
        let tenants = (FIRST_TENANT..).map(TenantId).take(self.redis_keys.partitions());
        let results = tenants.map(async |tenant| {
            let subscription = SubscriptionId(0);
            let account = Account { tenant, subscription, key: None, user: None, project: None };
            let entry = Some(Entry::Checked(Usage { account, at: now, items: Vec::new() }));
            let check = Arc::new(Check { entry, claims: vec![claim.clone()], ..Check::default() });
            self.decide_by(&check, Instant::now() + 3 * self.deadline).await
        });
        let is_admitted = |own: &CheckResult| own.verdict == Verdict::Admitted && !own.degraded;
        if !join_all(results).await.iter().all(is_admitted) {
            return Ok(false);
        }
        self.close().await?;
        Ok(true)
    }

    /// The last error with which Redis has refused a call.
    pub fn last_redis_error(&self) -> Option<String> {
        self.connections.last_error()
    }
}
