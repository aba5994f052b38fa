//! The entries of a segment.
//!
//! These types are stored in Redis and in Postgres. They may gain variants, and fields with a
//! default at the end, but must not change in any other way.

use kontingent_domain::{
    Amount, Duration, KeyId, OperationId, ProjectId, SubscriptionId, TenantId, Text, Time,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    /// An admitted check without an idempotency key.
    Checked(Usage),
    Keyed(KeyedCheck),
    Ended(ReservationEnd),
}

impl Entry {
    pub fn usage(&self) -> &Usage {
        match self {
            Self::Checked(usage)
            | Self::Keyed(KeyedCheck { usage, .. })
            | Self::Ended(ReservationEnd { billed: usage, .. }) => usage,
        }
    }
}

/// Whose usage it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Account {
    pub tenant: TenantId,
    pub subscription: SubscriptionId,
    pub key: Option<KeyId>,
    pub user: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<ProjectId>,
}

impl Account {
    /// The project as the ledger stores it: 0 for none.
    pub fn project_id(&self) -> i32 {
        self.project.map_or(0, |project| project.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    pub operation: OperationId,
    pub amount: Amount,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub account: Account,
    #[serde(with = "milliseconds")]
    pub at: Time,
    pub items: Vec<Item>,
}

/// An admitted check with an idempotency key. Each replay of it writes the same entry again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyedCheck {
    /// The hash of the idempotency key.
    pub key_hash: u128,
    /// For how long after `usage.at` a check with the same key counts as a retry of this one.
    pub window: Duration,
    pub usage: Usage,
    /// A hash of what the check asked for. `None` matches every other check with the same key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<i64>,
}

/// Links a reservation to its siblings: other reservations for the same check under the same
/// idempotency key. Siblings arise while Redis cannot recognise a retry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReservationAttempt {
    /// A hash of the tenant, the idempotency key and the check's content. Siblings share it.
    pub work_hash: u128,
    /// Reservations that were admitted further apart than this are not siblings.
    pub window: Duration,
    /// When the reservation was requested, or its settlement or cancellation. This is real time,
    /// even under a test clock.
    #[serde(with = "milliseconds")]
    pub asked_at: Time,
}

/// A reservation's settlement, cancellation or expiry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReservationEnd {
    pub reservation: u128,
    /// It has no items if the reservation was cancelled.
    pub billed: Usage,
    /// True for a settlement or a cancellation. False for an expiry, which can still be corrected.
    pub is_final: bool,
    /// Until when the ledger recognises a repeat of this end, or accepts a correction.
    #[serde(with = "milliseconds")]
    pub keep_until: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<ReservationAttempt>,
}

/// Stores a time as milliseconds since the epoch.
mod milliseconds {
    use kontingent_domain::Time;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i64(time.0)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Time, D::Error> {
        i64::deserialize(deserializer).map(Time)
    }
}
