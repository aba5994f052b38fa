use serde::{Deserialize, Serialize};

use crate::{
    Calendars, Currency, Interval, Period, PlanVersion, Pricing, Subscription, SubscriptionId,
    Time, Versions,
};

/// All that a tenant's statements depend on, but for its usage.
pub struct Contract<'a> {
    pub calendars: &'a Calendars,
    pub subscriptions: &'a [Subscription],
    pub versions: &'a Versions,
    pub bill_from: Time,
    pub created_at: Time,
    /// Up to here, statements were closed by a rule under which a stretch paid only for the
    /// packages and flat fees that it began. Those periods keep that rule.
    pub old_step_rule_until: Time,
}

/// An instant at which statements are made. Cuts are taken in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cut {
    pub at: Time,
    /// The one that starts then, and is the reason.
    pub subscription: Option<SubscriptionId>,
    pub occasion: Occasion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    PeriodEnd,
    ServiceEnd,
    /// A plan starts whose fee is in advance. No period closes.
    Advance,
}

/// Subscriptions in a row that are alike in some way.
pub(super) struct Stretch<'a> {
    pub subscriptions: &'a [Subscription],
    pub span: Interval,
}

impl<'a> Contract<'a> {
    pub fn month(&self, at: Time) -> Interval {
        self.calendars.period(Period::Month, at)
    }

    /// Where the first statement's period begins.
    pub fn opens_at(&self) -> Time {
        self.month(self.bill_from.min(self.created_at)).start
    }

    pub fn next_cut(&self, after: Option<Cut>) -> Cut {
        let at = self.month(after.map_or(self.opens_at(), |cut| cut.at)).end;
        let period_end = Cut { at, subscription: None, occasion: Occasion::PeriodEnd };
        let own = self.subscriptions.iter().enumerate().filter_map(|(index, subscription)| {
            let had_plan = index > 0 && self.subscriptions[index - 1].plan_version_id.is_some();
            let (at, occasion) = if subscription.plan_version_id.is_none() && had_plan {
                (subscription.starts_at.max(self.opens_at()), Occasion::ServiceEnd)
            } else {
                subscription.prices(self.versions).filter(|prices| prices.is_in_advance())?;
                (subscription.starts_at.max(self.bill_from), Occasion::Advance)
            };
            Some(Cut { at, subscription: Some(subscription.id), occasion })
        });
        own.filter(|cut| Some(*cut) > after).fold(period_end, Cut::min)
    }

    /// As far as they had begun by `until`: the last of them goes on for ever.
    pub(super) fn stretches(
        &self,
        until: Time,
        alike: impl FnMut(&Subscription, &Subscription) -> bool,
    ) -> Vec<Stretch<'a>> {
        let begun =
            self.subscriptions.partition_point(|subscription| subscription.starts_at <= until);
        let runs: Vec<_> = self.subscriptions[..begun].chunk_by(alike).collect();
        let ends = runs.iter().skip(1).map(|next| next[0].starts_at).chain([Time::END]);
        let stretch = |(run, end): (&&'a [Subscription], _)| Stretch {
            subscriptions: run,
            span: Interval { start: run[0].starts_at, end },
        };
        runs.iter().zip(ends).map(stretch).collect()
    }

    pub(super) fn priced(
        &self,
        subscription: &'a Subscription,
    ) -> Option<(&'a PlanVersion, &'a Pricing)> {
        self.versions.get(subscription.plan_version_id).zip(subscription.prices(self.versions))
    }

    fn during(&self, period: Interval) -> impl DoubleEndedIterator<Item = &'a Subscription> {
        let each = self.stretches(period.end, |_, _| false).into_iter();
        each.filter(move |one| one.span.within(period).is_some()).map(|one| &one.subscriptions[0])
    }

    /// Whether the tenant had a plan at any time in it.
    pub(super) fn serves(&self, period: Interval) -> bool {
        self.during(period).any(|subscription| subscription.plan_version_id.is_some())
    }

    pub(super) fn currency(&self, period: Interval) -> Option<Currency> {
        self.during(period)
            .rev()
            .find_map(|terms| terms.prices(self.versions))
            .map(|prices| prices.currency)
    }
}
