//! How a tenant's spend is counted on one day: the tariffs for its budgets, and its credit.

use std::sync::{Arc, LazyLock, OnceLock};

use kontingent_catalog::feed::CreditOutline;
use kontingent_counters::HeldSpend;
use kontingent_domain::{
    Allowance, AllowanceOf, ChargePeriod, Counter, Counts, Duration, Interval, Limit, Mode, Money,
    Name, Period, Rule, Time, cell_id,
    rule::Budget,
    spend::{MonthSoFar, PricedSubscription, Scale, Tariff},
};

use super::{
    prices::FirstPrices,
    sources::{LimitSources, Subscription},
};

/// For how long spend is still counted after the last limit on it has gone. A meter that had not
/// been charged for a while would be behind if it was needed again.
const KEEP_COUNTING_FOR: Duration = Duration::days(62);

/// The meters of a tenant's real spend are this counter's.
pub(crate) static SPEND: LazyLock<Arc<Counter>> = LazyLock::new(|| monthly("spend", Mode::Soft));
static PREPAID_CREDIT: LazyLock<Arc<Counter>> = LazyLock::new(|| monthly("credit", Mode::Enforce));
static OTHER_CREDIT: LazyLock<Arc<Counter>> = LazyLock::new(|| monthly("credit", Mode::Soft));

fn monthly(name: &str, mode: Mode) -> Arc<Counter> {
    let rule = Rule::Budget(Budget { amount: Money::ZERO, period: Period::Month });
    let limit = Limit { mode, ..Limit::new(rule, Counts::Requests) };
    Arc::new(Counter::new(Name::convert(name), limit, |_| None))
}

pub(crate) struct Spending {
    /// The month's real prices. `None` if nothing needs them.
    pub real: Option<Arc<Tariff>>,
    pub credit: Option<Box<Credit>>,
    /// For each kind of period, once a budget has needed it.
    at_highest_prices: [OnceLock<Option<Arc<Tariff>>>; 5],
    subscriptions: Arc<[Subscription]>,
    /// How many of them have begun.
    begun: usize,
    first_prices: FirstPrices,
    /// If the tenant has had a listed charge: how many first prices there were.
    first_price_count: Option<usize>,
}

pub(crate) struct Credit {
    pub counter: Arc<Counter>,
    pub allowance: Arc<Allowance>,
    pub held: HeldSpend,
    /// The month before, and where that holds its open reservations.
    pub held_over: Option<(Interval, HeldSpend)>,
}

impl Spending {
    pub(super) fn new(
        sources: &LimitSources,
        begun: usize,
        [today, _, month, year]: [Interval; 4],
    ) -> Self {
        let mut prices =
            sources.subscriptions[..begun].iter().filter_map(|own| own.terms.prices.as_ref());
        let is_listed = prices.any(|prices| prices.pricing().has_listed_charge());
        let mut spending = Self {
            real: None,
            credit: None,
            at_highest_prices: Default::default(),
            subscriptions: sources.subscriptions.clone(),
            begun,
            first_price_count: is_listed.then(|| sources.first_prices.count()),
            first_prices: sources.first_prices.clone(),
        };
        if spending.is_needed(sources, today.start - KEEP_COUNTING_FOR) {
            spending.count_month(sources, today, month, year);
        }
        spending
    }

    fn is_needed(&self, sources: &LimitSources, since: Time) -> bool {
        let needs_it = |Subscription { terms, .. }: &Subscription| {
            terms.prices.as_ref().is_some_and(|prices| prices.pricing().prepaid)
                || terms.counters.iter().any(|counter| counter.limit.follows_real_prices())
        };
        sources.credit.is_some()
            || sources.budget.as_ref().is_some_and(|own| own.removed_at.is_none_or(|at| at > since))
            || self.since(since).iter().any(needs_it)
    }

    /// The subscriptions that have been in force at any time from `start` on.
    fn since(&self, start: Time) -> &[Subscription] {
        let begun = &self.subscriptions[..self.begun];
        let replaces_earlier =
            |own: &Subscription| own.starts_at < start || own.starts_at == start && own.scheduled;
        &begun[begun.iter().rposition(replaces_earlier).unwrap_or(0)..]
    }

    fn priced(&self, period: Interval) -> Vec<PricedSubscription> {
        let all = self.since(period.start);
        let starts = all.iter().skip(1).map(|own| own.starts_at);
        let edges: Vec<_> = [Time::EPOCH].into_iter().chain(starts).chain([Time::END]).collect();
        let priced = |(own, edges): (&Subscription, &[Time])| PricedSubscription {
            id: own.id,
            during: Interval { start: edges[0], end: edges[1] },
            rates: own.terms.prices.as_ref().map(|prices| prices.rates(&self.first_prices)),
            continues_lines: own.continues_lines,
            reset_usage: own.reset_usage,
        };
        all.iter().zip(edges.windows(2)).map(priced).collect()
    }

