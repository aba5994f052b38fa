//! A check as the counters see it, and its result.

use std::sync::{Arc, atomic::AtomicBool};

use kontingent_domain::{
    Allowance, Counter, Interval, OnOutage, OperationId, Per, Rule, TenantId, Time, cell_id,
    offset_cell,
    rule::{Fit, Left, Quota},
    spend::{Meter, Scale, Tariff},
};
use kontingent_ledger::{
    Account, Entry,
    totals::{Measure, UsageFilter},
};

use crate::redis_keys::{GUARDS, RedisKeys};

#[derive(Debug, Default)]
pub struct Check {
    /// The usage to record if it is admitted. For a reservation, the usage to record if it expires.
    /// `None` if there is no tenant, in which case the claims are on guards.
    pub entry: Option<Entry>,
    pub claims: Vec<Claim>,
    pub dry_run: bool,
    pub idempotency_key: Option<IdempotencyKey>,
    pub hold: Option<Hold>,
    pub on_outage: OnOutage,
    /// Set once the enforcer has stopped waiting for Redis, so that a late admission is not billed.
    pub given_up: AtomicBool,
}

/// What a check asks of one counter.
#[derive(Clone, Debug)]
pub struct Claim {
    pub counter: Arc<Counter>,
    /// From `Counter::scope`.
    pub scope: u128,
    /// The operation that it is for, if the counter is per operation.
    pub operation: OperationId,
    pub period: Interval,
    /// How much it asks for.
    pub n: i64,
    pub enforcement: Enforcement,
    /// Whether it is on a `service` guard. That is in another cluster slot than the tenant, so it
    /// is paid in leased tokens (see `lease.rs`).
    pub leased: bool,
    pub part: Part,
}

/// Most limits need one claim. A budget, credit and a quota that lasts need several in a row, of which
/// the last decides.
#[derive(Clone, Debug)]
pub enum Part {
    /// The limit's own counter.
    Count,
    /// One of the meters of the tariff that follows.
    Meter(Arc<Meter>),
    /// It takes the place of the size of the limit that follows.
    Allowance(Arc<Allowance>),
    /// What the month before holds for open reservations, which comes off the allowance.
    HeldOver(HeldSpend),
    /// The spend, from the last meters before it. Its `n` is 1 if the check adds to any of those.
    Spend(Arc<Tariff>, Option<HeldSpend>),
}

/// Where a month keeps the spend that its open reservations add, so that credit is still held for
/// them in the next.
#[derive(Clone, Copy, Debug)]
pub struct HeldSpend {
    id: i64,
    /// How many of the tariff's ticks one of its own is.
    pub(crate) factor: i64,
}

impl HeldSpend {
    /// It counts in ticks of `scale`.
    pub fn new(scale: Scale, tariff: &Tariff) -> Self {
        let id = cell_id([tariff.currency.code().as_bytes(), &scale.0.to_le_bytes()]);
        Self { id, factor: tariff.scale.per_tick_of(scale) }
    }
}

/// Whether a claim can refuse its check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforcement {
    Enforced,
    /// It is evaluated and reported, but does not refuse.
    Advisory,
    /// A quota counter of an earlier plan, which is only charged.
    CountOnly,
}

#[derive(Clone, Debug)]
pub struct IdempotencyKey {
    pub key_hash: u128,
    /// A hash of the check's content. It fits in 53 bits, where Lua is exact.
    pub fingerprint: i64,
    /// Until when a retry is recognised.
    pub until: Time,
    /// A reservation that was admitted under this key, and has since been cancelled or released.
    /// That admission is not replayed.
    pub void: Option<String>,
}

/// Makes a check a reservation.
#[derive(Clone, Debug)]
pub struct Hold {
    pub id: u128,
    pub expires_at: Time,
    /// The reservation's signed id, as callers know it.
    pub reservation: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Admitted,
    /// Admitted before under the same idempotency key.
    Replayed(Box<FirstCheck>),
    Refused,
    /// The idempotency key belongs to another check.
    Conflict,
    Unavailable,
    /// Shed, because too many checks are waiting.
    Overloaded,
}

/// What an admission has left for its replays: its entry in the segment, or else its reservation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FirstCheck {
    pub entry: Option<Entry>,
    pub reservation: Option<String>,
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
    /// What is left after the decision.
    pub left: Left,
    /// A quota's use after the decision, which can be above its `max`. For a spend it is in ticks.
    pub used: i64,
    /// What the check asks for. For a spend, the ticks that it adds.
    pub asked: i64,
    /// The limit's `max`, or the allowance that takes its place. For a spend it is in ticks.
    pub max: i64,
    /// For credit: the ticks that open reservations had taken off the balance before the check.
    pub held: i64,
}

/// One quota counter: where it is in Redis, and what it counts in the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QuotaCounter {
    pub(crate) scope: u128,
    pub(crate) cell: i64,
    /// The cell before any reset. The ids between this and `cell` are those of earlier resets.
    pub(crate) first_cell: i64,
    pub filter: UsageFilter,
}

impl Check {
    pub fn undecided_copy(&self) -> Self {
        Self {
            entry: self.entry.clone(),
            claims: self.claims.clone(),
            idempotency_key: self.idempotency_key.clone(),
            hold: self.hold.clone(),
            given_up: false.into(),
            ..*self
        }
    }

