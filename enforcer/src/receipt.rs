//! A **receipt** lets whoever made a check report what became of the request. It is signed, and
//! carries all that the report needs, so issuing one stores nothing and any enforcer can take it.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kontingent_counters::{Check, Verdict};
use kontingent_domain::Statuses;
use kontingent_ledger::Entry;
use kontingent_store::Keyring;
use serde::{Deserialize, Serialize};

use crate::{
    Decision,
    reservation::{self, Reservation},
};

/// Names the format of what follows.
const PREFIX: &str = "rcp1_";

/// What a check's operations say about its outcome.
#[derive(Serialize, Deserialize)]
pub(crate) struct OutcomeRules {
    pub bill_on: Option<Vec<Statuses>>,
    pub ends_reservation: bool,
}

pub(crate) enum Admission {
    /// It has been billed. The random id names its refund, unless it has an idempotency key.
    Check(u128, Entry),
    Reservation(Reservation),
}

pub(crate) struct ReceiptSigner(Keyring);

impl ReceiptSigner {
    pub fn new(keyring: &Keyring) -> Self {
        Self(keyring.derive("receipts"))
    }

    /// Gives the decision a receipt, if its outcome could change anything. That of a replay is for the
    /// first check, which may be in an earlier period.
    pub fn add_receipt(
        &self,
        decision: &mut Decision,
        check: &Check,
        verdict: &Verdict,
        rules: OutcomeRules,
    ) {
        let matters = rules.bill_on.is_some() || decision.reservation.is_some();
        if !matters || !decision.is_allowed() || check.dry_run {
            return;
        }
        let entry =
            if let Verdict::Replayed(first) = verdict { &first.entry } else { &check.entry };
        let (billed, reservation) = match (&decision.reservation, entry) {
            (Some(signed), _) => (None, reservation::trusted_content(signed).unwrap_or_default()),
            (None, Some(entry)) => (Some((rand::random::<u128>(), entry)), Vec::new()),
            (None, None) => return,
        };
        let mut content = rmp_serde::to_vec(&(&rules, billed)).unwrap_or_default();
        content.extend(reservation);
        decision.receipt =
            Some(format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(self.0.sign(content))));
        if !rules.ends_reservation {
            decision.report_unless = rules.bill_on.unwrap_or(Statuses::ALL.into());
        }
    }

    pub fn verify(&self, signed: &str) -> Option<(OutcomeRules, Admission)> {
        let signed = URL_SAFE_NO_PAD.decode(signed.strip_prefix(PREFIX)?).ok()?;
        let mut content = self.0.verify(&signed)?;
        Some(match rmp_serde::from_read(&mut content).ok()? {
            (rules, Some((id, entry))) => (rules, Admission::Check(id, entry)),
            (rules, None) => (rules, Admission::Reservation(Reservation::unpack(content)?)),
        })
    }
}