    fn real_tariff(
        &self,
        sources: &LimitSources,
        [today, month, year]: [Interval; 3],
        scale_before: Option<Scale>,
    ) -> Option<Arc<Tariff>> {
        let of_month = self.since(month.start);
        let has = |period| {
            of_month
                .iter()
                .filter_map(|own| own.terms.prices.as_ref())
                .any(|own| own.pricing().has_charge_by(period))
        };
        let has_unbilled = sources.bill_from > month.start;
        let make = || {
            let first = self.begun - of_month.len();
            let up_to_first =
                &self.subscriptions[if has(ChargePeriod::Year) { 0 } else { first }..=first];
            let (before_reset, since_reset) = up_to_first
                .split_at(up_to_first.iter().rposition(|own| own.reset_usage).unwrap_or(0));
            let first_day = if has(ChargePeriod::Day) { month.start } else { today.start };
            let so_far = MonthSoFar {
                subscriptions: self.priced(month),
                has_unbilled,
                days: sources.calendars.days(Interval { start: first_day, ..today }).collect(),
                month,
                year_start: year.start,
                earlier: since_reset[..since_reset.len() - 1].iter().map(|own| own.id).collect(),
                before_reset: before_reset.iter().map(|own| own.id).collect(),
            };
            Tariff::real(&so_far, scale_before).map(Arc::new)
        };
        match of_month {
            [only] if !has(ChargePeriod::Day) && !has(ChargePeriod::Year) => only
                .terms
                .prices
                .as_ref()?
                .shared_tariff((only.id, has_unbilled, scale_before, self.first_price_count), make),
            _ => make(),
        }
    }

    fn count_month(
        &mut self,
        sources: &LimitSources,
        today: Interval,
        month: Interval,
        year: Interval,
    ) {
        let begun = &sources.subscriptions[..self.begun];
        let current = &begun[begun.len() - 1];
        let prices = current.terms.prices.as_ref().filter(|_| !sources.is_for_tests);
        let prices = prices.filter(|prices| prices.pricing().prepaid || sources.credit.is_some());
        // The scale in which a subscription's reservations hold credit.
        let scale_of = |own: &Subscription| {
            let rates = own.terms.prices.as_ref()?.rates(&self.first_prices);
            (rates.currency == prices?.pricing().currency)
                .then(|| rates.scale.unwrap_or(Scale::APPROXIMATE))
        };
        let scale_before = begun.iter().rfind(|own| own.starts_at < month.start).and_then(scale_of);
        let Some(tariff) = self.real_tariff(sources, [today, month, year], scale_before) else {
            return;
        };
        let month_before = sources.calendars.period(Period::Month, month.start - Duration(1));
        let credit =
            prices.map(|own| own.pricing()).zip(scale_of(current)).map(|(pricing, scale)| Credit {
                counter: if pricing.prepaid {
                    PREPAID_CREDIT.clone()
                } else {
                    OTHER_CREDIT.clone()
                },
                allowance: Arc::new(credit_allowance(
                    sources.credit.as_deref().unwrap_or(&CreditOutline::default()),
                    sources.low_credit.or(pricing.low_credit),
                    current,
                    &tariff,
                    today,
                    month,
                )),
                held: HeldSpend::new(scale, &tariff),
                held_over: scale_before.map(|scale| (month_before, HeldSpend::new(scale, &tariff))),
            });
        (self.real, self.credit) = (Some(tariff), credit.map(Box::new));
    }

    /// For a budget that does not follow the real prices. `period` is the current one of its `kind`.
    pub fn at_highest_prices(&self, kind: Period, period: Interval) -> Option<&Arc<Tariff>> {
        let tariff = || Tariff::at_highest_prices(&self.priced(period)).map(Arc::new);
        self.at_highest_prices[kind as usize].get_or_init(tariff).as_ref()
    }

    /// Whether an operation, which may have a listed price, has been added since.
    pub fn lacks_new_prices(&self) -> bool {
        self.first_price_count.is_some_and(|count| count != self.first_prices.count())
    }
}

/// The month's own usage changes it only once a credit has ended in the month. From then on, each
/// day's refunds can go back to that credit and be lost, so it is read again each day.
fn credit_allowance(
    credit: &CreditOutline,
    alert_below: Option<Money>,
    current: &Subscription,
    &Tariff { currency, scale, .. }: &Tariff,
    today: Interval,
    month: Interval,
) -> Allowance {
    let has_ended = credit.ends.iter().any(|end| (month.start..today.end).contains(end));
    let fixed_from = if has_ended { today.start } else { month.start };
    let valid = credit.open.iter().filter(|(end, _)| end.is_none_or(|end| end > today.start));
    Allowance {
        of: AllowanceOf::Credit { currency, scale, today: today.start, alert_below },
        id: cell_id([b"credit", currency.code().as_bytes(), &scale.0.to_le_bytes()]),
        fixed_from,
        version: Allowance::version(
            credit.made + credit.voided + current.id.0,
            (fixed_from.0 - month.start.0) / (12 * Duration::HOUR.0),
        ),
        estimate: scale.within_balance(valid.map(|(_, left)| *left).sum()),
        top_ups: credit.made,
    }
}
