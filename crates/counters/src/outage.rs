//! Answers a check that Redis cannot decide. Depending on its `on_outage`, it is `Unavailable`, or
//! is decided in memory by `fallback.rs`.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use kontingent_domain::OnOutage;
use kontingent_ledger::{Entry, ReservationEnd, Usage};
use tokio::time::{sleep, timeout_at};

use crate::{Check, CheckResult, RegionCounters, Verdict, fallback::FallbackCounters};

/// How often a quota in the fallback is raised to its ledger total, which has the other enforcers'
/// admissions.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_secs(1);
/// The fallback is emptied once Redis has decided every check for this long.
const LINGER: Duration = Duration::from_secs(60);

impl RegionCounters {
    pub(crate) async fn decide_without_redis(
        &self,
        check: &Check,
        deadline: Instant,
    ) -> CheckResult {
        if check.on_outage == OnOutage::Deny {
            return self.unavailable(check);
        }
        self.refresh_fallback_quotas(check, deadline).await;
        let (verdict, claim_results) = self.fallback.lock().decide(check, self.clock.now());
        if verdict == Verdict::Admitted && !check.dry_run {
            // A reservation is recorded as if it had expired. Its settlement corrects that.
            check.entry.iter().for_each(|entry| self.record(entry));
        } else {
            self.cancel_reservation(check);
        }
        CheckResult { verdict, claim_results, degraded: true }
    }

    pub(crate) fn unavailable(&self, check: &Check) -> CheckResult {
        self.cancel_reservation(check);
        CheckResult {
            verdict: Verdict::Unavailable,
            claim_results: Vec::new(),
            degraded: self.ledger_is_down(),
        }
    }

    /// Redis may have admitted a reservation whose caller we are refusing, and that must not be
    /// billed when it expires. With an idempotency key, the caller's retry takes the reservation
    /// over instead.
    fn cancel_reservation(&self, check: &Check) {
        if let (Some(Entry::Ended(expiry)), None) = (&check.entry, &check.idempotency_key) {
            let billed = Usage { items: Vec::new(), ..expiry.billed.clone() };
            self.record(&Entry::Ended(ReservationEnd { billed, is_final: true, ..*expiry }));
        }
    }

    fn record(&self, entry: &Entry) {
        self.unposted.record_in_memory(self.ledger_is_down(), |contents| contents.add(entry));
    }

    async fn refresh_fallback_quotas(&self, check: &Check, deadline: Instant) {
        let quotas = check.claims.iter().filter_map(|claim| claim.quota(check.account()?));
        let mut stale: Vec<_> = quotas.collect();
        self.raise_later(&stale);
        {
            let mut outage = self.outage.lock();
            outage.last_check = Some(Instant::now());
            stale.retain(|quota| {
                outage.refreshed.get(quota).is_none_or(|at| at.elapsed() > REFRESH_INTERVAL)
            });
        }
        if stale.is_empty() || self.postgres.is_down() {
            return;
        }
        let reading = self.load(stale.iter().map(|quota| (quota.clone(), 0)).collect());
        let Ok(Ok(totals)) = timeout_at(deadline.into(), reading).await else { return };
        for (quota, total) in stale.into_iter().zip(totals) {
            let key = (quota.filter.tenant_id, quota.scope, quota.cell);
            match quota.filter.measure.allowance() {
                Some(_) => {
                    self.fallback.lock().set_allowance(key, total.used(), quota.filter.ends_at)
                }
                None => self.fallback.lock().raise(key, total.used(), quota.filter.ends_at),
            }
            self.outage.lock().refreshed.insert(quota, Instant::now());
        }
    }

    pub(crate) async fn keep_pruning_fallback(self: Arc<Self>) {
        loop {
            sleep(TICK).await;
            let mut outage = self.outage.lock();
            outage.refreshed.retain(|_, at| at.elapsed() <= REFRESH_INTERVAL);
            if outage
                .last_check
                .take_if(|at| at.elapsed() > LINGER && self.connections.is_up())
                .is_some()
            {
                *self.fallback.lock() = FallbackCounters::default();
            }
            self.fallback.lock().forget_expired(self.clock.now());
        }
    }
}
