//! What usage costs, and what a minimum adds to that.

use std::collections::BTreeMap;

use super::{
    Contract, DayCount, Due, Horizon, Kind, Line, LineKey, Place, contract::Stretch, usage::Net,
};
use crate::{
    Amount, Charge, Interval, Model, Money, Name, Steps, Subscription, SubscriptionId, Term, Time,
    TooLarge,
};

/// One month's usage under one stretch.
type Used<'a> = Vec<(&'a Place, Amount)>;

/// For every month since the horizon that has usage, or has begun before `closed_until`.
pub(super) fn due(
    contract: &Contract,
    horizon: Horizon,
    net: &Net,
    fees: &[Due],
    closed_until: Time,
) -> Result<Vec<Due>, TooLarge> {
    let stretches = contract.stretches(Time::END, |a: &Subscription, b: &Subscription| {
        (a.plan_version_id, &a.pricing) == (b.plan_version_id, &b.pricing) && !b.reset_usage
    });
    let ids = stretches.iter().enumerate().flat_map(|(index, stretch)| {
        stretch.subscriptions.iter().map(move |subscription| (subscription.id, index))
    });
    let stretch_of: BTreeMap<SubscriptionId, usize> = ids.collect();

    let (mut dues, mut entries) = (Vec::new(), net.iter().peekable());
    let mut month = contract.month(contract.opens_at().max(horizon.months));
    while month.start < closed_until || entries.peek().is_some() {
        let mut used = BTreeMap::<usize, Used>::new();
        while let Some((place, amount)) = entries.next_if(|(place, _)| place.day < month.end) {
            // A change that was cancelled at the last moment may have had a check or two.
            let in_force = || {
                stretches
                    .partition_point(|stretch| stretch.span.start <= place.day.max(month.start))
                    .max(1)
                    - 1
            };
            let index =
                stretch_of.get(&place.subscription.billed()).copied().unwrap_or_else(in_force);
            used.entry(index).or_default().push((place, *amount));
        }
        let charges = of_month(contract, month, &stretches, &used)?;
        let closed = Interval {
            start: month.start.max(contract.bill_from),
            end: month.end.min(closed_until),
        };
        let fees: Vec<_> = fees
            .iter()
            .filter(|fee| fee.key.period() == Some((Term::Month, month.start)))
            .collect();
        let minimums = minimums(contract, month, closed, &stretches, &fees, &charges)?;
        dues.extend(charges.into_iter().chain(minimums));
        month = contract.month(month.end);
    }
    Ok(dues)
}

