//! A reservation, and its id. The id is signed and carries all that settling needs, so any enforcer
//! can settle it, even after Redis has lost its hold.

use std::net::IpAddr;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kontingent_domain::{Duration, OperationId, Text, Time};
use kontingent_ledger::{DEDUPLICATION_WINDOW, Item, ReservationAttempt, ReservationEnd, Usage};
use kontingent_store::{Clock, Keyring};
use serde::{Deserialize, Serialize};

/// Names the format of what follows.
const PREFIX: &str = "rsv1_";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reservation {
    pub id: u128,
    pub estimate: Usage,
    reserve_ms: i64,
    /// The operations that are not billed if it expires.
    released: Vec<OperationId>,
    /// Set if the check had an idempotency key. It is packed after the other fields, where an older
    /// release stops reading.
    #[serde(skip)]
    attempt: Option<ReservationAttempt>,
    /// Set if a rate limit that settles was charged. It is packed after `attempt`.
    #[serde(skip)]
    pub origin: Option<Origin>,
}

/// What a rate limit can count by, and the ledger does not keep.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub ip: Option<IpAddr>,
    pub resource: Option<Text>,
}

impl Reservation {
    pub fn new(
        estimate: Usage,
        reserve: Duration,
        released: Vec<OperationId>,
        attempt: Option<ReservationAttempt>,
    ) -> Self {
        Self {
            id: rand::random(),
            estimate,
            reserve_ms: reserve.0,
            released,
            attempt,
            origin: None,
        }
    }

    /// The original expiry. Only Redis knows of an extension.
    pub fn expires_at(&self) -> Time {
        self.estimate.at + Duration(self.reserve_ms)
    }

    /// How it ends if it expires: the estimate is billed, except for the `released` operations.
    pub fn expiry(&self, now: Time) -> ReservationEnd {
        let billed =
            self.estimate.items.iter().filter(|item| !self.released.contains(&item.operation));
        self.ending(billed.copied().collect(), now)
    }

    /// How it ends when its response is over, and nobody has named a quantity. The estimate is billed,
    /// and a settlement can still correct that.
    pub fn completion(&self, now: Time) -> ReservationEnd {
        self.ending(self.estimate.items.clone(), now)
    }

    /// How it ends if it is settled with these items. No items means a cancellation.
    pub fn settlement(&self, items: Vec<Item>, clock: &Clock) -> ReservationEnd {
        let attempt =
            self.attempt.map(|attempt| ReservationAttempt { asked_at: clock.real(), ..attempt });
        ReservationEnd { is_final: true, attempt, ..self.ending(items, clock.now()) }
    }

    fn ending(&self, mut items: Vec<Item>, now: Time) -> ReservationEnd {
        // Sorted, so that a repeated settlement compares equal whatever the order of its items.
        items.sort_by_key(|item| (item.operation, item.amount.quantity));
        let billed = Usage { account: self.estimate.account.clone(), at: self.estimate.at, items };
        ReservationEnd {
            reservation: self.id,
            billed,
            is_final: false,
            keep_until: now.max(self.expires_at()) + DEDUPLICATION_WINDOW,
            attempt: self.attempt,
        }
    }

    fn pack(&self) -> Vec<u8> {
        let parts = [
            rmp_serde::to_vec(self),
            rmp_serde::to_vec(&self.attempt),
            rmp_serde::to_vec(&self.origin),
        ];
        parts.into_iter().flatten().flatten().collect()
    }

    pub fn unpack(mut bytes: &[u8]) -> Option<Self> {
        let reservation = rmp_serde::from_read(&mut bytes).ok()?;
        let attempt = rmp_serde::from_read(&mut bytes).unwrap_or_default();
        Some(Self {
            attempt,
            origin: rmp_serde::from_slice(bytes).unwrap_or_default(),
            ..reservation
        })
    }
}

pub(crate) struct Signer(Keyring);

impl Signer {
    pub fn new(keyring: &Keyring) -> Self {
        Self(keyring.derive("reservations"))
    }

    pub fn sign(&self, reservation: &Reservation) -> String {
        let signed = self.0.sign(reservation.pack());
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(signed))
    }

    pub fn verify(&self, signed: &str) -> Option<Reservation> {
        Reservation::unpack(self.0.verify(&decode(signed)?)?)
    }
}

/// Reads an id without checking its signature. Only for ids from our own Redis, which must expire
/// even if the secret that signed them has since been retired.
pub(crate) fn read_trusted(signed: &str) -> Option<Reservation> {
    Reservation::unpack(&trusted_content(signed)?)
}

/// Like `read_trusted`, but still packed.
pub(crate) fn trusted_content(signed: &str) -> Option<Vec<u8>> {
    Keyring::unverified_content(&decode(signed)?).map(Vec::from)
}

fn decode(signed: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(signed.strip_prefix(PREFIX)?).ok()
}
