//! Reads from the ledger what quota counters should hold, with this process's unposted usage.

use std::sync::Arc;

use kontingent_billing::credits;
use kontingent_domain::AllowanceOf;
use kontingent_ledger::totals::{self, LedgerTotal, LedgerTotals, Unposted, UsageFilter};

use crate::{QuotaCounter, RegionCounters};

impl RegionCounters {
    /// The counters' ledger totals, including all of this process's own admissions. Those are
    /// posted first, or added from memory if that fails.
    pub async fn ledger_totals(
        self: &Arc<Self>,
        quotas: &[QuotaCounter],
    ) -> sqlx::Result<LedgerTotals> {
        let LedgerTotals { totals, ended_reservations } =
            self.ledger_totals_within(quotas, None).await?;
        Ok(LedgerTotals { totals: totals.into_iter().flatten().collect(), ended_reservations })
    }

    /// Like `ledger_totals`, but `None` for a counter that has more than `most_lines` to add up.
    pub(crate) async fn ledger_totals_within(
        self: &Arc<Self>,
        quotas: &[QuotaCounter],
        most_lines: Option<i64>,
    ) -> sqlx::Result<LedgerTotals<Option<LedgerTotal>>> {
        let filters: Vec<_> = quotas.iter().map(|quota| quota.filter.clone()).collect();
        self.post_in_earlier_homes(&filters).await;
        let cannot_post = self.unposted.has_usage_for(&filters)
            && (self.ledger_is_down() || self.flush().await.is_err());
        let unposted =
            if cannot_post { self.unposted.totals(&filters) } else { Unposted::default() };
        let reading = totals::read(&self.postgres.pool, &filters, &unposted, most_lines);
        let mut read = self.postgres.unless_down(reading).await?;
        self.postgres.unless_down(self.add_credit_allowances(&filters, &mut read.totals)).await?;
        Ok(read)
    }

    /// If a tenant has just moved, its latest admissions are in another region's segments.
    async fn post_in_earlier_homes(self: &Arc<Self>, filters: &[UsageFilter]) {
        let all = self.all_regions.read().clone();
        for other in all.iter().filter(|other| !Arc::ptr_eq(other, self)) {
            if !other.ledger_is_down() && other.unposted.has_usage_for(filters) {
                let _ = other.flush().await;
            }
        }
    }

    /// Fills in the allowances that are a balance of credit, unless their totals were skipped.
    async fn add_credit_allowances(
        &self,
        filters: &[UsageFilter],
        totals: &mut [Option<LedgerTotal>],
    ) -> sqlx::Result<()> {
        let of_credit = filters.iter().zip(totals).filter_map(|(filter, total)| {
            match filter.measure.allowance()?.of {
                AllowanceOf::Credit { currency, scale, today, .. } => {
                    Some(((filter.tenant_id, currency, today), (scale, total.as_mut()?)))
                }
                AllowanceOf::Quota(_) => None,
            }
        });
        let (wanted, totals): (Vec<_>, Vec<_>) = of_credit.unzip();
        if wanted.is_empty() {
            return Ok(());
        }
        let standings =
            credits::standings(&mut *self.postgres.snapshot().await?, &wanted, self.clock.now())
                .await?;
        for ((scale, total), standing) in totals.into_iter().zip(standings) {
            total.reported =
                standing.map_or(0, |standing| scale.within_balance(standing.allowance));
        }
        Ok(())
    }
}
