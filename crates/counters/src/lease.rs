//! Leases tokens from `service` guards.
//!
//! Such a guard is one counter for all tenants, so it cannot be charged in the same script as a
//! tenant in another cluster slot. Instead each enforcer charges it in advance, a small batch of
//! tokens at a time. It does so in its own region, wherever the tenant is at home.

use std::{sync::Arc, time::Instant};

use kontingent_domain::{Duration, Time, rule::Fit};
use tokio::time::timeout;

use crate::{
    Check, Claim, Enforcement, RegionCounters, RegionId, leased_tokens::largest_lease,
    reply::ScriptResult,
};

/// A lease takes one part in this many of the guard, or more if the waiting checks need more.
const LEASES_PER_GUARD: i64 = 100;

impl RegionCounters {
    /// Gets tokens for the claim, or learns that there are none. Returns `None` if Redis does not
    /// answer. If the guard never refuses, the check goes on without tokens instead.
    pub(crate) async fn lease(&self, claim: &Claim, deadline: Instant) -> Option<()> {
        if claim.enforcement == Enforcement::Enforced {
            return self.take_lease(claim, deadline).await;
        }
        let time_allowed = deadline.saturating_duration_since(Instant::now()) / 2;
        if timeout(time_allowed, self.take_lease(claim, deadline)).await != Ok(Some(())) {
            self.leased_tokens.with(claim.counter.id, |stock| {
                stock.exhausted = Some((Instant::now(), self.clock.now() + Duration::SECOND));
            });
        }
        Some(())
    }

    /// Leases the tokens that the check will need, rather than learn of that from a distant Redis.
    pub(crate) async fn lease_ahead(&self, check: &Check, deadline: Instant) -> Option<()> {
        for claim in check.claims.iter().filter(|claim| claim.leased) {
            let tokens = self.leased_tokens.with(claim.counter.id, |stock| stock.tokens);
            if tokens < claim.n && claim.n <= largest_lease(claim) {
                self.lease(claim, deadline).await?;
            }
        }
        Some(())
    }

    async fn take_lease(&self, claim: &Claim, deadline: Instant) -> Option<()> {
        let (leased_tokens, id) = (&self.leased_tokens, claim.counter.id);
        leased_tokens.with(id, |stock| stock.wanted += claim.n);
        let _turn = leased_tokens.leasing_lock.lock().await;
        let (wanted, lacking, is_exhausted) = leased_tokens.with(id, |stock| {
            (
                std::mem::take(&mut stock.wanted),
                claim.n - stock.tokens,
                stock.is_exhausted(self.clock.now()),
            )
        });
        if lacking <= 0 || is_exhausted {
            return Some(());
        }
        let mut n = wanted
            .max(largest_lease(claim) / LEASES_PER_GUARD)
            .max(lacking)
            .min(largest_lease(claim));
        let own_region = self.all_regions.read()[RegionId::OWN.0].clone();
        loop {
            let claims = vec![Claim {
                n,
                enforcement: Enforcement::Enforced,
                leased: false,
                ..claim.clone()
            }];
            let (result, states, now) = own_region
                .ask_script(&Arc::new(Check { claims, ..Check::default() }), deadline, false)
                .await
                .ok()?;
            if result == ScriptResult::Admitted {
                leased_tokens.add(id, n);
                return Some(());
            }
            let (rule, state) = (&claim.counter.limit.rule, *states.first()?);
            n = rule.left(state, now).remaining.min(n - 1);
            if n < lacking {
                let wait = match rule.fit(state, now, lacking) {
                    Fit::NotYet { wait_ms } => wait_ms,
                    _ => 1,
                };
                leased_tokens
                    .with(id, |stock| stock.exhausted = Some((Instant::now(), Time(now.0 + wait))));
                return Some(());
            }
        }
    }
}
