//! A quota whose count is not simply all the usage that it covers in its period.

use serde::Serialize;

use crate::{Counts, OperationId, SubscriptionId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Restart {
    /// The subscription with which its counter last started anew, if any.
    pub by: Option<SubscriptionId>,
    /// The subscriptions whose usage counts only as `ended` and `continued` say.
    pub earlier: Vec<SubscriptionId>,
    /// From before the counter started anew, oldest first.
    pub ended: Vec<Ended>,
    /// Since then, while the quota covered other usage than now. It counts in full.
    pub continued: Vec<Covered>,
    /// Without grants.
    pub max: i64,
}

/// The usage that a quota covered under some subscriptions.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Covered {
    pub subscriptions: Vec<SubscriptionId>,
    /// In order. `None` for all.
    pub operations: Option<Vec<OperationId>>,
    pub counts: Counts,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ended {
    pub covered: Covered,
    /// The quota's size meanwhile. What was used beyond it was drawn from grants.
    pub max: i64,
    /// If a plan change with `reset_usage` came next: the sum of the grants until then.
    pub reset_with_grants: Option<i64>,
}

impl Restart {
    /// How much still counts, given how much was used in each of `ended`. What was drawn from grants
    /// stays drawn. The rest is forgiven by a reset, and never counts for more than `max`.
    pub fn still_used(&self, used: impl IntoIterator<Item = i64>) -> i64 {
        let (mut drawn, mut of_max) = (0_i64, 0_i64);
        for (ended, used) in self.ended.iter().zip(used) {
            let within = used.min((ended.max - of_max).max(0));
            (of_max, drawn) = (of_max + within, drawn.saturating_add(used - within));
            if let Some(granted) = ended.reset_with_grants {
                (of_max, drawn) = (0, drawn.min(granted).max(0));
            }
        }
        drawn.saturating_add(of_max.min(self.max))
    }

    /// All that it may count from `earlier`.
    pub fn covered(&self) -> impl Iterator<Item = &Covered> {
        self.ended.iter().map(|ended| &ended.covered).chain(&self.continued)
    }
}
