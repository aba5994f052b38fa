//! Works out what usage costs, month by month.
//!
//! A **stretch** is a tenant's time on one plan version and one set of prices. Each has its own
//! lines, but a month's units are numbered through all of its stretches, until one resets usage. So
//! an upgrade does not bring a second free tier.
//!
//! A **step** is a package, or a tier with a flat fee, and is paid for whole. A stretch pays for
//! each step that its own units reach into, unless the month has already paid for that very step.

use std::collections::BTreeMap;

use super::{
    Contract, DayCount, Kind, Line, LineKey, PricedUsage, RepricingHorizon, UsageKey, Working,
    contract::Stretch, due::Due, minimums, usage::NetUsage,
};
use crate::{
    Amount, Charge, Interval, Model, Money, Name, Part, Steps, SubscriptionId, Term, Time, TooLarge,
};

/// One month's usage under one stretch.
type StretchUsage<'a> = Vec<(&'a UsageKey, Amount)>;

/// The charges and minimums of every month since the horizon that has usage, or that began before
/// `closed_until`. `fees` are needed because they count toward a minimum.
pub(super) fn due(
    contract: &Contract,
    horizon: RepricingHorizon,
    net: &NetUsage,
    fees: &[Due],
    closed_until: Time,
) -> Result<Vec<Due>, TooLarge> {
    let pricer = Pricer::new(contract);
    let (mut dues, mut entries) = (Vec::new(), net.iter().peekable());
    let mut month = contract.month(contract.opens_at().max(horizon.months));
    while month.start < closed_until || entries.peek().is_some() {
        let of_month = std::iter::from_fn(|| entries.next_if(|(key, _)| key.day < month.end));
        let charges = pricer.charges(month, of_month)?;
        let closed = Interval {
            start: month.start.max(contract.bill_from),
            end: month.end.min(closed_until),
        };
        let fees: Vec<_> = fees
            .iter()
            .filter(|fee| fee.key.period() == Some((Term::Month, month.start)))
            .collect();
        let minimums = minimums::due(contract, month, closed, &pricer.stretches, &fees, &charges)?;
        dues.extend(charges.into_iter().chain(minimums));
        month = contract.month(month.end);
    }
    Ok(dues)
}

/// Prices any month of one contract.
pub(super) struct Pricer<'a> {
    contract: &'a Contract<'a>,
    stretches: Vec<Stretch<'a>>,
    /// For each subscription, its stretch's position in `stretches`.
    stretch_of: BTreeMap<SubscriptionId, usize>,
}

impl<'a> Pricer<'a> {
    pub fn new(contract: &'a Contract<'a>) -> Self {
        let stretches = contract.stretches(Time::END, |a, b| b.continues_lines_of(a));
        let ids = stretches.iter().enumerate().flat_map(|(index, stretch)| {
            stretch.subscriptions.iter().map(move |subscription| (subscription.id, index))
        });
        Self { contract, stretch_of: ids.collect(), stretches }
    }

    /// What the usage of one month costs.
    pub fn charges<'u>(
        &self,
        month: Interval,
        usage: impl IntoIterator<Item = (&'u UsageKey, &'u Amount)>,
    ) -> Result<Vec<Due>, TooLarge> {
        let mut used = BTreeMap::<usize, StretchUsage>::new();
        for (key, amount) in usage {
            // A plan change that was cancelled at the last moment may have had a check or two. Its
            // subscription is gone, so that usage goes to the stretch in force when the day began.
            let in_force = || {
                let day = key.day.max(month.start);
                self.stretches.partition_point(|stretch| stretch.span.start <= day).max(1) - 1
            };
            let index =
                self.stretch_of.get(&key.subscription.billed()).copied().unwrap_or_else(in_force);
            used.entry(index).or_default().push((key, *amount));
        }
        month_charges(self.contract, month, &self.stretches, &used)
    }
}