/// Tiers keep counting from one stretch to the next, until one resets usage. A stretch pays for each
/// package and flat fee that its own units reach into, unless that very step is paid for already.
fn of_month(
    contract: &Contract,
    month: Interval,
    stretches: &[Stretch],
    used: &BTreeMap<usize, Used>,
) -> Result<Vec<Due>, TooLarge> {
    let last_reset = |index: usize| {
        stretches[..=index].iter().rposition(|stretch| stretch.subscriptions[0].reset_usage)
    };
    let has_volume = |index: usize, name: &Name| {
        let prices = stretches[index].subscriptions[0].prices(contract.versions);
        prices
            .and_then(|prices| prices.charges.get(name))
            .is_some_and(|charge| charge.model == Model::Volume)
    };
    let (mut dues, mut paid) = (Vec::new(), BTreeMap::<_, Vec<Steps>>::new());
    for (&index, own) in used {
        let Stretch { subscriptions: [first, ..], span } = stretches[index] else { continue };
        let Some((version, prices)) = contract.priced(first) else { continue };
        let together: Vec<_> =
            used.iter().filter(|(other, _)| last_reset(**other) == last_reset(index)).collect();
        let billed: Used =
            own.iter().copied().filter(|(place, _)| place.subscription.is_billed()).collect();
        let period = span.within(Interval { start: month.start.max(contract.bill_from), ..month });
        let instant = span.start.clamp(month.start, month.end);
        let period = period.unwrap_or(Interval { start: instant, end: instant });
        let is_new_rule = period.end > contract.old_step_rule_until;

        for (name, charge) in &prices.charges {
            let sum_where = |wanted: &dyn Fn(usize, SubscriptionId) -> bool| -> i64 {
                let of_stretch = |(other, used): &(&usize, &Used)| {
                    let is_wanted = |(place, _): &&(&Place, _)| wanted(**other, place.subscription);
                    count(charge, used.iter().filter(is_wanted))
                };
                together.iter().map(of_stretch).sum()
            };
            let before = sum_where(&|other, id| other < index || other == index && !id.is_billed());
            let had_volume = |other, id: SubscriptionId| {
                other < index && id.is_billed() && has_volume(other, name)
            };
            // Steps that begin within this count are taken as paid.
            let free_until = match charge.model {
                _ if is_new_rule => sum_where(&|_, id| !id.is_billed()),
                Model::Volume if sum_where(&had_volume) > 0 => i64::MAX,
                Model::Volume => 0,
                _ => before,
            };
            let (own, paid) =
                (count(charge, &billed), paid.entry((last_reset(index), name)).or_default());
            let tiers = charge.parts(before, before + own, sum_where(&|_, _| true), |reached| {
                let steps = reached.beginning_after(free_until);
                let unpaid = steps.count_without(if is_new_rule { paid } else { &[] });
                paid.push(steps);
                unpaid
            });
            let amount = tiers.iter().map(|part| part.amount()).sum::<Result<Money, _>>()?;
            let which = if prices.charges.len() > 1 { format!(": {name}") } else { String::new() };
            let description = format!("Usage on {}{which}", version.plan);
            let line = Line {
                charge: Some(name.clone()),
                counts: Some(charge.counts()),
                count: Some(own),
                tiers,
                days: days(contract, charge, &billed),
                ..Line::new(
                    Kind::Usage,
                    description,
                    period,
                    Some(version),
                    amount.round(prices.currency),
                )
            };
            let key =
                LineKey::Usage { month: month.start, stretch: first.id, charge: name.clone() };
            dues.push(Due { key, currency: prices.currency, line });
        }
    }
    Ok(dues)
}

fn count<'a>(charge: &Charge, used: impl IntoIterator<Item = &'a (&'a Place, Amount)>) -> i64 {
    let covered = used.into_iter().filter(|(place, _)| charge.covers(&place.operation));
    covered.map(|(_, amount)| amount.get(charge.counts())).sum()
}

fn days(contract: &Contract, charge: &Charge, used: &Used) -> Vec<DayCount> {
    let day = |(place, _): &(&Place, Amount)| contract.calendars.date(place.day);
    let days = used.chunk_by(|a, b| day(a) == day(b));
    days.map(|used| DayCount { day: day(&used[0]), count: count(charge, used) })
        .filter(|day| day.count != 0)
        .collect()
}

/// Each plan's minimum for its time in the month, less what that plan has cost otherwise. Where
/// the month pays only its highest fee, that cannot be shared out, so its plans count as one.
fn minimums(
    contract: &Contract,
    month: Interval,
    closed: Interval,
    stretches: &[Stretch],
    fees: &[&Due],
    charges: &[Due],
) -> Result<Vec<Due>, TooLarge> {
    let (whole, as_one) = (
        contract.calendars.whole_month(month.start).length(),
        fees.iter().any(|fee| matches!(fee.key, LineKey::HighestFee { .. })),
    );
    let mut by_plan = BTreeMap::<_, (Due, Money)>::new();
    for stretch in stretches {
        let (Some(time), Some((version, prices))) =
            (stretch.span.within(closed), contract.priced(&stretch.subscriptions[0]))
        else {
            continue;
        };
        if prices.minimum == Money::ZERO {
            continue;
        }
        let (due, yearly_share) = by_plan
            .entry((prices.currency, (!as_one).then_some(&version.plan)))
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
        due.line.amount = due.line.amount + prices.minimum.times(time.length(), whole)?;
        if prices.fee_every == Term::Year {
            *yearly_share = *yearly_share + prices.fee.times(time.length(), 12 * whole)?;
        }
    }
    let top_up = |(mut due, yearly_share): (Due, Money)| {
        let is_own = |other: &&Due| {
            other.currency == due.currency && (as_one || other.line.plan == due.line.plan)
        };
        let billed: Money =
            fees.iter().copied().chain(charges).filter(is_own).map(|other| other.line.amount).sum();
        due.line.amount =
            (due.line.amount - yearly_share - billed).max(Money::ZERO).round(due.currency);
        due
    };
    Ok(by_plan.into_values().map(top_up).collect())
}
