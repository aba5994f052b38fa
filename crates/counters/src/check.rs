//! What is asked of the counters, and what they answer.

use std::sync::{Arc, atomic::AtomicBool};

use kontingent_domain::{
    Counter, Interval, OnOutage, OperationId, Per, TenantId, Time,
    rule::{Fit, Left, State},
};
use kontingent_ledger::{Account, Entry, totals::Filter};

use crate::redis_keys::GUARDS;

#[derive(Debug, Default)]
pub struct Check {
    /// What an admission is booked as; for a reservation, what its expiry would be. `None` where
    /// there is no tenant, and the claims are on guards.
    pub entry: Option<Entry>,
    pub claims: Vec<Claim>,
    pub dry_run: bool,
    pub idempotency_key: Option<IdempotencyKey>,
    pub hold: Option<Hold>,
    pub on_outage: OnOutage,
    /// Set once it has been answered without Redis, so that a late admission is not billed.
    pub given_up: AtomicBool,
}

/// A check's demand on one count.
#[derive(Clone, Debug)]
pub struct Claim {
    pub counter: Arc<Counter>,
    /// From `Counter::scope`.
    pub scope: u128,
    /// The operation that it is for, if the counter is per operation.
    pub operation: OperationId,
    pub period: Interval,
    pub n: i64,
    pub enforcement: Enforcement,
    /// A `service` guard is in another slot, so it is paid in tokens that were leased from it.
    pub leased: bool,
}

/// How much a claim has to say in the decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforcement {
    Enforced,
    /// It is judged and shown, but does not refuse.
    Advisory,
    /// A quota counter of an earlier plan, which is only kept up.
    CountOnly,
}

/// An idempotency key.
#[derive(Clone, Debug)]
pub struct IdempotencyKey {
    pub key_hash: u128,
    /// Of the check's content, within 53 bits.
    pub fingerprint: i64,
    pub until: Time,
    /// A reservation that was admitted under it, and is void: that admission is not replayed.
    pub void: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Hold {
    pub id: u128,
    pub expires_at: Time,
    /// The reservation as callers know it.
    pub reservation: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Admitted,
    /// Admitted before under the same idempotency key, with this reservation if any.
    Replayed(Option<String>),
    Refused,
    /// The idempotency key belongs to another check.
    Conflict,
    Unavailable,
    /// Shed, because too many checks are waiting.
    Overloaded,
}

#[derive(Debug)]
pub struct CheckResult {
    pub verdict: Verdict,
    /// One for each claim, if the check was decided.
    pub claim_results: Vec<ClaimResult>,
    /// Decided without Redis, or without Postgres.
    pub degraded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClaimResult {
    pub fit: Fit,
    /// After the decision.
    pub left: Left,
    /// A quota's use after the decision, which can be above its `max`.
    pub used: i64,
}

/// One quota counter: where it is in Redis, and what it counts in the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QuotaCounter {
    pub(crate) scope: u128,
    pub(crate) cell: i64,
    /// The cells between this and `cell` are of its earlier restarts.
    pub(crate) first_cell: i64,
    pub filter: Filter,
}

impl Check {
    pub(crate) fn account(&self) -> Option<&Account> {
        self.entry.as_ref().map(|entry| &entry.usage().account)
    }

    pub(crate) fn tenant(&self) -> TenantId {
        self.account().map_or(GUARDS, |account| account.tenant)
    }

    /// Whether it takes tokens from a `service` guard itself.
    pub(crate) fn is_lease(&self) -> bool {
        matches!(&self.claims[..], [claim] if !claim.leased && claim.counter.limit.per.contains(&Per::Service))
    }

    /// It is to be charged, and has neither an idempotency key nor a reservation.
    pub(crate) fn is_ordinary(&self) -> bool {
        self.idempotency_key.is_none() && self.hold.is_none() && !self.dry_run
    }

    /// Whether an admission goes into a segment. A reservation is billed when it ends.
    pub(crate) fn booking(&self) -> Option<&Entry> {
        self.entry.as_ref().filter(|_| self.hold.is_none() && !self.dry_run)
    }

    /// Whether an earlier claim is on the same count, and so charges it.
    pub(crate) fn repeats(&self, index: usize) -> bool {
        let claim = &self.claims[index];
        self.claims[..index]
            .iter()
            .any(|other| other.cell() == claim.cell() && other.scope == claim.scope)
    }
}

impl Claim {
    pub(crate) fn cell(&self) -> i64 {
        self.counter.cell(self.period)
    }

    /// The counter that the claim is on, if it is on a quota.
    pub fn quota(&self, account: &Account) -> Option<QuotaCounter> {
        self.counter.period()?;
        let per = |per| self.counter.limit.per.contains(&per);
        let by_key = per(Per::Key) || per(Per::User) && account.user.is_none();
        let filter = Filter {
            tenant_id: account.tenant,
            starts_at: self.period.start,
            ends_at: self.period.end,
            key_id: by_key.then(|| account.key.map_or(0, |key| key.0)),
            user_id: per(Per::User).then(|| account.user.clone()),
            operation_ids: if per(Per::Operation) {
                Some(vec![self.operation])
            } else {
                self.counter.operations.clone()
            },
            is_per_operation: per(Per::Operation),
            counts: self.counter.limit.counts,
            restart: self.counter.restart.clone(),
        };
        let first_cell = self.counter.first_cell(self.period);
        Some(QuotaCounter { scope: self.scope, cell: self.cell(), first_cell, filter })
    }

    /// What a state, as it was before the decision, means for this claim.
    pub(crate) fn finding(&self, before: State, now: Time, charged: bool) -> ClaimResult {
        let rule = &self.counter.limit.rule;
        let after = if charged { rule.charge(before, now, self.n) } else { before };
        ClaimResult {
            fit: match rule.fit(before, now, self.n) {
                Fit::Never if self.counter.holds_only_grants => Fit::Spent,
                fit => fit,
            },
            left: rule.left(after, now),
            used: after[0].max(0),
        }
    }
}
