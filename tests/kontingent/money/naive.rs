//! A tenant's money as docs/how-it-works/money.md describes it, with no counters and no shortcuts: it
//! prices one unit at a time, and plays each period from its first day for every question.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

pub const DAY: i64 = 86_400_000;
/// Every amount is a fraction with this denominator, which all the prices' own divide.
pub const ONE: i128 = 3_000_000_000_000;
pub const CENT: i128 = ONE / 100;
/// Each with its listed price.
pub const OPERATIONS: [(&str, i128); 2] = [("search", 0), ("model", 7 * ONE / 1000)];
pub const PLAN_COUNT: usize = 5;

pub fn plan(plan: usize) -> Value {
    let tiers = json!([{"up_to": 100, "price": "0"}, {"up_to": 300, "price": "0.05", "flat_fee": "1"}, {"price": "0.02"}]);
    let mut charge = [
        json!({"model": "graduated", "tiers": tiers}),
        json!({"model": "per_unit", "price": "0.10", "per": 3}),
        json!({"model": "package", "price": "2", "size": 40, "free": 30}),
        json!({"model": "package", "price": "2", "size": 40, "free": 70}),
        json!({"model": "volume", "tiers": [{"up_to": 200, "price": "0.06"}, {"price": "0.04"}]}),
    ][plan]
        .clone();
    charge["operations"] = json!(["search"]);
    let charges = json!({"searches": charge, "models": {"model": "listed", "percent": percent(plan).to_string()}});
    let limits = daily_budget(plan).map_or(json!({}), |amount| json!({"daily": {"type": "budget", "amount": (amount / ONE).to_string(), "period": "day"}}));
    json!({"limits": limits, "pricing": {"currency": "USD", "prepaid": is_prepaid(plan), "charges": charges}})
}

fn is_prepaid(plan: usize) -> bool {
    plan != 3
}

fn percent(plan: usize) -> i128 {
    if plan == 1 { 80 } else { 100 }
}

pub fn daily_budget(plan: usize) -> Option<i128> {
    [2, 3].contains(&plan).then_some(4 * ONE)
}

/// What the `nth` of a month's `total` searches costs by itself, and the step that it is in: a first
/// unit, and what is paid once for the step.
fn search(plan: usize, nth: i64, total: i64) -> (i128, Option<(i64, i128)>) {
    let package = |free| (nth > free).then(|| (nth - (nth - free - 1) % 40, 2 * ONE));
    match (plan, nth) {
        (0, ..=100) => (0, None),
        (0, ..=300) => (5 * CENT, Some((101, ONE))),
        (0, _) => (2 * CENT, None),
        (1, _) => (10 * CENT / 3, None),
        (2, _) => (0, package(30)),
        (3, _) => (0, package(70)),
        _ => (if total <= 200 { 6 * CENT } else { 4 * CENT }, None),
    }
}

const HIGHEST_SEARCH_PRICE: [i128; PLAN_COUNT] =
    [5 * CENT, 10 * CENT / 3, 5 * CENT, 5 * CENT, 6 * CENT];

pub fn round(amount: i128) -> i128 {
    amount.signum() * ((amount.abs() + CENT / 2) / CENT * CENT)
}

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub at: i64,
    pub operation: usize,
    /// Negative for a refund.
    pub count: i64,
}

#[derive(Clone, Debug)]
pub struct Credit {
    pub amount: i128,
    pub made_on: i64,
    pub expires_on: i64,
    /// The day, and what was left then.
    pub voided: Option<(i64, i128)>,
}

/// The credits as a day leaves them.
#[derive(Clone, Debug, Default)]
pub struct Purse {
    pub left: BTreeMap<usize, i128>,
    draws: Vec<(usize, i128)>,
    pub unpaid: i128,
    paid_back: i128,
    pub drawn: i128,
    pub expired: i128,
    pub voided: i128,
}

