//! What a check gets when Redis cannot decide it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use kontingent_domain::OnOutage;
use kontingent_ledger::{Entry, ReservationEnd, Usage};
use tokio::time::{sleep, timeout_at};

use crate::{Check, CheckResult, Counters, QuotaCounter, Verdict, fallback::Local};

/// How often a quota looks at the ledger meanwhile, where other enforcers' admissions turn up.
const REFRESH: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_secs(1);
/// The counts in memory are dropped once Redis has decided everything for this long.
const LINGER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Outage {
    /// When each quota that decides from memory last had a figure from the ledger.
    refreshed: HashMap<QuotaCounter, Instant>,
    last_check: Option<Instant>,
}

impl Counters {
    pub(crate) async fn decide_without_redis(
        &self,
        check: &Check,
        deadline: Instant,
    ) -> CheckResult {
        if check.on_outage == OnOutage::Deny {
            return self.unavailable(check);
        }
        self.refresh_local_quotas(check, deadline).await;
        let (verdict, claim_results) = self.local.lock().decide(check, self.clock.now());
        if verdict == Verdict::Admitted && !check.dry_run {
            // A reservation is booked as if it had expired, which its settlement then corrects.
            check.entry.iter().for_each(|entry| self.book(entry));
        } else {
            self.cancel(check);
        }
        CheckResult { verdict, claim_results, degraded: true }
    }

    pub(crate) fn unavailable(&self, check: &Check) -> CheckResult {
        self.cancel(check);
        CheckResult {
            verdict: Verdict::Unavailable,
            claim_results: Vec::new(),
            degraded: self.ledger_is_down(),
        }
    }

    /// Redis may hold a reservation whose caller was refused, and it must not be billed on expiry.
    /// Under an idempotency key, the caller's retry takes it over instead.
    fn cancel(&self, check: &Check) {
        if let (Some(Entry::Ended(expiry)), None) = (&check.entry, &check.idempotency_key) {
            let billed = Usage { items: Vec::new(), ..expiry.billed.clone() };
            self.book(&Entry::Ended(ReservationEnd { billed, is_final: true, ..*expiry }));
        }
    }

    fn book(&self, entry: &Entry) {
        self.journal.write(self.ledger_is_down(), |contents| contents.add(entry));
    }

    async fn refresh_local_quotas(&self, check: &Check, deadline: Instant) {
        let quotas = check.claims.iter().filter_map(|claim| claim.quota(check.account()?));
        let mut stale: Vec<_> = quotas.collect();
        self.raise_later(&stale);
        {
            let mut outage = self.outage.lock();
            outage.last_check = Some(Instant::now());
            stale.retain(|quota| {
                outage.refreshed.get(quota).is_none_or(|at| at.elapsed() > REFRESH)
            });
        }
        if stale.is_empty() || self.postgres.is_down() {
            return;
        }
        let reading = self.seed(stale.iter().map(|quota| (quota.clone(), 0)).collect());
        let Ok(Ok(totals)) = timeout_at(deadline.into(), reading).await else { return };
        for (quota, total) in stale.into_iter().zip(totals) {
            let place = (quota.filter.tenant_id, quota.scope, quota.cell);
            self.local.lock().raise(place, total.used(), quota.filter.ends_at);
            self.outage.lock().refreshed.insert(quota, Instant::now());
        }
    }

    pub(crate) async fn keep_forgetting(self: Arc<Self>) {
        loop {
            sleep(TICK).await;
            let mut outage = self.outage.lock();
            outage.refreshed.retain(|_, at| at.elapsed() <= REFRESH);
            if outage.last_check.take_if(|at| at.elapsed() > LINGER && self.link.is_up()).is_some()
            {
                *self.local.lock() = Local::default();
            }
            self.local.lock().forget_expired(self.clock.now());
        }
    }
}
