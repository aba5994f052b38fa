//! What one month costs on its own, for previews and overviews. No statement is made from these.

use std::collections::BTreeMap;

use super::{
    BilledSoFar, Contract, Cutoff, DailyUsage, Draft, RepricingHorizon, usage::MAX_MONTHLY_USAGE,
};
use crate::{
    Amount, Currency, ListedPrices, Model, Money, Name, Part, Pricing, Steps, Time, TooLarge,
};

/// What a whole month on one set of prices would cost for some usage.
#[derive(Debug)]
pub struct Estimate {
    /// The monthly fee, or a twelfth of a yearly one.
    pub fee: Money,
    /// Each charge's name, how its count was priced, and its amount. A listed charge has an entry
    /// for each operation, under that one's name.
    pub charges: Vec<(Name, Vec<Part>, Money)>,
    /// What the charges come to before rounding.
    pub spend: Money,
    /// What is added to reach the minimum.
    pub top_up: Money,
    pub total: Money,
}

impl Estimate {
    pub fn new<'a>(
        pricing: &Pricing,
        usage: &BTreeMap<Name, Amount>,
        listed: impl Fn(&str) -> Option<&'a ListedPrices>,
    ) -> Result<Self, TooLarge> {
        let months = pricing.fee_every.months().into();
        let (fee, mut charges) =
            (pricing.fee.times(1, months)?.round(pricing.currency), Vec::new());
        for (name, charge) in &pricing.charges {
            let covered = usage.iter().filter(|(operation, _)| charge.covers(operation));
            let count =
                covered.clone().map(|(_, amount)| *amount).sum::<Amount>().get(charge.counts());
            if count > MAX_MONTHLY_USAGE as i64 {
                return Err(TooLarge);
            }
            if charge.model == Model::Listed {
                for (operation, amount) in covered {
                    let part = |own: &ListedPrices| {
                        own.part(pricing.currency, charge.percent, amount.quantity)
                    };
                    if let Some(part) = listed(operation).and_then(part) {
                        let amount = part.amount()?.round(pricing.currency);
                        charges.push((operation.clone(), vec![part], amount));
                    }
                }
                continue;
            }
            let parts = charge.parts(0, count, count, Steps::count);
            let amount = parts.iter().map(Part::amount).sum::<Result<Money, _>>()?;
            charges.push((name.clone(), parts, amount.round(pricing.currency)));
        }
        let subtotal = fee + charges.iter().map(|(.., amount)| *amount).sum();
        let top_up = (pricing.minimum - subtotal).max(Money::ZERO).round(pricing.currency);
        let spend = charges
            .iter()
            .flat_map(|(_, parts, _)| parts)
            .map(Part::amount)
            .sum::<Result<_, _>>()?;
        Ok(Self { fee, charges, spend, top_up, total: subtotal + top_up })
    }
}

/// The total of the current period's open statement, leaving out adjustments, credit and late usage.
/// `usage` must hold only that period's usage.
pub fn accrued(
    contract: &Contract,
    now: Time,
    usage: &DailyUsage,
) -> Result<Vec<(Currency, Money)>, TooLarge> {
    let (mut billed, mut last) = at_period_start(contract, now)?;
    loop {
        let cutoff = contract.next_cutoff(last);
        let drafts = billed.close(contract, cutoff, usage)?;
        if cutoff.closes_period() && cutoff.at > now {
            return Ok(totals(&drafts));
        }
        last = Some(cutoff);
    }
}

/// Like `accrued`, but with the statements that are made within the period, as for a fee in advance.
pub fn period_total(
    contract: &Contract,
    now: Time,
    usage: &DailyUsage,
) -> Result<Vec<(Currency, Money)>, TooLarge> {
    let (mut billed, _) = at_period_start(contract, now)?;
    Ok(totals(&billed.close(contract, Cutoff::period_end(contract.month(now).end), usage)?))
}

/// The fees that had been billed when the current period began, and the cutoff that began it.
fn at_period_start(
    contract: &Contract,
    now: Time,
) -> Result<(BilledSoFar, Option<Cutoff>), TooLarge> {
    let start = contract.month(now).start;
    let mut billed = BilledSoFar::new(contract.opens_at(), RepricingHorizon::new(contract, start));
    let cutoff = (contract.opens_at() < start).then_some(Cutoff::period_end(start));
    if let Some(cutoff) = cutoff {
        billed.close(contract, cutoff, &DailyUsage::default())?;
    }
    Ok((billed, cutoff))
}

fn totals(drafts: &[Draft]) -> Vec<(Currency, Money)> {
    drafts.iter().filter_map(|draft| Some((draft.currency?, draft.total()))).collect()
}
