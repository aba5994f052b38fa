//! The limits that a tenant sets on itself: caps, which are quotas, and its own budget. No plan
//! change resets their counts.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    Counts, Limit, Money, Name, Period, Rule, SubscriptionId, Time, rule::Budget, rule::Quota,
};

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
        Limit::new(Rule::Quota(Quota { max: self.max, period: self.period }), self.counts)
    }
}

/// A monthly budget on all of the tenant's usage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnBudget {
    pub amount: Money,
    pub alert_at: BTreeSet<u16>,
    /// Spend is still counted for a while after this, in case the budget is set again.
    pub removed_at: Option<Time>,
}

impl OwnBudget {
    /// Its name among the tenant's limits.
    pub const NAME: &str = "cap.month.spend";

    pub fn limit(&self) -> Limit {
        let rule = Rule::Budget(Budget { amount: self.amount, period: Period::Month });
        Limit { alert_at: self.alert_at.clone(), ..Limit::new(rule, Counts::Requests) }
    }
}
