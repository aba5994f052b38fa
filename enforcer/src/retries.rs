//! A retry under an idempotency key gets the first check's reservation, unless that is void: it was
//! cancelled, or released on expiry. Nothing would then bill the work, so the retry is decided anew.

use std::{sync::Arc, time::Instant};

use kontingent_counters::{Check, CheckResult, IdempotencyKey, Verdict};
use kontingent_ledger::{self as ledger, totals::LedgerTotals};
use tokio::time::{timeout, timeout_at};

use crate::{
    Enforcer,
    reservation::{self, Reservation},
};

impl Enforcer {
    pub(crate) async fn decide_under_key(&self, check: &Arc<Check>) -> CheckResult {
        let (deadline, mut check) = (Instant::now() + self.counters.deadline(), check.clone());
        loop {
            let outcome = self.counters.decide_by(&check, deadline).await;
            let Verdict::Replayed(Some(signed)) = &outcome.verdict else { return outcome };
            let Some(first) = reservation::read_trusted(signed) else { return outcome };
            match timeout_at(deadline.into(), self.give_up_if_void(&first, outcome.degraded)).await
            {
                Ok(Some(true)) => {}
                Ok(Some(false)) => return outcome,
                Ok(None) | Err(_) => return CheckResult { degraded: true, ..outcome },
            }
            check = Arc::new(Check {
                idempotency_key: check.idempotency_key.clone().map(|idempotency_key| {
                    IdempotencyKey { void: Some(signed.clone()), ..idempotency_key }
                }),
                entry: check.entry.clone(),
                claims: check.claims.clone(),
                hold: check.hold.clone(),
                given_up: false.into(),
                ..*check
            });
        }
    }

    /// Returns whether it is void, if that can be told, and then frees whatever it still holds.
    async fn give_up_if_void(&self, first: &Reservation, degraded: bool) -> Option<bool> {
        let (postgres, now) = (&self.store.postgres, self.store.clock.now());
        let (tenant, expiry) = (first.estimate.account.tenant, first.expiry(now));
        // One that is made without Redis is in the ledger as expired from the start.
        let may_have_expired = !degraded || first.expires_at() <= now;
        let asking =
            postgres.unless_down(ledger::is_void(&postgres.pool, &expiry, may_have_expired));
        match timeout(self.counters.deadline() / 4, asking).await {
            Ok(Ok(false)) => Some(false),
            Ok(Ok(true)) => {
                let (nothing, over) = (LedgerTotals::default(), [(tenant, first.id)]);
                let freeing = self.counters.raise(&[], &nothing, &over);
                let _ = timeout(self.counters.deadline() / 4, freeing).await;
                Some(true)
            }
            // Without the ledger, any that has ended will do: if it was settled, the two bill as one.
            _ => matches!(self.counters.is_held(tenant, first.id).await, Ok(false)).then_some(true),
        }
    }
}
