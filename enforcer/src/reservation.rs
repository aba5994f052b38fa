//! A reservation's id is signed, and carries all that settling it needs. So it can be settled at
//! any enforcer, even after Redis has lost its hold.

use aws_lc_rs::{constant_time, hmac};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kontingent_domain::{Duration, OperationId, Time};
use kontingent_ledger::{Ending, Item, MEMORY, Usage};
use serde::{Deserialize, Serialize};

/// Names the format of what follows.
const PREFIX: &str = "rsv1_";
const TAG_BYTES: usize = 16;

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

/// Signs with the first secret, and accepts any.
pub struct Signer(Vec<hmac::Key>);

impl Signer {
    pub fn new(secret: &str, previous: Option<&str>) -> Self {
        let derive = |secret: &str| {
            let derived =
                hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), b"reservations");
            hmac::Key::new(hmac::HMAC_SHA256, derived.as_ref())
        };
        Self([secret].into_iter().chain(previous).map(derive).collect())
    }

    pub(crate) fn sign(&self, reservation: &Reservation) -> String {
        let mut bytes = rmp_serde::to_vec(reservation).unwrap_or_default();
        let tag = hmac::sign(&self.0[0], &bytes);
        bytes.extend(&tag.as_ref()[..TAG_BYTES]);
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes))
    }

    pub(crate) fn verify(&self, signed: &str) -> Option<Reservation> {
        let (content, tag) = split(signed)?;
        let is_by = |key| {
            constant_time::verify_slices_are_equal(
                &hmac::sign(key, &content).as_ref()[..TAG_BYTES],
                &tag,
            )
            .is_ok()
        };
        self.0.iter().any(is_by).then(|| rmp_serde::from_slice(&content).ok())?
    }
}

/// For an id from our own Redis, which must expire even if its secret has since been retired.
pub(crate) fn read_trusted(signed: &str) -> Option<Reservation> {
    rmp_serde::from_slice(&split(signed)?.0).ok()
}

fn split(signed: &str) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut content = URL_SAFE_NO_PAD.decode(signed.strip_prefix(PREFIX)?).ok()?;
    let tag = content.split_off(content.len().checked_sub(TAG_BYTES)?);
    Some((content, tag))
}
