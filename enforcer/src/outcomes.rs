//! An **outcome** is what became of an admitted request: the API's status, and any quantity that the
//! API has named. A gateway or a middleware reports it, with the decision's receipt.

use std::{sync::Arc, time::Duration};

use kontingent_http::{Code, Problem};
use kontingent_identity::Permission;
use kontingent_ledger::{
    DEDUPLICATION_WINDOW, Entry, Item, Source,
    reports::{EndOutcome, Recorded, Report, UsageEvent},
};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use utoipa::ToSchema;

use crate::{
    Enforcer, quantity, receipt::Admission, report_queue::Pending, request::MAX_ITEMS,
    reservation::Reservation,
};

/// How many outcomes that nobody waits for can be on their way to the ledger.
pub(crate) const MAX_UNRECORDED: u32 = 50_000;
/// While Postgres is away, each is tried once a second, at most this many times.
const ATTEMPTS: usize = 3600;
/// Giving usage back reads whole totals, so it is worth waiting for others to share that with.
const GIVE_BACK_PATIENCE: Duration = Duration::from_millis(200);
/// What gateways log if the client hangs up before the API has answered.
const CLIENT_HUNG_UP: u16 = 499;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"receipt": "rcp1_…", "status": 200, "quantity": "777"}))]
pub(crate) struct Outcome {
    /// From the decision.
    pub receipt: String,
    /// The API's, or a 5xx if it did not answer. Null or 499 if the client hung up first, which is billed.
    pub status: Option<u16>,
    /// The response header `Kontingent-Quantity`, as it is.
    pub quantity: Option<String>,
    /// The response header `Kontingent-Items`, as it is.
    pub items: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = OutcomeStatus)]
pub(crate) enum Effect {
    GivenBack,
    Settled,
    /// The reservation has ended at its estimate.
    Ended,
    /// The same, because the API's quantity was malformed or too large.
    Unreadable,
    /// The request stands as it was, or had been reported before.
    Unchanged,
}

impl Effect {
    fn name(self) -> &'static str {
        match self {
            Self::GivenBack => "given_back",
            Self::Settled => "settled",
            Self::Ended => "ended",
            Self::Unreadable => "unreadable",
            Self::Unchanged => "unchanged",
        }
    }
}

impl Enforcer {
    /// A refund may wait for `patience`, so that it shares a batch with others.
    pub(crate) async fn record_outcome(
        &self,
        outcome: &Outcome,
        patience: Duration,
    ) -> Result<Effect, Problem> {
        let (rules, admission) = self.receipt_signer.verify(&outcome.receipt).ok_or_else(|| {
            self.metrics.count_outcome("invalid");
            Problem::invalid("receipt", "it is not one that a decision has had")
        })?;
        if outcome.status.is_some_and(|status| status > 999) {
            return Err(Problem::invalid("status", "an HTTP status has three digits"));
        }
        let status = outcome.status.filter(|status| ![0, CLIENT_HUNG_UP].contains(status));
        let is_billed = status
            .zip(rules.bill_on)
            .is_none_or(|(status, all)| all.iter().any(|own| own.contains(status)));
        let effect = match admission {
            Admission::Check(..) if is_billed => Effect::Unchanged,
            Admission::Check(id, entry) => self.give_back(id, entry, patience).await?,
            Admission::Reservation(reservation) => {
                self.end_as_served(&reservation, outcome, is_billed, rules.ends_reservation).await?
            }
        };
        self.metrics.count_outcome(effect.name());
        Ok(effect)
    }

    async fn end_as_served(
        &self,
        reservation: &Reservation,
        outcome: &Outcome,
        is_billed: bool,
        ends_without_quantity: bool,
    ) -> Result<Effect, Problem> {
        if let Some(items) = outcome.items.as_deref().and_then(parse_items) {
            self.hear_of(reservation, &items).await?;
        }
        let (clock, now) = (&self.store.clock, self.store.clock.now());
        let (ending, effect) = match self.served(reservation, outcome) {
            _ if !is_billed => (reservation.settlement(Vec::new(), clock), Effect::GivenBack),
            Ok(Some(items)) => (reservation.settlement(items, clock), Effect::Settled),
            Ok(None) if ends_without_quantity => (reservation.completion(now), Effect::Ended),
            Ok(None) => return Ok(Effect::Unchanged),
            Err(cause) => {
                self.metrics.warn_of_unreadable(&cause);
                (reservation.completion(now), Effect::Unreadable)
            }
        };
        Ok(match self.end(reservation, ending).await? {
            EndOutcome::New | EndOutcome::Corrected => effect,
            _ => Effect::Unchanged,
        })
    }