    pub fn account(&self) -> Option<&Account> {
        self.entry.as_ref().map(|entry| &entry.usage().account)
    }

    /// Tenant 0 if its claims are on guards.
    pub fn tenant(&self) -> TenantId {
        self.account().map_or(GUARDS, |account| account.tenant)
    }

    /// Whether this is the enforcer's own check to lease tokens from a `service` guard.
    pub(crate) fn is_lease(&self) -> bool {
        matches!(&self.claims[..], [claim] if !claim.leased && claim.counter.limit.per.contains(&Per::Service))
    }

    /// Whether it is no dry run, and has neither an idempotency key nor a reservation.
    pub(crate) fn is_ordinary(&self) -> bool {
        self.idempotency_key.is_none() && self.hold.is_none() && !self.dry_run
    }

    /// What an admission adds to the segment. A reservation adds nothing: it is billed when it
    /// ends.
    pub(crate) fn segment_entry(&self) -> Option<&Entry> {
        self.entry.as_ref().filter(|_| self.hold.is_none() && !self.dry_run)
    }

    /// Whether an earlier claim is on the same counter, and so already charges it.
    pub(crate) fn repeats_counter(&self, index: usize) -> bool {
        let claim = &self.claims[index];
        self.claims[..index]
            .iter()
            .any(|other| other.cell() == claim.cell() && other.scope == claim.scope)
    }
}

impl Claim {
    /// An enforced claim for one of the whole tenant's counter.
    pub fn one(counter: Arc<Counter>, period: Interval) -> Self {
        Self {
            counter,
            scope: 0,
            operation: OperationId(0),
            period,
            n: 1,
            enforcement: Enforcement::Enforced,
            leased: false,
            part: Part::Count,
        }
    }

    pub(crate) fn cell(&self) -> i64 {
        let offset = match &self.part {
            Part::Count | Part::Spend(_, None) => return self.counter.cell(self.period),
            Part::Meter(meter) => meter.id,
            Part::Allowance(allowance) => allowance.id + allowance.cell_offset(),
            Part::HeldOver(held) | Part::Spend(_, Some(held)) => held.id,
        };
        offset_cell(self.counter.first_cell(self.period), offset)
    }

    pub(crate) fn side_key(&self, redis_keys: &RedisKeys, tenant: TenantId) -> Option<String> {
        matches!(self.counter.limit.rule, Rule::SlidingLog(_) | Rule::Concurrency(_))
            .then(|| redis_keys.side_key(tenant, self.scope, self.cell()))
    }

    /// The time whose usage its counter has. That is its period, unless it is on a meter for another time.
    pub fn counted(&self) -> Interval {
        if let Part::Meter(meter) = &self.part {
            meter.during.unwrap_or(self.period)
        } else {
            self.period
        }
    }

    /// Whether it decides for its limit, and does not only supply a number to a later claim.
    pub fn decides(&self) -> bool {
        matches!(self.part, Part::Count | Part::Spend(..))
    }

    /// Whether it is the claim that decides for the tenant's credit.
    pub fn is_on_credit(&self) -> bool {
        matches!(self.part, Part::Spend(_, Some(_)))
    }

    /// The rule by which its own cell is charged, if that has a count.
    pub(crate) fn counting_rule(&self) -> Option<Rule> {
        match self.part {
            Part::Count => Some(self.counter.limit.rule),
            Part::Meter(_) => {
                Some(Rule::Quota(Quota { max: i64::MAX / 2, period: self.counter.period()? }))
            }
            _ => None,
        }
    }

    /// The most that a claim on a spend admits without an allowance.
    pub(crate) fn amount_in_ticks(&self, tariff: &Tariff) -> i64 {
        match self.counter.limit.rule {
            Rule::Budget(budget) => tariff.scale.within(budget.amount),
            _ => 0,
        }
    }

    /// The counter that the claim is on, if that is a cache of the ledger.
    pub fn quota(&self, account: &Account) -> Option<QuotaCounter> {
        self.counter.period()?;
        let first_cell = self.counter.first_cell(self.period);
        let (measure, first_cell) = match &self.part {
            Part::Count => (Measure::Count, first_cell),
            Part::Meter(meter) => (Measure::Meter(meter.clone()), self.cell()),
            Part::Allowance(own) => {
                (Measure::Allowance(own.clone()), offset_cell(first_cell, own.id))
            }
            Part::HeldOver(_) | Part::Spend(..) => return None,
        };
        let per = |per| self.counter.limit.per.contains(&per);
        let by_key = per(Per::Key) || per(Per::User) && account.user.is_none();
        let filter = UsageFilter {
            tenant_id: account.tenant,
            starts_at: self.counted().start,
            ends_at: self.counted().end,
            project_id: per(Per::Project).then(|| account.project_id()),
            key_id: by_key.then(|| account.key.map_or(0, |key| key.0)),
            user_id: per(Per::User).then(|| account.user.clone()),
            operation_ids: if per(Per::Operation) {
                Some(vec![self.operation])
            } else {
                self.counter.operations.clone()
            },
            is_per_operation: per(Per::Operation),
            counts: self.counter.limit.counts,
            measure,
            restart: self.counter.restart.clone(),
        };
        Some(QuotaCounter { scope: self.scope, cell: self.cell(), first_cell, filter })
    }
}