impl Purse {
    /// What the credit has paid beyond what the void left it becomes unpaid.
    fn void(&mut self, credit: usize, amount: i128) {
        let left = self.left.entry(credit).or_default();
        for (_, drawn) in self.draws.iter_mut().rev().filter(|(own, _)| *own == credit) {
            let back = (amount - *left).clamp(0, *drawn);
            (*drawn, *left, self.unpaid, self.drawn) =
                (*drawn - back, *left + back, self.unpaid + back, self.drawn - back);
        }
        let taken = amount.min(*left);
        (*left, self.voided) = (*left - taken, self.voided + taken);
    }
}

#[derive(Clone, Default)]
pub struct Account {
    /// When each month begins.
    pub months: Vec<i64>,
    /// When, and to which plan.
    pub changes: Vec<(i64, usize)>,
    pub usage: Vec<Usage>,
    pub credits: Vec<Credit>,
    pub own_budget: Option<i128>,
    pub purchases: i128,
    /// The open month.
    pub month: usize,
    /// As the last statement left them: the credits, and the closed months' lines, exact and rounded.
    closed: (Purse, i128, i128),
}

impl Account {
    pub fn day(&self, time: i64) -> i64 {
        time - (time - self.months[0]) % DAY
    }

    pub fn plan_at(&self, time: i64) -> usize {
        self.changes.iter().rfind(|change| change.0 <= time).unwrap().1
    }

    pub fn count(&self, operation: usize, from: i64, to: i64) -> i64 {
        let within = self
            .usage
            .iter()
            .filter(|own| own.operation == operation && (from..to).contains(&own.at));
        within.map(|own| own.count).sum()
    }

    /// A month's usage lines before rounding, with the usage before `until`.
    fn lines(&self, month: usize, until: i64) -> Vec<i128> {
        let (start, end) = (self.months[month], self.months[month + 1].min(until));
        let (mut lines, mut paid, total) = (Vec::new(), BTreeSet::new(), self.count(0, start, end));
        for (index, &(since, plan)) in self.changes.iter().enumerate() {
            let (from, to) =
                (since.max(start), self.changes.get(index + 1).map_or(end, |next| next.0.min(end)));
            let unit = |nth| {
                let (price, step) = search(plan, nth, total);
                price + step.filter(|step| paid.insert(*step)).map_or(0, |(_, price)| price)
            };
            if from < to {
                lines.push(
                    (self.count(0, start, from) + 1..=self.count(0, start, to)).map(unit).sum(),
                );
                lines.push(
                    i128::from(self.count(1, from, to)) * OPERATIONS[1].1 * percent(plan) / 100,
                );
            }
        }
        lines
    }

    fn spend_until(&self, until: i64) -> i128 {
        self.lines(self.month, until).iter().sum()
    }

    pub fn spend(&self) -> i128 {
        self.spend_until(i64::MAX)
    }

    fn closed_lines(&self, months: usize) -> Vec<i128> {
        (0..months).flat_map(|month| self.lines(month, i64::MAX)).collect()
    }

    /// Plays the open month, up to and including the day of `now`.
    pub fn purse(&self, now: i64) -> Purse {
        let (before, first_day) = (&self.closed.0, self.months[self.month]);
        let mut purse = Purse { left: before.left.clone(), ..Purse::default() };
        let mut spent = 0;
        for day in (first_day..=now).step_by(DAY as usize) {
            self.end_credits(&mut purse, day);
            for (number, credit) in self.credits.iter().enumerate() {
                if credit.made_on == day {
                    purse.left.insert(number, credit.amount);
                }
            }
            if day == first_day {
                let late = self.closed_lines(self.month).iter().sum::<i128>() - self.closed.1;
                purse.paid_back = (-late).clamp(0, before.unpaid);
                purse.draws = if late < 0 { before.draws.clone() } else { Vec::new() };
                let more = late + purse.paid_back;
                self.pay(&mut purse, more, day);
                purse.draws.retain(|_| late >= 0);
            }
            for (number, credit) in self.credits.iter().enumerate() {
                if let Some((_, amount)) = credit.voided.filter(|(on, _)| *on == day) {
                    purse.void(number, amount);
                }
            }
            let spend = self.spend_until(day + DAY);
            self.pay(&mut purse, spend - spent, day);
            spent = spend;
        }
        purse
    }

