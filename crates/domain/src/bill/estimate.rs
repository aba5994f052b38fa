//! What one period costs, apart from all others.

use std::collections::BTreeMap;

use super::{Book, Contract, Counted, Cut, Horizon, Occasion};
use crate::{Amount, Currency, Money, Name, Part, Pricing, Steps, Time, TooLarge};

/// A whole month on one pricing.
#[derive(Debug)]
pub struct Estimate {
    /// Of a yearly fee, a twelfth.
    pub fee: Money,
    pub charges: Vec<(Name, Vec<Part>, Money)>,
    pub top_up: Money,
    pub total: Money,
}

impl Estimate {
    pub fn new(pricing: &Pricing, usage: &BTreeMap<Name, Amount>) -> Result<Self, TooLarge> {
        let months = pricing.fee_every.months().into();
        let (fee, mut charges) =
            (pricing.fee.times(1, months)?.round(pricing.currency), Vec::new());
        for (name, charge) in &pricing.charges {
            let covered = usage.iter().filter(|(operation, _)| charge.covers(operation));
            let count = covered.map(|(_, amount)| *amount).sum::<Amount>().get(charge.counts());
            if count > super::usage::MAX_TOTAL as i64 {
                return Err(TooLarge);
            }
            let parts = charge.parts(0, count, count, Steps::count);
            let amount = parts.iter().map(Part::amount).sum::<Result<Money, _>>()?;
            charges.push((name.clone(), parts, amount.round(pricing.currency)));
        }
        let billed = fee + charges.iter().map(|(.., amount)| *amount).sum();
        let top_up = (pricing.minimum - billed).max(Money::ZERO).round(pricing.currency);
        Ok(Self { fee, charges, top_up, total: billed + top_up })
    }
}

/// What the period that holds `now` would close with, but for adjustments and for late usage.
/// `usage` is that period's alone.
pub fn accrued(
    contract: &Contract,
    now: Time,
    usage: &Counted,
) -> Result<Vec<(Currency, Money)>, TooLarge> {
    let cut = |at| Cut { at, subscription: None, occasion: Occasion::PeriodEnd };
    let month = contract.month(now);
    let mut book = Book::new(contract.opens_at(), Horizon::new(contract, month.start));
    if contract.opens_at() < month.start {
        book.close(contract, cut(month.start), &Counted::default())?;
    }
    let drafts = book.close(contract, cut(month.end), usage)?;
    Ok(drafts.iter().filter_map(|draft| Some((draft.currency?, draft.total()))).collect())
}
