//! A cap: a quota that a tenant sets on itself. No plan change resets its count.

use serde::{Deserialize, Serialize};

use crate::{Counts, Limit, Mode, Name, Period, Rule, SubscriptionId, Time, rule::Quota};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cap {
    pub period: Period,
    pub counts: Counts,
    pub max: i64,
    /// The subscription in force when it was first set, where that is known.
    #[serde(default)]
    pub set_under: Option<SubscriptionId>,
    /// A removed cap's counter is still charged for a while, in case the cap is set again.
    pub removed_at: Option<Time>,
}

impl Cap {
    /// Such as `cap.month.units`.
    pub fn name(&self) -> Name {
        Name::convert(&format!("cap.{}.{}", self.period.as_str(), self.counts.as_str()))
    }

    pub fn limit(&self) -> Limit {
        Limit {
            rule: Rule::Quota(Quota { max: self.max, period: self.period }),
            counts: self.counts,
            per: Default::default(),
            operations: None,
            mode: Mode::Enforce,
            alert_at: Default::default(),
            note: None,
        }
    }
}
