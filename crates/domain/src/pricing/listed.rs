//! Listed prices: an operation's own prices, which a charge with `model: listed` bills.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Currency, Money, money::check_price};
use crate::{Invalid, Name};

const MAX_CURRENCIES: usize = 32;
const MAX_PER: i64 = 1_000_000_000_000;

/// The listed prices of each operation that has any.
pub type PriceList = BTreeMap<Name, ListedPrices>;

/// What `price_per` of an operation's quantity costs, in each currency.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ListedPrices {
    #[schema(value_type = BTreeMap<String, Money>)]
    pub prices: BTreeMap<Currency, Money>,
    /// Null for 1.
    pub price_per: Option<i64>,
}

impl ListedPrices {
    /// A price in this currency, and the quantity that it is for.
    pub(crate) fn in_currency(&self, currency: Currency) -> Option<(Money, i64)> {
        Some((*self.prices.get(&currency)?, self.price_per.unwrap_or(1)))
    }

    pub(crate) fn check(&self) -> Result<(), Invalid> {
        if self.prices.len() > MAX_CURRENCIES {
            return Err(Invalid::at("prices", format!("there can be at most {MAX_CURRENCIES}")));
        } else if self.price_per.is_some_and(|per| !(1..=MAX_PER).contains(&per)) {
            return Err(Invalid::at("price_per", format!("must be from 1 to {MAX_PER}")));
        } else if self.price_per.is_some() && self.prices.is_empty() {
            return Err(Invalid::at("price_per", "needs `prices`").in_a_form("needs a price"));
        }
        let mut prices = self.prices.iter();
        prices
            .try_for_each(|(currency, price)| check_price(currency.code(), *price))
            .map_err(|invalid| invalid.within("prices"))
    }
}
