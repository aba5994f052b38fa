//! What a period's usage costs before rounding, day by day. That is what credit pays for.

use std::collections::BTreeMap;

use super::{Contract, UsageKey, charges::Pricer, usage::NetUsage};
use crate::{Amount, Currency, Interval, Money, Part, Period, Time, TooLarge};

pub(super) struct DailySpend {
    /// What late usage and refunds add to the cost of earlier months.
    pub late: Money,
    /// What earlier statements have counted of this month, as when service ended within it.
    pub counted: Money,
    /// The month's spend at the end of each day that has usage, by the day's start.
    pub by_day: BTreeMap<Time, Money>,
}

impl DailySpend {
    /// `counted` is the usage that earlier statements have billed, and `all` includes it.
    pub fn new(
        contract: &Contract,
        period: Interval,
        currency: Currency,
        counted: &NetUsage,
        all: &NetUsage,
    ) -> Result<Self, TooLarge> {
        let (pricer, month) = (Pricer::new(contract), contract.month(period.start));
        let spend = |month: Interval, usage: &[(&UsageKey, &Amount)]| {
            let dues = pricer.charges(month, usage.iter().copied())?;
            let dues = dues.iter().filter(|due| due.currency == currency);
            let parts = dues.flat_map(|due| &due.line.tiers).map(Part::amount);
            Ok(parts.sum::<Result<Money, _>>()?.precise(currency))
        };
        let (counted, all) = (by_month(contract, counted), by_month(contract, all));
        let counted_in = |start: Time| counted.get(&start).map_or(&[][..], Vec::as_slice);
        let mut late = Money::ZERO;
        for (&start, usage) in
            all.range(..month.start).filter(|(start, own)| counted_in(**start) != *own)
        {
            let earlier = contract.month(start);
            late = late + spend(earlier, usage)? - spend(earlier, counted_in(start))?;
        }
        let first_day = contract.calendars.period(Period::Day, period.start).start;
        let (mut by_day, mut so_far) = (BTreeMap::new(), NetUsage::new());
        let of_month = all.get(&month.start).map_or(&[][..], Vec::as_slice);
        for of_day in of_month.chunk_by(|a, b| a.0.day == b.0.day) {
            for &(key, amount) in of_day {
                *so_far.entry(UsageKey { day: month.start, ..key.clone() }).or_default() += *amount;
            }
            // A refund can be dated before the usage that it takes back.
            let floored = so_far.values().map(|sum| sum.combine(Amount::default(), i64::max));
            let floored: Vec<_> = floored.collect();
            let usage: Vec<_> = so_far.keys().zip(&floored).collect();
            by_day.insert(of_day[0].0.day.max(first_day), spend(month, &usage)?);
        }
        Ok(Self { late, counted: spend(month, counted_in(month.start))?, by_day })
    }
}

/// By the month's start. The tenant's first month also has any usage that is dated before it.
fn by_month<'a>(
    contract: &Contract,
    usage: &'a NetUsage,
) -> BTreeMap<Time, Vec<(&'a UsageKey, &'a Amount)>> {
    let (mut months, mut month) =
        (BTreeMap::<_, Vec<_>>::new(), contract.month(contract.opens_at()));
    for (key, amount) in usage {
        if key.day >= month.end {
            month = contract.month(key.day);
        }
        months.entry(month.start).or_default().push((key, amount));
    }
    months
}
