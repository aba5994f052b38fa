//! Tokens of `service` guards, leased in small batches and spent only on admissions.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use kontingent_domain::{
    Rule, Time,
    rule::{Fit, Left},
};
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::{Check, Claim, ClaimResult, Counters, Enforcement, reply::Ruling};

/// A lease is this share of the guard, or what the waiting checks need.
const BATCHES: i64 = 100;
/// A guard that had nothing left is asked again after this at the latest, as it may have grown.
const RECHECK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Leases {
    pools: Mutex<HashMap<i64, Pool>>,
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Pool {
    tokens: i64,
    /// By the checks that wait for their turn to lease.
    wanted: i64,
    /// When the guard last had too little, and until when it would.
    dry: Option<(Instant, Time)>,
}

impl Leases {
    /// As many of the claim's tokens as there are, and whether more may be had.
    pub fn take(&self, claim: &Claim, now: Time) -> (i64, bool) {
        self.with(claim.counter.id, |pool| {
            let tokens = pool.tokens.clamp(0, claim.n);
            pool.tokens -= tokens;
            (tokens, claim.n <= size(claim) && !pool.is_dry(now))
        })
    }

    pub fn add(&self, counter: i64, tokens: i64) {
        self.with(counter, |pool| pool.tokens += tokens);
    }

    pub fn finding(&self, claim: &Claim, had_tokens: bool, now: Time) -> ClaimResult {
        let fit = if had_tokens {
            Fit::Yes { delay_ms: 0 }
        } else if claim.n > size(claim) {
            Fit::Never
        } else {
            let until =
                self.with(claim.counter.id, |pool| pool.dry.map_or(now, |(_, until)| until));
            Fit::NotYet { wait_ms: (until.0 - now.0).max(1) }
        };
        ClaimResult { fit, left: Left { remaining: 0, reset_ms: None }, used: 0 }
    }

    fn with<T>(&self, counter: i64, change: impl FnOnce(&mut Pool) -> T) -> T {
        change(self.pools.lock().entry(counter).or_default())
    }
}

impl Pool {
    fn is_dry(&self, now: Time) -> bool {
        self.dry.is_some_and(|(since, until)| now < until && since.elapsed() < RECHECK)
    }
}

/// The most that the guard can give at once.
fn size(claim: &Claim) -> i64 {
    match claim.counter.limit.rule {
        Rule::TokenBucket(bucket) => bucket.burst,
        rule => rule.allowance().0,
    }
}

impl Counters {
    /// Gets tokens for the claim, or learns that there are none. `None` if Redis does not answer,
    /// unless the guard never refuses: then the check goes on without it.
    pub(crate) async fn lease(&self, claim: &Claim, deadline: Instant) -> Option<()> {
        if claim.enforcement == Enforcement::Enforced {
            return self.take_lease(claim, deadline).await;
        }
        let patience = deadline.saturating_duration_since(Instant::now()) / 2;
        if timeout(patience, self.take_lease(claim, deadline)).await != Ok(Some(())) {
            self.leases.with(claim.counter.id, |pool| {
                pool.dry =
                    Some((Instant::now(), self.clock.now() + kontingent_domain::Duration::SECOND));
            });
        }
        Some(())
    }

    async fn take_lease(&self, claim: &Claim, deadline: Instant) -> Option<()> {
        let (leases, id) = (&self.leases, claim.counter.id);
        leases.with(id, |pool| pool.wanted += claim.n);
        let _turn = leases.turn.lock().await;
        let (wanted, lacking, is_dry) = leases.with(id, |pool| {
            (std::mem::take(&mut pool.wanted), claim.n - pool.tokens, pool.is_dry(self.clock.now()))
        });
        if lacking <= 0 || is_dry {
            return Some(());
        }
        let mut n = wanted.max(size(claim) / BATCHES).max(lacking).min(size(claim));
        loop {
            let claims = vec![Claim {
                n,
                enforcement: Enforcement::Enforced,
                leased: false,
                ..claim.clone()
            }];
            let (ruling, readings, now) = self
                .ask(&Arc::new(Check { claims, ..Check::default() }), deadline, false)
                .await
                .ok()?;
            if ruling == Ruling::Admitted {
                leases.add(id, n);
                return Some(());
            }
            let (rule, state) = (&claim.counter.limit.rule, *readings.first()?);
            n = rule.left(state, now).remaining.min(n - 1);
            if n < lacking {
                let wait = match rule.fit(state, now, lacking) {
                    Fit::NotYet { wait_ms } => wait_ms,
                    _ => 1,
                };
                leases.with(id, |pool| pool.dry = Some((Instant::now(), Time(now.0 + wait))));
                return Some(());
            }
        }
    }
}
