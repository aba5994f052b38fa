//! A meter: a sum over the ledger in which each subscription and operation has its own weight.

use std::sync::Arc;

use super::{
    PricesById,
    scale::{MAX_TICKS, Scale, UnitPrice},
};
use crate::{Amount, Counts, Currency, Interval, OperationId, SubscriptionId, counter::cell_id};

#[derive(Debug)]
pub struct Meter {
    /// Stays the same when the meter gains a subscription or an operation.
    pub id: i64,
    /// Changes when the meter gains one.
    pub version: i64,
    /// Set if it counts another time than its claim's period, such as one day of the month.
    pub during: Option<Interval>,
    /// That time is over, so no check adds to it.
    pub is_past: bool,
    /// Sorted. Usage under any other subscription does not count.
    weights: Box<[(SubscriptionId, Arc<Weights>)]>,
    /// Sorted. All that it has heard of, also those without a weight.
    subscriptions: Arc<[SubscriptionId]>,
}

/// What usage under one subscription adds to a meter.
#[derive(Debug)]
pub struct Weights {
    pub(super) scale: Scale,
    pub(super) charges: Vec<Weight>,
}

/// One charge's part in [`Weights`].
#[derive(Clone, Debug)]
pub(super) struct Weight {
    /// Sorted. `None` for all.
    pub operations: Option<Arc<[OperationId]>>,
    pub counts: Counts,
    /// With `listed`, the share of the listed price.
    pub price: UnitPrice,
    pub listed: Option<Listed>,
}

/// The listed prices on one plan version.
#[derive(Clone, Debug)]
pub(super) struct Listed {
    pub currency: Currency,
    pub first: Arc<PricesById>,
    pub changed: Arc<PricesById>,
}

impl Listed {
    fn price(&self, operation: OperationId) -> Option<UnitPrice> {
        let prices = self.changed.of(operation).or_else(|| self.first.of(operation))?;
        prices.iter().find(|(currency, _)| *currency == self.currency).map(|(_, price)| *price)
    }
}

impl Weight {
    fn price_of(&self, operation: OperationId) -> Option<UnitPrice> {
        let is_covered =
            self.operations.as_ref().is_none_or(|ids| ids.binary_search(&operation).is_ok());
        match &self.listed {
            _ if !is_covered => None,
            Some(listed) => listed.price(operation).map(|price| price.times(self.price)),
            None => Some(self.price),
        }
    }

    /// The denominators of all the prices that `price_of` can give.
    pub fn denominators(&self) -> Vec<i128> {
        let Some(listed) = &self.listed else { return vec![self.price.denominator()] };
        let operations = listed.first.operations().chain(listed.changed.operations());
        operations.filter_map(|id| self.price_of(id)).map(UnitPrice::denominator).collect()
    }
}

impl Weights {
    /// Capped at [`MAX_TICKS`].
    pub fn weigh(&self, operation: OperationId, amount: Amount) -> i64 {
        self.charges.iter().fold(0, |sum, charge| {
            let ticks =
                charge.price_of(operation).map_or(0, |price| self.scale.of_unit_price(price));
            ticks.saturating_mul(amount.get(charge.counts)).saturating_add(sum).min(MAX_TICKS)
        })
    }
}

impl Meter {
    /// `label` says what it measures.
    pub(super) fn new(
        label: &str,
        mut weights: Vec<(SubscriptionId, Arc<Weights>)>,
        subscriptions: Arc<[SubscriptionId]>,
    ) -> Self {
        weights.sort_by_key(|(id, _)| *id);
        let charges = weights.iter().flat_map(|(_, weights)| &weights.charges);
        let operations = charges.filter_map(|charge| Some(charge.listed.as_ref()?.first.len()));
        let ids = weights.iter().map(|(id, _)| id.0).chain(operations.max().map(|n| n as i64));
        let ids: Vec<_> = ids.flat_map(i64::to_le_bytes).collect();
        Self {
            during: None,
            is_past: false,
            id: cell_id([label.as_bytes()]),
            version: cell_id([label.as_bytes(), &ids]),
            weights: weights.into(),
            subscriptions,
        }
    }

    /// Whether a meter that was made later may weigh this usage, although this one does not.
    pub fn may_predate(&self, subscription: SubscriptionId, operation: OperationId) -> bool {
        let lacks_price = |charge: &Weight| {
            charge.listed.as_ref().is_some_and(|listed| listed.first.predates(operation))
        };
        match self.weights_of(subscription) {
            Some(weights) => weights.charges.iter().any(lacks_price),
            None => {
                !self.is_past && self.subscriptions.binary_search(&subscription.billed()).is_err()
            }
        }
    }

    /// `subscription` has its mark if the usage is not billed.
    pub fn weigh(
        &self,
        subscription: SubscriptionId,
        operation: OperationId,
        amount: Amount,
    ) -> i64 {
        self.weights_of(subscription).map_or(0, |weights| weights.weigh(operation, amount))
    }

    fn weights_of(&self, subscription: SubscriptionId) -> Option<&Weights> {
        let found = self.weights.binary_search_by_key(&subscription, |(id, _)| *id);
        found.ok().map(|index| &*self.weights[index].1)
    }
}
