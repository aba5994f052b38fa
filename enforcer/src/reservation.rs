//! A reservation's id is signed, and carries all that settling it needs. So it can be settled at
//! any enforcer, even after Redis has lost its hold.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kontingent_catalog::Keyring;
use kontingent_domain::{Duration, OperationId, Time};
use kontingent_ledger::{Ending, Item, MEMORY, Usage};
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
}

impl Reservation {
    pub fn new(estimate: Usage, reserve: Duration, released: Vec<OperationId>) -> Self {
        Self { id: rand::random(), estimate, reserve_ms: reserve.0, released }
    }

    /// Unless it is extended.
    pub fn expires_at(&self) -> Time {
        self.estimate.at + Duration(self.reserve_ms)
    }

    pub fn expiry(&self, now: Time) -> Ending {
        let billed =
            self.estimate.items.iter().filter(|item| !self.released.contains(&item.operation));
        Ending { is_final: false, ..self.settlement(billed.copied().collect(), now) }
    }

    /// With no items, a cancellation.
    pub fn settlement(&self, mut items: Vec<Item>, now: Time) -> Ending {
        // A repeat is the same in any order.
        items.sort_by_key(|item| (item.operation, item.amount.quantity));
        let billed = Usage { account: self.estimate.account.clone(), at: self.estimate.at, items };
        Ending {
            reservation: self.id,
            billed,
            is_final: true,
            keep_until: now.max(self.expires_at()) + MEMORY,
        }
    }
}

pub(crate) struct Signer(Keyring);

impl Signer {
    pub fn new(keyring: &Keyring) -> Self {
        Self(keyring.derive("reservations"))
    }

    pub fn sign(&self, reservation: &Reservation) -> String {
        let signed = self.0.sign(rmp_serde::to_vec(reservation).unwrap_or_default());
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(signed))
    }

    pub fn verify(&self, signed: &str) -> Option<Reservation> {
        rmp_serde::from_slice(self.0.verify(&bytes(signed)?)?).ok()
    }
}

/// For an id from our own Redis, which must expire even if its secret has since been retired.
pub(crate) fn read_trusted(signed: &str) -> Option<Reservation> {
    rmp_serde::from_slice(Keyring::content(&bytes(signed)?)?).ok()
}

fn bytes(signed: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(signed.strip_prefix(PREFIX)?).ok()
}
