//! Holds a tenant's usage in the forms that its charges need, and prices it month by month.

use std::collections::BTreeMap;

use super::{
    Contract, DailyUsage, Kind, RepricingHorizon, UsageKey, charges::MonthUsage, contract::Stretch,
    due::Due, minimums, numbering::ByStretch, usage::NetUsage,
};
use crate::{Amount, Calendars, Charge, Interval, Period, SubscriptionId, Term, Time, TooLarge};

pub(super) struct Pricer<'a> {
    contract: &'a Contract<'a>,
    stretches: Vec<Stretch<'a>>,
    /// For each subscription, its stretch's position in `stretches`.
    stretch_of: BTreeMap<SubscriptionId, usize>,
    /// Usage less refunds, where a refund can take back any usage of its month.
    pub net: NetUsage,
    /// Here a refund takes back only usage of its own day. Empty unless a charge goes by the day.
    net_by_day: NetUsage,
    /// `None` unless a charge goes by the year.
    years: Option<Calendars>,
}

impl<'a> Pricer<'a> {
    pub fn new(contract: &'a Contract<'a>, usage: &DailyUsage) -> Self {
        let stretches = contract.stretches(Time::END, |a, b| b.continues_lines_of(a));
        let ids = stretches.iter().enumerate().flat_map(|(index, stretch)| {
            stretch.subscriptions.iter().map(move |subscription| (subscription.id, index))
        });
        let by_day =
            contract.has_charge(Charge::goes_by_day).then(|| usage.net(contract, Period::Day));
        Self {
            contract,
            stretch_of: ids.collect(),
            stretches,
            net: usage.net(contract, Period::Month),
            net_by_day: by_day.unwrap_or_default(),
            years: contract.has_yearly_charge().then(|| contract.years(Time::END)),
        }
    }

    /// The charges and minimums of every month since the horizon that has usage, or that began before
    /// `closed_until`. `fees` are needed because they count toward a minimum.
    pub fn due(
        &self,
        horizon: RepricingHorizon,
        fees: &[Due],
        closed_until: Time,
    ) -> Result<Vec<Due>, TooLarge> {
        let (contract, mut dues) = (self.contract, Vec::new());
        let mut month = contract.month(contract.opens_at().max(horizon.months));
        let last_day = self.net.last().map(|(key, _)| key.day.max(month.start));
        while month.start < closed_until || last_day >= Some(month.start) {
            let charges = self.charges(month)?;
            let closed = Interval {
                start: month.start.max(contract.bill_from),
                end: month.end.min(closed_until),
            };
            let is_its_fee = |fee: &&Due| {
                fee.line.kind == Kind::Fee && fee.key.period() == Some((Term::Month, month.start))
            };
            let fees: Vec<_> = fees.iter().filter(is_its_fee).collect();
            let minimums =
                minimums::due(contract, month, closed, &self.stretches, &fees, &charges)?;
            dues.extend(charges.into_iter().chain(minimums));
            month = contract.month(month.end);
        }
        Ok(dues)
    }

    /// A month's part of `net`.
    pub fn usage_in(&self, month: Interval) -> &[(UsageKey, Amount)] {
        self.within(&self.net, month)
    }

    pub fn has_same_usage(&self, other: &Self, month: Interval) -> bool {
        self.usage_in(month) == other.usage_in(month)
            && self.within(&self.net_by_day, month) == self.within(&other.net_by_day, month)
    }

    /// The tenant's first month also has any usage that is dated before it.
    fn within<'u>(
        &self,
        usage: &'u NetUsage,
        Interval { start, end }: Interval,
    ) -> &'u [(UsageKey, Amount)] {
        let opens_at = self.contract.opens_at();
        let position = |at| usage.partition_point(|(key, _)| key.day.max(opens_at) < at);
        &usage[position(start)..position(end)]
    }

    /// What the usage of one month costs.
    pub fn charges(&self, month: Interval) -> Result<Vec<Due>, TooLarge> {
        self.charges_until(month, month.end, self.usage_in(month))
    }

    /// The same for the month's days before `until`, whose usage comes to `sums`.
    pub fn charges_until(
        &self,
        month: Interval,
        until: Time,
        sums: &[(UsageKey, Amount)],
    ) -> Result<Vec<Due>, TooLarge> {
        let year_start =
            self.years.as_ref().map(|years| years.period(Period::Year, month.start).start);
        let earlier = Interval { start: year_start.unwrap_or(month.start), end: month.start };
        let usage = MonthUsage {
            contract: self.contract,
            stretches: &self.stretches,
            month,
            sums: self.by_stretch(month.start, sums),
            by_day: self.by_stretch(
                month.start,
                self.within(&self.net_by_day, Interval { end: until, ..month }),
            ),
            earlier_in_year: self.by_stretch(earlier.start, self.within(&self.net, earlier)),
        };
        usage.charges()
    }

    fn by_stretch(&self, since: Time, usage: &[(UsageKey, Amount)]) -> ByStretch {
        let mut split = ByStretch::new();
        for entry @ (key, _) in usage {
            // A plan change that was cancelled at the last moment may have had a check or two. Its
            // subscription is gone, so that usage goes to the stretch in force when the day began.
            let in_force = || {
                self.stretches
                    .partition_point(|stretch| stretch.span.start <= key.day.max(since))
                    .max(1)
                    - 1
            };
            let index =
                self.stretch_of.get(&key.subscription.billed()).copied().unwrap_or_else(in_force);
            split.entry(index).or_default().push(entry.clone());
        }
        split
    }
}