    /// As a refund, whose id makes a repeat harmless.
    async fn give_back(
        &self,
        id: u128,
        entry: Entry,
        patience: Duration,
    ) -> Result<Effect, Problem> {
        let report = match entry {
            Entry::Keyed(check) => {
                // By now the ledger may have forgotten the key, and would bill it a second time.
                if self.store.clock.now() + check.window > check.usage.at + DEDUPLICATION_WINDOW {
                    return Ok(Effect::Unchanged);
                }
                Report::GiveBack(check)
            }
            other => {
                let refund = UsageEvent::giving_back(id, other.usage().clone());
                Report::Events(Source::Refunded, vec![refund])
            }
        };
        let recorded = self.record(Pending { report, reservation: None }, patience).await?;
        Ok(if recorded == Recorded::Events(1) { Effect::GivenBack } else { Effect::Unchanged })
    }

    /// What the API says that it has served, if it says anything. An error is a cause, for the log.
    fn served(
        &self,
        reservation: &Reservation,
        outcome: &Outcome,
    ) -> Result<Option<Vec<Item>>, String> {
        let [quantity, items] = [&outcome.quantity, &outcome.items]
            .map(|own| own.as_deref().filter(|text| !text.is_empty()));
        let (header, text, measured) = match (quantity, items) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                return Err("it has both Kontingent-Quantity and Kontingent-Items".into());
            }
            (Some(text), None) => {
                let quantity = quantity::parse(text);
                (
                    "Quantity",
                    text,
                    quantity.and_then(|quantity| self.measure_quantity(reservation, quantity).ok()),
                )
            }
            (None, Some(text)) => (
                "Items",
                text,
                parse_items(text)
                    .and_then(|items| self.measure_settlement(reservation, &items).ok()),
            ),
        };
        measured
            .map(Some)
            .ok_or_else(|| format!("Kontingent-{header} is {:?}", format!("{text:.80}")))
    }

    /// For a gateway that does not wait for an answer. While Postgres is away, the outcome is kept in memory.
    pub(crate) fn accept_outcome(self: &Arc<Self>, token: &[u8], outcome: Outcome) {
        let role = self.snapshot.read().token_role(token, self.store.clock.now());
        if !role.is_some_and(|role| role.may(Permission::Check)) {
            return self.metrics.count_outcome("invalid");
        }
        let Ok(place) = self.unrecorded_outcomes.clone().try_acquire_owned() else {
            return self.metrics.count_outcome("lost");
        };
        let enforcer = self.clone();
        tokio::spawn(async move {
            let _place = place;
            for _ in 0..ATTEMPTS {
                match enforcer.record_outcome(&outcome, GIVE_BACK_PATIENCE).await {
                    Err(problem) if problem.code == Code::Unavailable => {
                        sleep(Duration::from_secs(1)).await
                    }
                    _ => return,
                }
            }
            enforcer.metrics.count_outcome("lost");
        });
    }

    /// Waits until each accepted outcome is recorded.
    pub async fn finish_outcomes(&self) {
        let _ = self.unrecorded_outcomes.acquire_many(MAX_UNRECORDED).await;
    }
}

/// Reads `small.input=1200, small.output=85`.
pub(crate) fn parse_items(text: &str) -> Option<Vec<(&str, i64)>> {
    let items = text.split(',').take(MAX_ITEMS + 1).map(|item| {
        let (operation, quantity) = item.split_once('=')?;
        Some((operation.trim(), quantity::parse(quantity)?))
    });
    items.collect::<Option<Vec<_>>>().filter(|items| items.len() <= MAX_ITEMS)
}
