//! Records a batch of settlements, events and refunds. They go straight to the ledger, in one
//! transaction. The counters in Redis are then raised to the ledger's totals.

use std::time::Duration;

use foldhash::HashSet;
use kontingent_counters::{Correction, QuotaCounter};
use kontingent_domain::TenantId;
use kontingent_ledger::{
    self as ledger, Source, Usage,
    reports::{self, EndOutcome, Recorded, Report, Sharing},
    totals::LedgerTotals,
};
use tokio::time::timeout;

use crate::{Enforcer, claims, report_queue::Pending};

/// A raise gets this long, or a check's deadline if that is longer.
const RAISE_TIMEOUT: Duration = Duration::from_secs(1);

/// What the ledger made of a batch.
pub(crate) struct Written {
    pub recorded: Vec<Recorded>,
    quotas: Vec<QuotaCounter>,
    totals: LedgerTotals,
}

impl Enforcer {
    pub(crate) async fn write_reports(
        &self,
        batch: &[&Pending],
        sharing: Sharing,
    ) -> sqlx::Result<Written> {
        let quotas = self.quota_counters_of(batch.iter().copied());
        let filters: Vec<_> = quotas.iter().map(|quota| quota.filter.clone()).collect();
        let all: Vec<_> = batch.iter().map(|pending| &pending.report).collect();
        let recording = reports::record(&self.store.postgres.pool, &all, &filters, sharing);
        let (recorded, totals) = self.ledger.run(recording).await?;
        Ok(Written { recorded, quotas, totals })
    }

    /// Returns the reservations whose holds it has freed, for `mark_freed`.
    pub(crate) async fn follow_in_counters(
        &self,
        batch: &[&Pending],
        Written { recorded, quotas, totals }: &Written,
    ) -> Vec<u128> {
        let to_reread = self.counters_to_reread(batch, recorded, quotas);
        let mut holds: Vec<_> = batch.iter().filter_map(|pending| pending.hold()).collect();
        // If a raise fails, the holds are not marked as freed, and `expire_holds` finds them.
        if totals.is_partial() && !self.raise_with_newer_catalog(batch, quotas).await {
            holds.clear();
        }
        if !self.raise_counters(quotas, totals, &to_reread, &holds).await {
            holds.clear();
        }
        let corrections: Vec<_> = batch
            .iter()
            .zip(recorded)
            .flat_map(|(pending, own)| self.corrections(pending, *own))
            .collect();
        let _ = timeout(RAISE_TIMEOUT, self.counters.correct(&corrections)).await;
        self.watch_reported_usage(batch.iter().flat_map(|pending| pending.report.usages()));
        holds.into_iter().map(|(_, id)| id).collect()
    }

    pub(crate) async fn mark_freed(&self, reservations: &[u128]) {
        if !reservations.is_empty() {
            let _ =
                self.ledger.run(ledger::mark_freed(&self.store.postgres.pool, reservations)).await;
        }
    }

    /// Those of `quotas` for which the `reported` part of a total is not enough.
    fn counters_to_reread(
        &self,
        batch: &[&Pending],
        recorded: &[Recorded],
        quotas: &[QuotaCounter],
    ) -> Vec<QuotaCounter> {
        let restarted: Vec<_> =
            quotas.iter().filter(|quota| quota.filter.restart.is_some()).collect();
        let changing = batch
            .iter()
            .zip(recorded)
            .filter(|(pending, own)| changes_other_parts(pending, **own, &restarted));
        let mut all = self.quota_counters_of(changing.map(|(pending, _)| *pending));
        all.extend(
            quotas.iter().filter(|quota| quota.filter.measure.allowance().is_some()).cloned(),
        );
        all
    }

    fn quota_counters_of<'a>(&self, batch: impl Iterator<Item = &'a Pending>) -> Vec<QuotaCounter> {
        claims::quota_counters(
            &self.snapshot.read(),
            batch.flat_map(Pending::usages),
            self.store.clock.now(),
        )
    }

    /// For when another enforcer has heard of a change to the catalog before this one, so that the totals
    /// of `quotas` were partial. Returns whether the counters now have whole totals.
    async fn raise_with_newer_catalog(&self, batch: &[&Pending], quotas: &[QuotaCounter]) -> bool {
        let mut tried = HashSet::from_iter(quotas.iter().cloned());
        while self.catch_up().await {
            let newer = self.quota_counters_of(batch.iter().copied());
            // Waiting would not help: that plan has no prices, has not begun, or was cancelled at the last moment.
            if newer.iter().all(|quota| tried.contains(quota)) {
                return true;
            }
            let Some(totals) = self.full_totals(&newer).await else { break };
            let is_raised = self.raise_counters(&newer, &totals, &[], &[]).await;
            if !is_raised || !totals.is_partial() {
                return is_raised;
            }
            tried.extend(newer);
        }
        false
    }

    async fn full_totals(&self, quotas: &[QuotaCounter]) -> Option<LedgerTotals> {
        // Until posting works again, a check that was given back is both in the ledger and unposted.
        if self.counters.ledger_is_down() {
            return None;
        }
        self.ledger.run(self.counters.ledger_totals(quotas)).await.ok()
    }

    /// Raises the counters to `totals`, and frees the holds. Returns whether that worked. If not,
    /// the raise is retried in the background.
    ///
    /// `totals` has only the `reported` part of each counter. Those `to_reread` get their full totals first.
    async fn raise_counters(
        &self,
        quotas: &[QuotaCounter],
        totals: &LedgerTotals,
        to_reread: &[QuotaCounter],
        ended_holds: &[(TenantId, u128)],
    ) -> bool {
        let mut full = None;
        if !to_reread.is_empty() {
            // A refund counts only up to the usage in the ledger, and other enforcers may still
            // have some unposted. So raise again once they have posted it.
            self.counters.raise_later(to_reread);
            full = self.full_totals(to_reread).await;
        }
        let raising = async {
            if let Some(full) = &full {
                self.counters.raise(to_reread, full, &[]).await?;
            }
            self.counters.raise(quotas, totals, ended_holds).await
        };
        let raised = matches!(
            timeout(self.counters.deadline().max(RAISE_TIMEOUT), raising).await,
            Ok(Ok(_))
        );
        if !raised {
            self.counters.raise_later(quotas);
        }
        raised
    }

    /// The ledger takes one settlement or cancellation for each reservation, so each is corrected once.
    fn corrections(&self, pending: &Pending, recorded: Recorded) -> Vec<Correction> {
        match (&pending.report, &pending.reservation, recorded) {
            (
                Report::End(end),
                Some(reservation),
                Recorded::End(EndOutcome::New | EndOutcome::Corrected),
            ) if end.is_final => claims::corrections(
                &self.snapshot.read(),
                reservation,
                &end.billed.items,
                self.store.clock.now(),
            ),
            _ => Vec::new(),
        }
    }
}

/// Whether it may change more of a total than its `reported` part. A refund may, and so may the
/// correction of an expired reservation, and usage from before a counter last restarted.
fn changes_other_parts(pending: &Pending, recorded: Recorded, restarted: &[&QuotaCounter]) -> bool {
    let predates_restart = |Usage { account, .. }: &Usage| {
        let mut filters = restarted.iter().map(|quota| &quota.filter);
        filters.any(|filter| {
            filter.tenant_id == account.tenant
                && filter.is_from_before_restart(account.subscription)
        })
    };
    matches!(pending.report, Report::Events(Source::Refunded, _) | Report::GiveBack(_))
        || recorded == Recorded::End(EndOutcome::Corrected)
        || pending.report.usages().any(predates_restart)
}
