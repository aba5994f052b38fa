//! What a segment holds. These shapes are stored in Redis and in Postgres: they may gain variants,
//! and fields with a default at the end, but not change.

use kontingent_domain::{
    Amount, Duration, KeyId, OperationId, SubscriptionId, TenantId, Text, Time,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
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

/// Whom usage is booked to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Account {
    pub tenant: TenantId,
    pub subscription: SubscriptionId,
    pub key: Option<KeyId>,
    pub user: Option<Text>,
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

/// A check with an idempotency key. Its replays are the same entry again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyedCheck {
    pub key_hash: u128,
    /// For how long after `usage.at` the key means this check.
    pub window: Duration,
    pub usage: Usage,
    /// Of what was asked. Without one, it is taken for any other check under its key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<i64>,
}

/// What ties a reservation to the others that were made for the same check under the same
/// idempotency key, as happens while Redis cannot recognise a retry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// Of the tenant, the key and the check's content.
    pub work_hash: u128,
    /// Admissions further apart than this are for different work.
    pub window: Duration,
    /// In real time: when the reservation was asked for, or when its settlement or cancellation was.
    #[serde(with = "milliseconds")]
    pub asked_at: Time,
}

/// The end of a reservation, with what it is billed as; nothing, if it was cancelled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReservationEnd {
    pub reservation: u128,
    pub billed: Usage,
    /// A settlement or a cancellation is; an expiry is not.
    pub is_final: bool,
    /// Until when it can be repeated or corrected.
    #[serde(with = "milliseconds")]
    pub keep_until: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Attempt>,
}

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
