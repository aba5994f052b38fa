//! A quota whose count has started again within its period, and what it keeps from before.

use crate::{Counts, OperationId, SubscriptionId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Restart {
    /// The subscription with which the count started again.
    pub by: SubscriptionId,
    /// All subscriptions before it. Their usage counts only as `carried` says.
    pub earlier: Vec<SubscriptionId>,
    /// Oldest first.
    pub carried: Vec<Carried>,
}

/// Earlier subscriptions under which the quota covered the same usage.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Carried {
    pub subscriptions: Vec<SubscriptionId>,
    /// In order. `None` for all.
    pub operations: Option<Vec<OperationId>>,
    pub counts: Counts,
    /// If a plan change with `reset_usage` came after them.
    pub reset: Option<Reset>,
}

/// A reset forgives all usage, except what was drawn from grants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reset {
    /// The quota's size until then. What was used beyond it came out of grants.
    pub max: i64,
    /// All of its grants until then.
    pub granted: i64,
}

impl Restart {
    /// How much still counts, given how much was used in each of `carried`.
    pub fn still_used(&self, used: impl IntoIterator<Item = i64>) -> i64 {
        let (mut drawn, mut since_reset) = (0, 0_i64);
        for (carried, used) in self.carried.iter().zip(used) {
            since_reset = since_reset.saturating_add(used);
            if let Some(Reset { max, granted }) = carried.reset {
                let beyond = (std::mem::take(&mut since_reset) - max).max(0);
                drawn = beyond.saturating_add(drawn).min(granted).max(0);
            }
        }
        since_reset.saturating_add(drawn)
    }
}
