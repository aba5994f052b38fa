//! Ticks: the whole numbers in which Redis counts money.

use crate::{Currency, MAX_COUNT, Money, amount::greatest_common_divisor};

/// Spend is capped here. That is above any budget, and low enough for Lua to be exact.
pub const MAX_TICKS: i64 = 4_000_000_000_000_000;

/// How many ticks there are in one unit of the currency. With prices of 0.125 and 0.10 it is 40.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scale(pub i64);

/// The price of one unit, in lowest terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct UnitPrice {
    numerator: i128,
    denominator: i128,
}

impl UnitPrice {
    pub const ONE: Self = Self { numerator: 1, denominator: 1 };

    pub fn new(price: Money, per: i64) -> Self {
        let (numerator, denominator) = price.as_fraction();
        let denominator = denominator * i128::from(per);
        let divisor = greatest_common_divisor(numerator, denominator);
        Self { numerator: numerator / divisor, denominator: denominator / divisor }
    }

    /// Not in lowest terms.
    pub fn times(self, factor: Self) -> Self {
        Self {
            numerator: self.numerator * factor.numerator,
            denominator: self.denominator * factor.denominator,
        }
    }

    pub fn denominator(self) -> i128 {
        self.denominator
    }
}

impl Scale {
    pub const ONE: Self = Self(1);

    /// Stands in where no scale is exact. Prices are then rounded up, so nobody overspends.
    pub const APPROXIMATE: Self = Self(1_000_000_000);

    /// The smallest that each denominator divides. `None` if that is too fine to count one unit of
    /// the currency.
    pub(super) fn common(denominators: impl IntoIterator<Item = i128>) -> Option<Self> {
        let multiple = denominators.into_iter().try_fold(1, |all: i128, own| {
            let divisor = if all % own == 0 { own } else { greatest_common_divisor(all, own) };
            (own / divisor).checked_mul(all).filter(|all| *all <= MAX_COUNT.into())
        });
        multiple.map(|multiple| Self(multiple as i64))
    }

    /// A price in ticks, rounded up and capped.
    pub fn of_price(self, price: Money) -> i64 {
        if price == Money::ZERO {
            return 0;
        }
        let (numerator, denominator) = price.as_fraction();
        self.of_unit_price(UnitPrice { numerator, denominator })
    }

    pub(super) fn of_unit_price(self, UnitPrice { numerator, denominator }: UnitPrice) -> i64 {
        let ticks =
            (numerator as u128).saturating_mul(self.0 as u128).div_ceil(denominator as u128);
        ticks.min(MAX_TICKS as u128) as i64
    }

    /// The most ticks that `amount` pays for. It may be negative.
    pub fn within(self, amount: Money) -> i64 {
        let (numerator, denominator) = amount.as_fraction();
        let ticks = numerator.saturating_mul(self.0.into()).div_euclid(denominator);
        ticks.clamp((-MAX_COUNT).into(), MAX_COUNT.into()) as i64
    }

    /// Like `within`, for a balance. That is kept to 12 decimals, so it can be a hair short of a
    /// whole number of ticks, as after a third of a cent was drawn.
    pub fn within_balance(self, balance: Money) -> i64 {
        let hair = Money::from_fraction(1, 100_000_000_000.max(10 * self.0));
        self.within(balance + hair)
    }

    pub fn money(self, ticks: i64, currency: Currency) -> Money {
        Money::from_fraction(ticks, self.0).precise(currency)
    }

    /// How many of these ticks one of a coarser scale is.
    pub fn per_tick_of(self, coarser: Self) -> i64 {
        (self.0 + coarser.0 - 1) / coarser.0
    }

    /// The largest whole amount that can be enforced.
    pub(crate) fn largest_amount(self) -> Money {
        Money::from_fraction(MAX_COUNT / self.0, 1)
    }
}
