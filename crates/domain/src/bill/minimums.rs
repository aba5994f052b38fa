//! Works out the top-up that brings a month's cost up to a plan's `minimum`.

use std::collections::BTreeMap;

use super::{Contract, Kind, Line, LineKey, Prorated, Working, contract::Stretch, due::Due};
use crate::{Interval, Money, Term, TooLarge};

/// Each plan's minimum is prorated by its time in `closed`, the part of the month that is billed.
/// The plan's `fees` and `charges` of that month count toward it, and so does the month's share of
/// a yearly fee.
///
/// If the month pays only its highest fee, that fee cannot be divided among the plans. They then
/// count as one plan.
pub(super) fn due(
    contract: &Contract,
    month: Interval,
    closed: Interval,
    stretches: &[Stretch],
    fees: &[&Due],
    charges: &[Due],
) -> Result<Vec<Due>, TooLarge> {
    let full_month_ms = contract.calendars.whole_month(month.start).length();
    let as_one_plan = fees.iter().any(|fee| matches!(fee.key, LineKey::HighestFee { .. }));
    let mut by_plan = BTreeMap::<_, (Due, Money)>::new();
    for stretch in stretches {
        let (Some(time), Some((version, prices))) =
            (stretch.span.overlap(closed), contract.version_and_prices(&stretch.subscriptions[0]))
        else {
            continue;
        };
        if prices.minimum == Money::ZERO {
            continue;
        }
        let (due, yearly_fee_share) = by_plan
            .entry((prices.currency, (!as_one_plan).then_some(&version.plan)))
            .or_insert_with(|| {
                let description = format!(
                    "Top-up to the minimum of {}: {} a month",
                    version.plan, prices.minimum
                );
                let line = Line::new(Kind::Minimum, description, time, Some(version), Money::ZERO);
                let key =
                    LineKey::Minimum { month: month.start, stretch: stretch.subscriptions[0].id };
                (Due { key, currency: prices.currency, line }, Money::ZERO)
            });
        due.line.period_end = time.end;
        due.line.amount = due.line.amount + prices.minimum.times(time.length(), full_month_ms)?;
        let share = |of, price, whole_ms| Working::Share { of, price, during: time, whole_ms };
        due.line.workings.push(share(Prorated::Minimum, prices.minimum, full_month_ms));
        if prices.fee_every == Term::Year {
            due.line.workings.push(share(Prorated::YearlyFee, prices.fee, 12 * full_month_ms));
            *yearly_fee_share =
                *yearly_fee_share + prices.fee.times(time.length(), 12 * full_month_ms)?;
        }
    }
    let top_up = |(mut due, yearly_fee_share): (Due, Money)| {
        let counts_toward_it = |other: &&Due| {
            other.currency == due.currency && (as_one_plan || other.line.plan == due.line.plan)
        };
        let billed: Money = fees
            .iter()
            .copied()
            .chain(charges)
            .filter(counts_toward_it)
            .map(|other| other.line.amount)
            .sum();
        due.line.workings.push(Working::TowardMinimum(billed));
        due.line.amount =
            (due.line.amount - yearly_fee_share - billed).max(Money::ZERO).round(due.currency);
        due
    };
    Ok(by_plan.into_values().map(top_up).collect())
}
