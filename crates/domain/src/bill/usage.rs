//! Usage as statements count it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Contract, Cut, Occasion};
use crate::{Amount, Date, Name, SubscriptionId, Time, TooLarge};

/// Of one month. It leaves room to round any count up to a whole package.
pub(super) const MAX_TOTAL: i128 = 9_000_000_000_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// When the tenant's day began.
    pub day: Time,
    pub subscription: SubscriptionId,
    pub operation: Name,
}

/// As the ledger has it, where both only grow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gross {
    pub used: Amount,
    pub refunded: Amount,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(Place, Gross)>", into = "Vec<(Place, Gross)>")]
pub struct Counted(pub BTreeMap<Place, Gross>);

/// Less refunds.
pub(super) type Net = BTreeMap<Place, Amount>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = StatementUsage)]
pub struct UsageLine {
    #[schema(value_type = String, format = Date)]
    pub day: Date,
    pub operation: Name,
    #[serde(flatten)]
    pub amount: Amount,
    /// It belongs to a period that was closed before.
    pub late: bool,
}

impl From<Vec<(Place, Gross)>> for Counted {
    fn from(entries: Vec<(Place, Gross)>) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl From<Counted> for Vec<(Place, Gross)> {
    fn from(counted: Counted) -> Self {
        counted.0.into_iter().collect()
    }
}

impl Counted {
    /// Adds, or with a `sign` of -1 takes off.
    pub fn add(&mut self, other: &Self, sign: i64) {
        for (place, gross) in &other.0 {
            let own = self.0.entry(place.clone()).or_default();
            own.used += gross.used.combine(Amount::default(), |count, _| sign * count);
            own.refunded += gross.refunded.combine(Amount::default(), |count, _| sign * count);
            if *own == Gross::default() {
                self.0.remove(place);
            }
        }
    }

    pub(super) fn since(&self, start: Time) -> Self {
        let later = self.0.iter().filter(|(place, _)| place.day >= start);
        Self(later.map(|(place, gross)| (place.clone(), *gross)).collect())
    }

    /// The units to be billed in each monthly period, by its start.
    pub fn billed_units(&self, contract: &Contract) -> BTreeMap<Time, i64> {
        let mut months = BTreeMap::<_, Amount>::new();
        for (place, amount) in
            self.net(contract).into_iter().filter(|(place, _)| place.subscription.is_billed())
        {
            *months.entry(contract.month(place.day).start).or_default() += amount;
        }
        months.into_iter().map(|(start, amount)| (start, amount.units)).collect()
    }

    /// What a cut closes. An end of service takes its own month only as far as the plans before it.
    pub(super) fn up_to(&self, cut: Cut, contract: &Contract) -> Result<Self, TooLarge> {
        let month = contract.month(cut.at);
        let before =
            contract.subscriptions.iter().take_while(|terms| Some(terms.id) != cut.subscription);
        let before: Vec<_> = before.map(|terms| terms.id).collect();
        let is_closed = |place: &Place| {
            place.day < month.start
                || cut.occasion == Occasion::ServiceEnd
                    && place.day < month.end
                    && before.contains(&place.subscription.billed())
        };
        let closed = self.0.iter().filter(|(place, _)| is_closed(place));
        let closed = Self(closed.map(|(place, gross)| (place.clone(), *gross)).collect());
        let largest = |used: Amount| i128::from(used.requests.max(used.quantity).max(used.units));
        let mut totals = BTreeMap::<_, i128>::new();
        for (place, gross) in &closed.0 {
            let month = contract.month(place.day.max(contract.opens_at()));
            *totals.entry(month.start).or_default() += largest(gross.used);
        }
        if totals.values().all(|total| *total < MAX_TOTAL) { Ok(closed) } else { Err(TooLarge) }
    }

    /// A refund takes its operation's usage in its month down to zero at most: first under its own
    /// subscription, and then under any other.
    pub(super) fn net(&self, contract: &Contract) -> Net {
        let mut net = Net::new();
        let mut refundable = BTreeMap::<_, BTreeMap<_, Amount>>::new();
        let of = |place: &Place| (contract.month(place.day).start, place.operation.clone());
        for (place, gross) in &self.0 {
            net.insert(place.clone(), gross.used);
            *refundable.entry(of(place)).or_default().entry(place.subscription).or_default() +=
                gross.used;
        }
        for (place, gross) in self.0.iter().filter(|(_, gross)| gross.refunded != Amount::default())
        {
            let mut sources: Vec<_> = refundable.entry(of(place)).or_default().iter_mut().collect();
            sources.sort_by_key(|(subscription, _)| **subscription != place.subscription);
            let mut refund = gross.refunded;
            for (&subscription, used) in sources {
                let taken = refund.combine(*used, i64::min).negated();
                refund += taken;
                *used += taken;
                *net.entry(Place { subscription, ..place.clone() }).or_default() += taken;
            }
        }
        net
    }
}

/// What has changed since the last statement, by day and operation.
pub(super) fn record(
    contract: &Contract,
    now: &Net,
    before: &Net,
    closed_until: Time,
) -> Vec<UsageLine> {
    let mut lines = BTreeMap::<_, Amount>::new();
    let taken_off = before.iter().map(|(place, amount)| (place, amount.negated()));
    for (place, amount) in now.iter().map(|(place, amount)| (place, *amount)).chain(taken_off) {
        let late = place.subscription.is_billed() && contract.month(place.day).end <= closed_until;
        *lines
            .entry((contract.calendars.date(place.day), place.operation.clone(), late))
            .or_default() += amount;
    }
    lines.retain(|_, amount| *amount != Amount::default());
    let line = |((day, operation, late), amount)| UsageLine { day, operation, amount, late };
    lines.into_iter().map(line).collect()
}
