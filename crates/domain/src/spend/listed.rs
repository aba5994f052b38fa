//! Listed prices as a check looks them up.

use super::scale::UnitPrice;
use crate::{Currency, ListedPrices, OperationId};

type Prices = Box<[(Currency, UnitPrice)]>;

/// Listed prices, sorted by operation.
#[derive(Debug, Default, PartialEq)]
pub struct PricesById(Box<[(OperationId, Prices)]>);

impl PricesById {
    pub fn new<'a>(all: impl IntoIterator<Item = (OperationId, &'a ListedPrices)>) -> Self {
        let convert = |(id, listed): (_, &ListedPrices)| {
            let per = listed.price_per.unwrap_or(1);
            let prices = listed.prices.iter();
            (id, prices.map(|(currency, price)| (*currency, UnitPrice::new(*price, per))).collect())
        };
        let mut all: Vec<_> = all.into_iter().map(convert).collect();
        all.sort_by_key(|(id, _)| *id);
        Self(all.into())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the operation is newer than all in this list.
    pub fn predates(&self, operation: OperationId) -> bool {
        self.0.last().is_none_or(|(newest, _)| *newest < operation)
    }

    pub(super) fn of(&self, operation: OperationId) -> Option<&Prices> {
        self.0.binary_search_by_key(&operation, |(id, _)| *id).ok().map(|index| &self.0[index].1)
    }

    pub(super) fn operations(&self) -> impl Iterator<Item = OperationId> {
        self.0.iter().map(|(id, _)| *id)
    }
}