    fn end_credits(&self, purse: &mut Purse, day: i64) {
        for (number, left) in &mut purse.left {
            let is_voided = self.credits[*number].voided.is_some();
            if self.last_day(*number) < day {
                *(if is_voided { &mut purse.voided } else { &mut purse.expired }) +=
                    std::mem::take(left);
            }
        }
    }

    fn pay(&self, purse: &mut Purse, more: i128, day: i64) {
        let mut to_return = -more - purse.unpaid.max(0);
        purse.unpaid += more;
        for (number, drawn) in purse.draws.iter_mut().rev() {
            let back = to_return.clamp(0, *drawn);
            *purse.left.entry(*number).or_default() += back;
            (*drawn, to_return) = (*drawn - back, to_return - back);
            (purse.unpaid, purse.drawn) = (purse.unpaid + back, purse.drawn - back);
        }
        let mut order: Vec<_> = purse.left.iter_mut().collect();
        order.retain(|(number, _)| self.last_day(**number) >= day);
        order.sort_by_key(|(number, _)| {
            (
                self.credits[**number].voided.is_none_or(|(on, _)| on != day),
                self.credits[**number].expires_on,
                **number,
            )
        });
        for (number, left) in order {
            let drawn = purse.unpaid.clamp(0, *left);
            (*left, purse.unpaid, purse.drawn) =
                (*left - drawn, purse.unpaid - drawn, purse.drawn + drawn);
            purse.draws.push((*number, drawn));
        }
        purse.paid_back -= purse.unpaid.min(0);
        purse.unpaid = purse.unpaid.max(0);
        self.end_credits(purse, day);
    }

    fn last_day(&self, credit: usize) -> i64 {
        let Credit { expires_on, voided, .. } = self.credits[credit];
        voided.map_or(i64::MAX, |(on, _)| on).min(expires_on - DAY)
    }

    /// What the credits have left, less what is unpaid.
    fn net(&self, now: i64) -> i128 {
        let purse = self.purse(now);
        purse.left.values().sum::<i128>() - purse.unpaid
    }

    pub fn balance(&self, now: i64) -> i128 {
        if is_prepaid(self.plan_at(now)) { self.net(now) } else { self.net(now).max(0) }
    }

    fn highest_today(&self, now: i64) -> i128 {
        let price = |own: &Usage| match (own.operation, self.plan_at(own.at)) {
            (0, plan) => HIGHEST_SEARCH_PRICE[plan],
            (_, plan) => OPERATIONS[1].1 * percent(plan) / 100,
        };
        self.usage
            .iter()
            .filter(|own| own.at >= self.day(now))
            .map(|own| price(own) * i128::from(own.count))
            .sum()
    }

    /// The names of the limits that refuse this check.
    pub fn violated(&self, usage: Usage) -> BTreeSet<&'static str> {
        let (mut after, plan) = (self.clone(), self.plan_at(usage.at));
        after.usage.push(usage);
        let adds = after.spend() > self.spend();
        let limits = [
            ("credit", adds && is_prepaid(plan) && after.net(usage.at) < 0),
            (
                "cap.month.spend",
                adds && self.own_budget.is_some_and(|amount| after.spend() > amount),
            ),
            (
                "daily",
                daily_budget(plan).is_some_and(|amount| after.highest_today(usage.at) > amount),
            ),
        ];
        limits.into_iter().filter(|(_, refuses)| *refuses).map(|(name, _)| name).collect()
    }

    /// Ends the open month, and returns its statement's total and credit.
    pub fn close(&mut self) -> (i128, Purse) {
        let end = self.months[self.month + 1];
        let mut purse = self.purse(end - 1);
        self.end_credits(&mut purse, end);
        self.month += 1;
        let lines = self.closed_lines(self.month);
        let rounded = lines.iter().copied().map(round).sum();
        let usage = if purse.drawn == 0 {
            rounded - self.closed.2
        } else {
            round(purse.unpaid - purse.paid_back)
        };
        self.closed = (purse.clone(), lines.iter().sum(), rounded);
        (usage + std::mem::take(&mut self.purchases), purse)
    }
}
