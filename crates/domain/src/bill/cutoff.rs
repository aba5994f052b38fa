//! The instants at which statements are made. Stored as JSON with each final statement.

use serde::{Deserialize, Serialize};

use crate::{Duration, SubscriptionId, Time};

/// A tenant's cutoffs are processed in sorted order, so the order of these fields and of the
/// reasons matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cutoff {
    pub at: Time,
    /// The subscription whose start causes this cutoff. `None` at the end of a period.
    pub subscription: Option<SubscriptionId>,
    #[serde(rename = "occasion")]
    pub reason: CutoffReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CutoffReason {
    PeriodEnd,
    /// The tenant is left without a plan, which closes its period early.
    ServiceEnd,
    /// A plan starts whose fee is billed in advance. No period closes.
    #[serde(rename = "advance")]
    FeeInAdvance,
}

impl Cutoff {
    pub fn period_end(at: Time) -> Self {
        Self { at, subscription: None, reason: CutoffReason::PeriodEnd }
    }

    /// Credit that was made or voided before this belongs to the period that closes. An end of
    /// service includes its own instant, as it does for usage.
    pub(super) fn includes_credit_until(self) -> Time {
        self.at + Duration((self.reason == CutoffReason::ServiceEnd).into())
    }

    pub fn closes_period(self) -> bool {
        self.reason != CutoffReason::FeeInAdvance
    }
}
