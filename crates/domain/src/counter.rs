//! Identifies the count that a limit reads and charges.
//!
//! These ids and hashes are stored in Redis and Postgres, so their formulas must never change.

use std::{net::IpAddr, sync::Arc};

use sha2::{Digest, Sha256};

use crate::{
    Allowance, Interval, KeyId, Limit, Mode, Name, OperationId, Per, Period, ProjectId, Restart,
    Rule, SubscriptionId,
    digest::{digest, first_128_bits, hash_part},
};

/// Keeps ids and cells within 14 digits, which Lua prints exactly.
const CELL_MASK: i64 = (1 << 46) - 1;

/// A limit, with the ids that are needed to find and charge its count.
#[derive(Clone, Debug)]
pub struct Counter {
    pub name: Name,
    pub limit: Limit,
    /// Equal for limits that share a count.
    pub id: i64,
    /// `Limit::fingerprint` of the limit as it is defined, before any grant is added to it.
    pub fingerprint: i64,
    /// The ids of `limit.operations`, sorted. `None` covers every operation.
    pub operations: Option<Vec<OperationId>>,
    /// For a quota that does not count all of the current period's usage, such as after a reset.
    pub restart: Option<Arc<Restart>>,
    /// A quota of `max: 0`, or one that lasts. It never calls a check too large, as the next grant or
    /// period may make room.
    pub holds_only_grants: bool,
    /// For a quota with rollover, or with grants that outlast its period.
    pub allowance: Option<Arc<Allowance>>,
}

/// The parts of a check that a limit's scope can depend on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes<'a> {
    pub project: Option<ProjectId>,
    pub key: Option<KeyId>,
    pub user: Option<&'a str>,
    pub ip: Option<IpAddr>,
    pub resource: Option<&'a str>,
    /// Set for a guard. Its checks have no key, so a missing user is counted by IP address instead.
    pub anonymous: bool,
}

impl Counter {
    /// A quota's or a budget's id is a hash of what it counts, so its usage survives a rename, a
    /// new size and a plan change. Any other limit's id is a hash of its name and of the parameters
    /// that its state depends on, so it starts afresh when one of those changes.
    pub fn new(name: Name, limit: Limit, id_of: impl Fn(&Name) -> Option<OperationId>) -> Self {
        let per: Vec<_> = limit.per.iter().map(|per| per_number(*per)).collect();
        let (kind, first, second) = match limit.rule {
            Rule::Quota(quota) => ("quota", period_number(quota.period), 0),
            Rule::TokenBucket(bucket) => ("token_bucket", bucket.rate.weight, 0),
            Rule::LeakyBucket(bucket) => ("leaky_bucket", bucket.rate.weight, bucket.rate.drain),
            Rule::FixedWindow(rule) => ("fixed_window", rule.window.0, 0),
            Rule::SlidingWindow(rule) => ("sliding_window", rule.window.0, 0),
            Rule::SlidingLog(rule) => ("sliding_log", rule.window.0, 0),
            Rule::Concurrency(_) => ("concurrency", 0, 0),
            Rule::Backoff(_) => ("backoff", 0, 0),
            Rule::Budget(budget) => ("budget", period_number(budget.period), 0),
        };
        let label = match limit.rule {
            Rule::Quota(_) | Rule::Budget(_) => {
                limit.operations.iter().flatten().map(|name| format!("{name},")).collect()
            }
            _ => name.to_string(),
        };
        let parts = [kind, limit.counts.as_str(), &label].map(str::as_bytes);
        let id = digest(parts.into_iter().chain([
            &per[..],
            &first.to_le_bytes(),
            &second.to_le_bytes(),
        ]));
        let mut operations: Option<Vec<_>> =
            limit.operations.as_ref().map(|names| names.iter().filter_map(id_of).collect());
        operations.iter_mut().for_each(|ids| ids.sort());
        let holds_only_grants = matches!(limit.rule, Rule::Quota(quota) if quota.max == 0);
        Self {
            name,
            fingerprint: limit.fingerprint(),
            limit,
            id: id as i64 & CELL_MASK,
            operations,
            restart: None,
            holds_only_grants,
            allowance: None,
        }
    }

    /// An id that includes the name, for a quota that must not share its count with another.
    pub fn own_id(&self) -> i64 {
        digest([self.name.as_bytes(), &self.id.to_le_bytes()]) as i64 & CELL_MASK
    }

