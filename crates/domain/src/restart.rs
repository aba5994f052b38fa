//! Describes a quota that does not simply count all the usage that it covers in its period.
//!
//! After a reset, a quota counts only later usage, but what was drawn from grants stays used. And a
//! lifetime quota of `max: 0`, which holds only grants, counts only the usage that it covered at the
//! time. The enforcer builds a [`Restart`] from a tenant's subscriptions, and the ledger uses it to
//! compute the quota's total.

use serde::Serialize;

use crate::{Counts, OperationId, SubscriptionId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Restart {
    /// The subscription with which the quota last got a new counter, if any.
    pub by: Option<SubscriptionId>,
    /// Usage under these subscriptions counts only as far as `ended` and `continued` say.
    pub earlier: Vec<SubscriptionId>,
    /// The quota's phases before it got the new counter, oldest first. See [`Self::still_used`].
    pub ended: Vec<Ended>,
    /// Later phases, in which the quota covered other usage than it does now. They count in full.
    pub continued: Vec<Covered>,
    /// The quota's current `max`, without grants.
    pub max: i64,
}

/// The usage that a quota covered under some subscriptions.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Covered {
    pub subscriptions: Vec<SubscriptionId>,
    /// Sorted. `None` for all.
    pub operations: Option<Vec<OperationId>>,
    pub counts: Counts,
}

/// A past phase of a quota, during which it had one size and covered the same usage.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ended {
    pub covered: Covered,
    /// The quota's `max` in this phase. Usage beyond it was drawn from grants.
    pub max: i64,
    /// If a reset ended this phase, the sum of all grants made before that.
    pub reset_with_grants: Option<i64>,
}

impl Restart {
    /// How much of the usage in `ended` still counts, given the usage in each of those phases.
    ///
    /// Usage that was drawn from grants keeps counting, though after a reset for no more than had
    /// been granted. Usage within the quota's own `max` is cleared by a reset, and never counts for
    /// more than the current `max`.
    pub fn still_used(&self, used: impl IntoIterator<Item = i64>) -> i64 {
        let (mut from_grants, mut from_max) = (0_i64, 0_i64);
        for (ended, used) in self.ended.iter().zip(used) {
            let within = used.min((ended.max - from_max).max(0));
            (from_max, from_grants) =
                (from_max + within, from_grants.saturating_add(used - within));
            if let Some(granted) = ended.reset_with_grants {
                (from_max, from_grants) = (0, from_grants.min(granted).max(0));
            }
        }
        from_grants.saturating_add(from_max.min(self.max))
    }

    /// All usage under the `earlier` subscriptions that may still count.
    pub fn covered(&self) -> impl Iterator<Item = &Covered> {
        self.ended.iter().map(|ended| &ended.covered).chain(&self.continued)
    }
}
