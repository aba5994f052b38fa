//! Which of a month's usage is numbered together through a charge's tiers, and the meters that count it.
//! `bill/numbering.rs` does the same for statements.

use std::sync::Arc;

use super::{Meter, Rates, TieredCharge};
use crate::{ChargePeriod, Interval, SubscriptionId, Time};

/// A subscription of the period that a tariff is for.
pub struct PricedSubscription {
    pub id: SubscriptionId,
    pub during: Interval,
    /// `None` without prices.
    pub rates: Option<Arc<Rates>>,
    /// See `Subscription::continues_lines_of`.
    pub continues_lines: bool,
    pub reset_usage: bool,
}

/// A monthly period, as far as it has come.
pub struct MonthSoFar {
    pub subscriptions: Vec<PricedSubscription>,
    /// Whether any of its usage is from before the tenant's `bill_from`.
    pub has_unbilled: bool,
    /// Up to and including today. Without a daily charge, today alone will do.
    pub days: Vec<Interval>,
    pub month: Interval,
    pub year_start: Time,
    /// The subscriptions before the month's first, back to the last reset. Only a yearly charge needs them.
    pub earlier: Vec<SubscriptionId>,
    /// Those before `earlier`, whose usage counts for nothing.
    pub before_reset: Vec<SubscriptionId>,
}

/// Stretches whose units are numbered together, for the charges of one `period`.
pub(super) struct Numbering<'a> {
    pub period: ChargePeriod,
    pub stretches: &'a [&'a [PricedSubscription]],
    during: Option<Interval>,
    /// The usage that comes first, and is not billed here: under which subscriptions, and when.
    pub before: Option<(Vec<SubscriptionId>, Option<Interval>)>,
    today: Time,
}

impl MonthSoFar {
    /// One for the month, one for the year, and one for each day. `stretches` has no reset in it.
    pub(super) fn numberings<'a>(
        &self,
        stretches: &'a [&'a [PricedSubscription]],
        earlier: &[SubscriptionId],
    ) -> Vec<Numbering<'a>> {
        let today = self.days.last().map_or(self.month.start, |today| today.start);
        let ids = || stretches.iter().copied().flatten().map(|own| own.id);
        let numbering = |period, stretches, during| {
            let before =
                self.has_unbilled.then(|| (ids().map(SubscriptionId::unbilled).collect(), during));
            Numbering { period, stretches, during, before, today }
        };
        let of_day = |day: &Interval| {
            let first = stretches.partition_point(|own| own[own.len() - 1].during.end < day.start);
            let end = stretches.partition_point(|own| own[0].during.start < day.end);
            numbering(ChargePeriod::Day, &stretches[first..end.max(first)], Some(*day))
        };
        // Up to the month in which billing begins, all usage is unbilled.
        let since_reset = earlier.iter().copied().chain(ids());
        let (of_year, end): (Vec<_>, _) = match self.has_unbilled {
            true => (since_reset.map(SubscriptionId::unbilled).collect(), self.month.end),
            false => (since_reset.flat_map(|id| [id, id.unbilled()]).collect(), self.month.start),
        };
        let before = (self.year_start < end)
            .then_some((of_year, Some(Interval { start: self.year_start, end })));
        let year = Numbering { before, ..numbering(ChargePeriod::Year, stretches, None) };
        [numbering(ChargePeriod::Month, stretches, None), year]
            .into_iter()
            .chain(self.days.iter().map(of_day))
            .collect()
    }
}

impl Numbering<'_> {
    /// For what the charge counts before the stretches, and then for each of them.
    pub fn meters(
        &self,
        charge: &TieredCharge,
        known: &Arc<[SubscriptionId]>,
    ) -> impl Iterator<Item = Arc<Meter>> {
        let billed =
            self.stretches.iter().map(|own| (own.iter().map(|own| own.id).collect(), self.during));
        self.before.clone().into_iter().chain(billed).map(|(ids, during)| {
            let time =
                during.map(|own| format!(" {} {}", own.start.0, own.end.0)).unwrap_or_default();
            let label = format!("{} from {}{time}", charge.label, ids[0].0);
            let weights = ids.into_iter().map(|id| (id, charge.count.clone())).collect();
            let mut meter = Meter::new(&label, weights, known.clone());
            (meter.during, meter.is_past) =
                (during, during.is_some_and(|own| own.end <= self.today));
            Arc::new(meter)
        })
    }
}
