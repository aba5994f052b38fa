//! How a line's amount came about, as data. The pages put it into words.

use crate::{Amount, Interval, Model, Money, Name, Part};

/// One step of a line's calculation. A line has them in the order in which they are taken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Working {
    /// `price × during ÷ whole_ms`.
    Share {
        of: Prorated,
        price: Money,
        during: Interval,
        whole_ms: i64,
    },
    /// The month pays only the highest of its plans' fees, because one is not prorated.
    HighestFee,
    Usage(PricedUsage),
    /// The fees and charges of the month that count toward its minimum.
    TowardMinimum(Money),
    /// Earlier statements have billed the same thing, so the line is `due − billed`.
    Correction {
        due: Money,
        billed: Money,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prorated {
    Fee,
    Minimum,
    /// The month's share of a yearly fee, which counts toward a minimum.
    YearlyFee,
}

/// All that one charge bills for one stretch of a month, before any correction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PricedUsage {
    pub model: Model,
    /// The billed usage of each operation that the charge covers, less refunds.
    pub operations: Vec<(Name, Amount)>,
    /// What the month had counted before, so that tiers and packages go on from there.
    pub before: i64,
    /// The part of `before` that is from before the tenant's `bill_from`, and is never billed.
    pub unbilled: i64,
    /// The whole month's count, which picks the tier of a `volume` charge.
    pub total: i64,
    pub parts: Vec<Part>,
}
