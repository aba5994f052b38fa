//! Bringing quota counters up to date after a settlement, an event or a refund. Such usage goes
//! straight to the ledger, so the counters in Redis are then raised to the ledger's totals.

use std::time::Duration;

use kontingent_counters::QuotaCounter;
use kontingent_domain::TenantId;
use kontingent_ledger::{Usage, totals::LedgerTotals};
use tokio::time::timeout;

use crate::{Enforcer, claims};

/// A raise gets this long, or a check's deadline if that is longer.
const RAISE_TIMEOUT: Duration = Duration::from_secs(1);

impl Enforcer {
    pub(crate) fn quota_counters_of<'a>(
        &self,
        usages: impl IntoIterator<Item = &'a Usage>,
    ) -> Vec<QuotaCounter> {
        claims::quota_counters(&self.snapshot.read(), usages, self.store.clock.now())
    }

    /// Raises the counters to `totals`, and frees the holds. Returns whether that worked. If not,
    /// the raise is retried in the background.
    ///
    /// `totals` has only the `reported` part of each counter. If `other_parts_changed`, or if an
    /// allowance is among them, the full totals are read from the ledger instead.
    pub(crate) async fn raise_counters(
        &self,
        quotas: &[QuotaCounter],
        mut totals: LedgerTotals,
        other_parts_changed: bool,
        ended_holds: &[(TenantId, u128)],
    ) -> bool {
        if other_parts_changed
            || quotas.iter().any(|quota| quota.filter.measure.allowance().is_some())
        {
            // A refund counts only up to the usage in the ledger, and other enforcers may still
            // have some unposted. So raise again once they have posted it.
            self.counters.raise_later(quotas);
            totals = self.ledger.run(self.counters.ledger_totals(quotas)).await.unwrap_or(totals);
        }
        let raising = timeout(
            self.counters.deadline().max(RAISE_TIMEOUT),
            self.counters.raise(quotas, &totals, ended_holds),
        );
        let raised = matches!(raising.await, Ok(Ok(_)));
        if !raised {
            self.counters.raise_later(quotas);
        }
        raised
    }
}

/// Whether any of this usage is from before one of the counters last restarted.
pub(crate) fn predates_restart<'a>(
    quotas: &[QuotaCounter],
    usages: impl Iterator<Item = &'a Usage>,
) -> bool {
    let restarted: Vec<_> = quotas
        .iter()
        .map(|quota| &quota.filter)
        .filter(|filter| filter.restart.is_some())
        .collect();
    usages.map(|usage| &usage.account).any(|account| {
        restarted.iter().any(|filter| {
            filter.tenant_id == account.tenant
                && filter.is_from_before_restart(account.subscription)
        })
    })
}