    /// A key's or a project's own limit counts that one alone. `part` says which it is.
    pub fn of_part(
        part: Per,
        name: Name,
        mut limit: Limit,
        id_of: impl Fn(&Name) -> Option<OperationId>,
    ) -> Self {
        limit.per.insert(part);
        Self { name: name.clone(), ..Self::new(name.of_part(part.as_str()), limit, id_of) }
    }

    /// Gives it another count, for when it has not been charged for a while and has missed usage.
    /// `since` tells one unbroken run of charging from another.
    pub fn counted_since(self, since: i64) -> Self {
        Self { id: cell_id([&self.id.to_le_bytes()[..], &since.to_le_bytes()]), ..self }
    }

    pub fn covers(&self, operation: OperationId) -> bool {
        self.operations.as_ref().is_none_or(|covered| covered.binary_search(&operation).is_ok())
    }

    pub fn period(&self) -> Option<Period> {
        self.limit.rule.period()
    }

    pub fn is_quota(&self) -> bool {
        matches!(self.limit.rule, Rule::Quota(_))
    }

    /// Whether callers are told about it.
    pub fn is_visible(&self) -> bool {
        self.limit.mode != Mode::Shadow
    }

    /// Identifies the count within its scope's value in Redis. A quota gets a new cell for each
    /// period, and for each restart.
    pub fn cell(&self, period: Interval) -> i64 {
        // Two periods' cells cannot collide: their starts are at least 900,000 ms apart, which is
        // far more than a tenant has subscriptions.
        (self.first_cell(period) + self.restarted_by().map_or(0, |id| id.0)) & CELL_MASK
    }

    fn restarted_by(&self) -> Option<SubscriptionId> {
        self.restart.as_ref()?.by
    }

    /// Its cell before any restart. The cells of earlier restarts lie between this and `cell`.
    pub fn first_cell(&self, period: Interval) -> i64 {
        (self.id + period.start.0) & CELL_MASK
    }

    /// Identifies the check's scope within the tenant. It is zero for the tenant as a whole, and
    /// otherwise a hash of the key, user or whatever else the limit's `per` lists.
    pub fn scope(&self, check: &Attributes, operation: OperationId) -> u128 {
        if self.limit.per.is_empty() {
            return 0;
        }
        let mut hash = Sha256::new();
        for per in &self.limit.per {
            let (tag, value) = match (per, check.user) {
                (Per::User, Some(user)) => (b'u', user.as_bytes()),
                (Per::User, None) if check.anonymous => (b'a', &network(check.ip)[..]),
                (Per::User, None) => (b'n', &check.key.map_or(0, |key| key.0).to_le_bytes()[..]),
                (Per::Key, _) => (b'k', &check.key.map_or(0, |key| key.0).to_le_bytes()[..]),
                (Per::Project, _) => (b'p', &check.project.map_or(0, |id| id.0).to_le_bytes()[..]),
                (Per::Operation, _) => (b'o', &operation.0.to_le_bytes()[..]),
                (Per::Ip, _) => (b'i', &network(check.ip)[..]),
                (Per::Resource, _) => (b'r', check.resource.unwrap_or_default().as_bytes()),
                (Per::Service | Per::Tenant, _) => (b's', &[][..]),
            };
            hash.update([tag]);
            hash_part(&mut hash, value);
        }
        first_128_bits(hash)
    }
}

/// An id that a cell can have, or be derived from by [`offset_cell`].
pub fn cell_id<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> i64 {
    digest(parts) as i64 & CELL_MASK
}

pub fn offset_cell(cell: i64, by: i64) -> i64 {
    (cell + by) & CELL_MASK
}

fn period_number(period: Period) -> i64 {
    match period {
        Period::Day => 0,
        Period::Week => 1,
        Period::Month => 2,
        Period::Lifetime => 3,
        Period::Year => 4,
    }
}

fn per_number(per: Per) -> u8 {
    match per {
        Per::Tenant => 0,
        Per::Key => 1,
        Per::User => 2,
        Per::Operation => 3,
        Per::Ip => 4,
        Per::Resource => 5,
        Per::Service => 6,
        Per::Project => 7,
    }
}

/// An IPv4 address, or the /64 that one IPv6 subscriber gets.
fn network(ip: Option<IpAddr>) -> [u8; 16] {
    match ip.map(|ip| ip.to_canonical()) {
        None => [0xff; 16],
        Some(IpAddr::V4(ip)) => ip.to_ipv6_mapped().octets(),
        Some(IpAddr::V6(ip)) => (ip.to_bits() >> 64 << 64).to_be_bytes(),
    }
}
