//! The names of the keys in Redis.
//!
//! Each is `ktg1:<installation>:{<partition>}:` and then one of:
//!
//! | Name | Holds |
//! |---|---|
//! | `t<tenant>[:<scope>]` | a subject's cells (`lua/cells.lua`); guards are tenant 0 |
//! | `t<tenant>[:<scope>]:<cell>` | a sliding log's entries, or a concurrency limit's slots |
//! | `t<tenant>.<moves>…` | both of those, once the tenant has moved between regions |
//! | `t<tenant>:once:<hash>` | the first check with an idempotency key |
//! | `holds`, `expiries` | open reservations |
//! | `segments` | the names of unposted segments, by when each counts as abandoned |
//! | `segment:<name>`, `seal:<name>` | a segment's entries; a mark that a worker is recovering it |
//! | `region` | whose Redis it is (`connections/mark.rs`) |
//!
//! The `1` is the version of all these formats.

use std::{fmt::Write, sync::Arc};

use foldhash::HashMap;
use kontingent_domain::{TenantId, Time};
use kontingent_ledger::segments::SegmentName;
use parking_lot::RwLock;

/// The tenant under which guards' counters are kept.
pub(crate) const GUARDS: TenantId = TenantId(0);

/// Those of one region.
#[derive(Clone)]
pub(crate) struct RedisKeys {
    prefixes: Vec<String>,
    /// For each tenant that has moved here: how often it had moved by then. That is part of its
    /// subjects' names, so a tenant who comes back does not find the stale counters of its last stay.
    moves: Arc<RwLock<HashMap<TenantId, i32>>>,
}

impl RedisKeys {
    pub fn new(installation: &str, partitions: i16) -> Self {
        Self {
            prefixes: (0..partitions)
                .map(|partition| format!("ktg1:{installation}:{{{partition}}}:"))
                .collect(),
            moves: Arc::default(),
        }
    }

    pub fn moves(&self, tenant: TenantId) -> i32 {
        self.moves.read().get(&tenant.live()).copied().unwrap_or(0)
    }

    pub fn set_moves(&self, tenant: TenantId, moves: i32) {
        if self.moves(tenant) != moves {
            self.moves.write().insert(tenant, moves);
        }
    }

    pub fn partitions(&self) -> usize {
        self.prefixes.len()
    }

    pub fn prefixes(&self) -> Vec<String> {
        self.prefixes.clone()
    }

    pub fn partition(&self, tenant: TenantId) -> usize {
        tenant.live().0 as usize % self.prefixes.len()
    }

    /// What the names of a partition's keys start with.
    pub fn prefix(&self, partition: usize) -> &str {
        &self.prefixes[partition]
    }

    pub fn key(&self, partition: usize, name: impl std::fmt::Display) -> String {
        format!("{}{name}", self.prefix(partition))
    }

    pub fn subject(&self, tenant: TenantId, scope: u128) -> String {
        let mut key = String::with_capacity(96);
        key.extend([
            self.prefix(self.partition(tenant)),
            "t",
            itoa::Buffer::new().format(tenant.0),
        ]);
        if let moves @ 1.. = self.moves(tenant) {
            key.extend([".", itoa::Buffer::new().format(moves)]);
        }
        if scope != 0 {
            let _ = write!(key, ":{scope:032x}");
        }
        key
    }

    /// The second key of a counter whose state does not fit in a cell, as `lua/rules.lua` names it.
    pub fn side_key(&self, tenant: TenantId, scope: u128, cell: i64) -> String {
        format!("{}:{cell}", self.subject(tenant, scope))
    }

    pub fn idempotency_key(&self, tenant: TenantId, key_hash: u128) -> String {
        self.key(self.partition(tenant), format_args!("t{}:once:{key_hash:032x}", tenant.0))
    }

    /// A segment's own key, the list that it is in, and its seal.
    pub fn segment(&self, partition: usize, label: &str) -> [String; 3] {
        let prefix = self.prefix(partition);
        [
            [prefix, "segment:", label].concat(),
            [prefix, "segments"].concat(),
            [prefix, "seal:", label].concat(),
        ]
    }

    /// The partition's holds, and their expiries.
    pub fn holds(&self, partition: usize) -> [String; 2] {
        ["holds", "expiries"].map(|name| self.key(partition, name))
    }
}

pub(crate) fn hold_label(reservation: u128) -> String {
    format!("{reservation:032x}")
}

pub(crate) fn segment_label(SegmentName { writer, serial, end }: SegmentName) -> String {
    format!("{writer}-{serial}-{}", end.0)
}

pub(crate) fn parse_segment_label(label: &str) -> Option<SegmentName> {
    let mut numbers = label.split('-').map(|number| number.parse().ok());
    Some(SegmentName {
        writer: numbers.next()??,
        serial: numbers.next()??,
        end: Time(numbers.next()??),
    })
}