/// A line for each charge of each stretch that has usage in the month. `used` is keyed by the
/// stretch's position in `stretches`.
fn month_charges(
    contract: &Contract,
    month: Interval,
    stretches: &[Stretch],
    used: &BTreeMap<usize, StretchUsage>,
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
    let mut dues = Vec::new();
    // The steps that are paid for, by the reset that they follow and the name of their charge.
    let mut paid = BTreeMap::<_, Vec<Steps>>::new();
    for (&index, own) in used {
        let Stretch { subscriptions: [first, ..], span } = stretches[index] else { continue };
        let Some((version, prices)) = contract.version_and_prices(first) else { continue };
        let numbered_together: Vec<_> =
            used.iter().filter(|(other, _)| last_reset(**other) == last_reset(index)).collect();
        let billed: StretchUsage =
            own.iter().copied().filter(|(key, _)| key.subscription.is_billed()).collect();
        let period = span.overlap(Interval { start: month.start.max(contract.bill_from), ..month });
        let instant = span.start.clamp(month.start, month.end);
        let period = period.unwrap_or(Interval { start: instant, end: instant });
        let has_current_step_rule = period.end > contract.old_step_rule_until;

        for (name, charge) in &prices.charges {
            let suffix = if prices.charges.len() > 1 { format!(": {name}") } else { String::new() };
            let due = |operation: Option<&Name>, used: &StretchUsage, priced: PricedUsage| {
                let amount = priced.parts.iter().map(Part::amount).sum::<Result<Money, _>>()?;
                let description = match operation {
                    Some(operation) => format!("Usage on {}{suffix}: {operation}", version.plan),
                    None => format!("Usage on {}{suffix}", version.plan),
                };
                let amount = amount.round(prices.currency);
                let line = Line {
                    charge: Some(name.clone()),
                    operation: operation.cloned(),
                    counts: Some(charge.counts()),
                    count: Some(count(charge, used)),
                    tiers: priced.parts.clone(),
                    days: count_by_day(contract, charge, used),
                    workings: vec![Working::Usage(priced)],
                    ..Line::new(Kind::Usage, description, period, Some(version), amount)
                };
                let (charge, operation) = (name.clone(), operation.cloned());
                let key =
                    LineKey::Usage { month: month.start, stretch: first.id, charge, operation };
                Ok(Due { key, currency: prices.currency, line })
            };
            if charge.model == Model::Listed {
                for (operation, used) in split_by_operation(charge, &billed) {
                    let listed = contract.versions.listed(version, operation);
                    let total = count(charge, &used);
                    let part =
                        listed.and_then(|own| own.part(prices.currency, charge.percent, total));
                    let Some(part) = part else { continue };
                    let priced = PricedUsage {
                        model: charge.model,
                        operations: by_operation(charge, &used),
                        before: 0,
                        unbilled: 0,
                        total,
                        parts: vec![part],
                    };
                    dues.push(due(Some(operation), &used, priced)?);
                }
                continue;
            }
            let sum_where = |wanted: &dyn Fn(usize, SubscriptionId) -> bool| -> i64 {
                let of_stretch = |(other, used): &(&usize, &StretchUsage)| {
                    let is_wanted = |(key, _): &&(&UsageKey, _)| wanted(**other, key.subscription);
                    count(charge, used.iter().filter(is_wanted))
                };
                numbered_together.iter().map(of_stretch).sum()
            };
            // Earlier stretches' units come first, and then this one's from before `bill_from`.
            let before = sum_where(&|other, id| other < index || other == index && !id.is_billed());
            let had_volume = |other, id: SubscriptionId| {
                other < index && id.is_billed() && has_volume(other, name)
            };
            // Steps that begin within this many units count as paid. Under the current rule, these
            // are the units from before `bill_from`. The other arms are release 1's rule.
            let paid_until = match charge.model {
                _ if has_current_step_rule => sum_where(&|_, id| !id.is_billed()),
                Model::Volume if sum_where(&had_volume) > 0 => i64::MAX,
                Model::Volume => 0,
                _ => before,
            };
            let (own_count, total) = (count(charge, &billed), sum_where(&|_, _| true));
            let paid = paid.entry((last_reset(index), name)).or_default();
            let parts = charge.parts(before, before + own_count, total, |reached| {
                let steps = reached.beginning_after(paid_until);
                let unpaid = steps.pay(paid);
                if has_current_step_rule { unpaid } else { steps.count() }
            });
            let priced = PricedUsage {
                model: charge.model,
                operations: by_operation(charge, &billed),
                before,
                unbilled: sum_where(&|other, id| other <= index && !id.is_billed()),
                total,
                parts,
            };
            dues.push(due(None, &billed, priced)?);
        }
    }
    Ok(dues)
}

fn split_by_operation<'a>(
    charge: &Charge,
    used: &StretchUsage<'a>,
) -> BTreeMap<&'a Name, StretchUsage<'a>> {
    let mut split = BTreeMap::<_, StretchUsage>::new();
    for &(key, amount) in used.iter().filter(|(key, _)| charge.covers(&key.operation)) {
        split.entry(&key.operation).or_default().push((key, amount));
    }
    split
}

/// How much of `used` the charge bills, in the measure that it counts.
fn count<'a>(charge: &Charge, used: impl IntoIterator<Item = &'a (&'a UsageKey, Amount)>) -> i64 {
    let covered = used.into_iter().filter(|(key, _)| charge.covers(&key.operation));
    covered.map(|(_, amount)| amount.get(charge.counts())).sum()
}

fn by_operation(charge: &Charge, used: &StretchUsage) -> Vec<(Name, Amount)> {
    let mut sums = BTreeMap::<_, Amount>::new();
    for (key, amount) in used.iter().filter(|(key, _)| charge.covers(&key.operation)) {
        *sums.entry(key.operation.clone()).or_default() += *amount;
    }
    sums.into_iter().collect()
}

fn count_by_day(contract: &Contract, charge: &Charge, used: &StretchUsage) -> Vec<DayCount> {
    let day = |(key, _): &(&UsageKey, Amount)| contract.calendars.date(key.day);
    let days = used.chunk_by(|a, b| day(a) == day(b));
    days.map(|used| DayCount { day: day(&used[0]), count: count(charge, used) })
        .filter(|day| day.count != 0)
        .collect()
}
