//! The arithmetic of each price model: from a count to its priced parts.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Aggregate, Charge, Currency, ListedPrices, Model, Money, Steps, Tier, TooLarge};

/// A share of a line's count, at one price: it costs `billed × price ÷ per + flat_fee`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = PricedPart)]
pub struct Part {
    /// Of the tier.
    pub up_to: Option<i64>,
    pub count: i64,
    /// The count, or what the packages that it pays for hold.
    pub billed: i64,
    pub price: Money,
    pub per: i64,
    pub flat_fee: Money,
}

impl Part {
    pub fn amount(&self) -> Result<Money, TooLarge> {
        Ok(self.price.times(self.billed, self.per)? + self.flat_fee)
    }

    /// Adds `more` to the parts of the same tiers, or with a `sign` of −1 takes it off.
    pub(crate) fn add_all(parts: &mut Vec<Self>, more: &[Self], sign: i64) {
        for part in more {
            let index = parts.iter().position(|own| own.up_to == part.up_to).unwrap_or_else(|| {
                parts.push(Self { count: 0, billed: 0, flat_fee: Money::ZERO, ..*part });
                parts.len() - 1
            });
            let own = &mut parts[index];
            own.count += sign * part.count;
            own.billed = own.billed.saturating_add(sign * part.billed);
            own.flat_fee =
                if sign < 0 { own.flat_fee - part.flat_fee } else { own.flat_fee + part.flat_fee };
        }
        parts.retain(|part| part.count != 0 || part.billed != 0 || part.flat_fee != Money::ZERO);
        parts.sort_by_key(|part| part.up_to.unwrap_or(i64::MAX));
    }
}

/// The units to price: those after the period's first `before`, up to and including unit `after`.
#[derive(Clone, Copy)]
struct Units {
    before: i64,
    after: i64,
}

impl Units {
    fn count(self) -> i64 {
        self.after - self.before
    }

    /// How many of them come after unit `from`, up to and including `to`. Zero or less if none do.
    fn count_between(self, from: i64, to: Option<i64>) -> i64 {
        self.after.min(to.unwrap_or(self.after)) - self.before.max(from)
    }
}

impl Charge {
    /// Prices the units that take a period's running count from `before` to `after`. `total` is the
    /// count of the whole period. Without a plan change, `before` is 0 and `after` is `total`.
    ///
    /// `steps_to_bill` is given the packages or the tier that these units reach into, and returns
    /// how many of those steps have not been paid for yet.
    pub fn parts(
        &self,
        before: i64,
        after: i64,
        total: i64,
        steps_to_bill: impl FnMut(Steps) -> i64,
    ) -> Vec<Part> {
        let units = Units { before, after };
        let mut parts = match self.model {
            Model::PerUnit => per_unit(self, units),
            Model::Graduated => graduated(self, units, steps_to_bill),
            Model::Volume => volume(self, units, total, steps_to_bill),
            Model::Package => package(self, units, steps_to_bill),
            // It has no price of its own: see `ListedPrices::part`.
            Model::Listed => Vec::new(),
        };
        parts.retain(|part| part.count > 0);
        parts
    }

    /// For a stored amount: which to bill of the days with usage, which are in order. Of equal peaks
    /// it is the latest.
    pub(crate) fn billed_day<T>(&self, mut days: Vec<T>, count: impl Fn(&T) -> i64) -> Option<T> {
        if self.aggregate == Aggregate::Peak {
            days.sort_by_key(count);
        }
        days.into_iter().nth_back(self.ignore_days.unwrap_or(0) as usize)
    }
}

/// Every unit at the same price.
fn per_unit(charge: &Charge, units: Units) -> Vec<Part> {
    let (price, per) = (charge.price.unwrap_or_default(), charge.per.unwrap_or(1));
    vec![Part { per, ..plain_part(None, units.count(), price) }]
}

/// Each unit at the price of the tier that it falls in.
fn graduated(
    charge: &Charge,
    units: Units,
    mut steps_to_bill: impl FnMut(Steps) -> i64,
) -> Vec<Part> {
    tiers_with_floors(charge)
        .map(|(tier, floor)| {
            tier_part(tier, floor, units.count_between(floor, tier.up_to), &mut steps_to_bill)
        })
        .collect()
}

/// Every unit at the price of the tier that the period's total reaches.
fn volume(
    charge: &Charge,
    units: Units,
    total: i64,
    steps_to_bill: impl FnMut(Steps) -> i64,
) -> Vec<Part> {
    let reached =
        tiers_with_floors(charge).find(|(tier, _)| tier.up_to.is_none_or(|top| total <= top));
    reached
        .map(|(tier, floor)| tier_part(tier, floor, units.count(), steps_to_bill))
        .into_iter()
        .collect()
}

/// The price for each package that is started, after the free units.
fn package(
    charge: &Charge,
    units: Units,
    mut steps_to_bill: impl FnMut(Steps) -> i64,
) -> Vec<Part> {
    let price = charge.price.unwrap_or_default();
    let (size, free) = (charge.size.unwrap_or(1), charge.free.unwrap_or(0));
    let round_down = |count: i64| free + (count - free).max(0) / size * size;
    let count = units.count_between(free, None);
    let (from, to) = (round_down(units.before), round_down(units.after + size - 1));
    let billed = if count > 0 { steps_to_bill(Steps { from, to, size, price }) * size } else { 0 };
    vec![
        plain_part(Some(free), units.count_between(0, Some(free)), Money::ZERO),
        Part { billed, per: size, ..plain_part(None, count, price) },
    ]
}

/// Each tier, with the last unit of the tier before it.
fn tiers_with_floors(charge: &Charge) -> impl Iterator<Item = (&Tier, i64)> {
    let floors = [0].into_iter().chain(charge.tiers.iter().filter_map(|tier| tier.up_to));
    charge.tiers.iter().zip(floors)
}

/// `count` units in one tier, with the tier's flat fee unless that has been paid.
fn tier_part(
    tier: &Tier,
    floor: i64,
    count: i64,
    steps_to_bill: impl FnOnce(Steps) -> i64,
) -> Part {
    let top = tier.up_to.unwrap_or(i64::MAX);
    let step = Steps { from: floor, to: top, size: top - floor, price: tier.flat_fee };
    let flat_fee = if count > 0 && steps_to_bill(step) > 0 { tier.flat_fee } else { Money::ZERO };
    Part { flat_fee, ..plain_part(tier.up_to, count, tier.price) }
}

/// `count` units at `price` each.
fn plain_part(up_to: Option<i64>, count: i64, price: Money) -> Part {
    Part { up_to, count, billed: count, price, per: 1, flat_fee: Money::ZERO }
}

impl ListedPrices {
    /// `quantity` at `percent` of the price. `None` without a price in this currency.
    pub fn part(&self, currency: Currency, percent: Option<Money>, quantity: i64) -> Option<Part> {
        let (price, per) = self.in_currency(currency)?;
        let (price, per) = percent.map_or((price, per), |percent| price.percent_of(percent, per));
        Some(Part { per, ..plain_part(None, quantity, price) })
    }
}
