//! Checks with an idempotency key.
//!
//! A retry gets the first check's reservation, unless that is void: cancelled, or released when it
//! expired. Work done under a void reservation would never be billed, so the retry is then decided
//! as a new check.

use std::{sync::Arc, time::Instant};

use kontingent_counters::{Check, CheckResult, IdempotencyKey, Verdict};
use kontingent_ledger::{self as ledger, totals::LedgerTotals};
use tokio::time::{timeout, timeout_at};

use crate::{
    Enforcer,
    reservation::{self, Reservation},
};

impl Enforcer {
    pub(crate) async fn decide_by(&self, check: &Arc<Check>, deadline: Instant) -> CheckResult {
        match check.idempotency_key {
            None => self.counters.decide_by(check, deadline).await,
            Some(_) => Box::pin(self.decide_idempotently(check.clone(), deadline)).await,
        }
    }

    async fn decide_idempotently(&self, mut check: Arc<Check>, deadline: Instant) -> CheckResult {
        loop {
            let outcome = self.counters.decide_by(&check, deadline).await;
            let Verdict::Replayed(first) = &outcome.verdict else { return outcome };
            let Some(signed) = &first.reservation else { return outcome };
            let Some(first) = reservation::read_trusted(signed) else { return outcome };
            match timeout_at(deadline.into(), self.free_if_void(&first, outcome.degraded)).await {
                Ok(Some(true)) => {}
                Ok(Some(false)) => return outcome,
                Ok(None) | Err(_) => return CheckResult { degraded: true, ..outcome },
            }
            check = Arc::new(Check {
                idempotency_key: check.idempotency_key.clone().map(|idempotency_key| {
                    IdempotencyKey { void: Some(signed.clone()), ..idempotency_key }
                }),
                ..check.undecided_copy()
            });
        }
    }

    /// Returns whether the reservation is void, or `None` if the stores cannot tell. If the ledger
    /// says that it is, also frees its hold.
    async fn free_if_void(&self, first: &Reservation, degraded: bool) -> Option<bool> {
        let (postgres, now) = (&self.store.postgres, self.store.clock.now());
        let (tenant, expiry) = (first.estimate.account.tenant, first.expiry(now));
        // A reservation made without Redis is recorded as expired from the start. So in a degraded
        // decision, a recorded expiry counts only once its time has come.
        let may_have_expired = !degraded || first.expires_at() <= now;
        let query =
            postgres.unless_down(ledger::is_void(&postgres.pool, &expiry, may_have_expired));
        match timeout(self.counters.deadline() / 4, query).await {
            Ok(Ok(false)) => Some(false),
            Ok(Ok(true)) => {
                let (no_totals, ended_holds) = (LedgerTotals::default(), [(tenant, first.id)]);
                let freeing = self.counters.raise(&[], &no_totals, &ended_holds);
                let _ = timeout(self.counters.deadline() / 4, freeing).await;
                Some(true)
            }
            // Without the ledger, treat any reservation that has ended as void. That is safe: if it
            // was settled, the ledger bills it and the new one as one.
            _ => matches!(self.counters.at_home(tenant).is_held(tenant, first.id).await, Ok(false))
                .then_some(true),
        }
    }
}
