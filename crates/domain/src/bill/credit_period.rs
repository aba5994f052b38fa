//! Pays one period's spend from the tenant's credits, day by day.
//!
//! Each day begins with its expiries, its new credits and its voids. Then whatever is unpaid is drawn
//! from the credits that are valid, in the order of `../drawing.rs`. Late usage of closed periods is
//! paid on the first day, ahead of that day's own.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Contract,
    credit::{Credit, CreditBook, CreditEntry, CreditEntryKind as Kind, CreditSummary, Standing},
    spend::DailySpend,
};
use crate::{Currency, Duration, Interval, Money, Period, Time, drawing::Pools};

pub(super) struct CreditPeriod<'a> {
    contract: &'a Contract<'a>,
    currency: Currency,
    first_day: Time,
    /// The credits that are made or voided in the period.
    made: Interval,
    pools: Pools<Money>,
    /// By their numbers in `pools`.
    credits: Vec<&'a Credit>,
    /// See [`Standing::paid_back`].
    paid_back: Money,
    /// The month's spend that has been paid for, or is unpaid.
    spend: Money,
    opening_balance: Money,
    entries: Vec<CreditEntry>,
    /// See [`Standing::allowance`].
    allowance: Money,
}

impl<'a> CreditPeriod<'a> {
    /// Opens the period that begins at `start`, and takes in what was made or voided before `until`.
    pub fn open(
        contract: &'a Contract<'a>,
        book: &CreditBook,
        currency: Currency,
        start: Time,
        until: Time,
    ) -> Self {
        let mut period = Self {
            contract,
            currency,
            first_day: contract.calendars.period(Period::Day, start).start,
            made: Interval { start: book.until.unwrap_or(Time::EPOCH), end: until },
            pools: Pools::default(),
            credits: Vec::new(),
            paid_back: Money::ZERO,
            spend: Money::ZERO,
            opening_balance: Money::ZERO,
            entries: Vec::new(),
            allowance: Money::ZERO,
        };
        let mut numbers = BTreeMap::new();
        for credit in period.in_currency() {
            if credit.created_at < period.made.start {
                let left = book.left.get(&credit.id).copied().unwrap_or_default();
                numbers.insert(&credit.id, period.add(credit, left));
            }
        }
        let draws =
            book.last_draws.iter().filter_map(|(id, drawn)| Some((*numbers.get(id)?, *drawn)));
        period.pools.draws = draws.collect();
        period.opening_balance = period.pools.balance();
        period
    }

    fn in_currency(&self) -> impl Iterator<Item = &'a Credit> + use<'a> {
        let currency = self.currency;
        self.contract.credits.iter().filter(move |credit| credit.currency == currency)
    }

    fn add(&mut self, credit: &'a Credit, amount: Money) -> usize {
        self.credits.push(credit);
        let was_voided = credit.voided_at.is_some_and(|at| at < self.made.start);
        self.pools.add(
            amount,
            if was_voided { Time::EPOCH } else { credit.expires_at.unwrap_or(Time::END) },
        )
    }

    fn day_of(&self, time: Time) -> Time {
        self.contract.calendars.period(Period::Day, time).start.max(self.first_day)
    }

    /// Goes through the days up to and including `last_day`.
    pub fn play(&mut self, book: &CreditBook, spend: &DailySpend, last_day: Time) {
        let changes = self.in_currency().flat_map(|credit| {
            [Some(credit.created_at), credit.voided_at, credit.expires_at].into_iter().flatten()
        });
        let changes = changes.filter(|time| *time >= self.first_day).map(|time| self.day_of(time));
        let days = changes.chain(spend.by_day.keys().copied()).chain([self.first_day, last_day]);
        let days: BTreeSet<_> = days.filter(|day| *day <= last_day).collect();
        let made = self.made;
        let mut new =
            self.in_currency().filter(|credit| made.contains(credit.created_at)).peekable();
        self.spend = spend.counted;
        for day in days {
            self.end_credits(day);
            while let Some(credit) = new.next_if(|credit| self.day_of(credit.created_at) <= day) {
                let number = self.add(credit, credit.amount);
                self.enter(day, Kind::Added, number, credit.amount);
            }
            let voided = self.voided_on(day);
            // All that a void leaves in a credit is what it had paid for earlier that day, so it goes first.
            voided.iter().for_each(|number| self.pools.shorten(*number, day + Duration(1)));
            if day == self.first_day {
                self.pay_late(day, spend.late, book.last_billed);
            }
            voided.into_iter().for_each(|number| self.void(day, number));
            self.allowance = self.pools.balance() + self.spend;
            let after = spend.by_day.get(&day).copied().unwrap_or(self.spend);
            self.follow(day, self.spend, after);
            self.spend = after;
        }
    }

    /// A refund of the period before goes back the way that it was paid: first what was billed, and
    /// then that period's draws.
    fn pay_late(&mut self, day: Time, late: Money, last_billed: Money) {
        let in_money = (Money::ZERO - late).min(last_billed).max(Money::ZERO);
        if late >= Money::ZERO {
            self.pools.draws.clear();
        }
        if late != Money::ZERO {
            self.follow(day, Money::ZERO, late + in_money);
        }
        if late < Money::ZERO {
            self.pools.draws.clear();
            self.paid_back = self.paid_back + in_money;
        }
    }

    fn follow(&mut self, day: Time, before: Money, after: Money) {
        for (number, change) in self.pools.follow(before, after) {
            let kind = if change > Money::ZERO { Kind::Returned } else { Kind::Drawn };
            self.enter(day, kind, number, change);
        }
        let excess = self.pools.unpaid.min(Money::ZERO);
        (self.pools.unpaid, self.paid_back) = (self.pools.unpaid - excess, self.paid_back - excess);
        self.end_credits(day);
    }

    fn voided_on(&self, day: Time) -> Vec<usize> {
        let is_today = |at: Time| self.made.contains(at) && self.day_of(at) == day;
        (0..self.credits.len())
            .filter(|number| self.credits[*number].voided_at.is_some_and(is_today))
            .collect()
    }

    /// Takes exactly what the void recorded, even if usage that was reported later has drawn on that.
    fn void(&mut self, day: Time, number: usize) {
        let (undrawn, taken) =
            self.pools.reclaim(number, self.credits[number].voided.unwrap_or_default());
        self.enter(day, Kind::Returned, number, undrawn);
        self.enter(day, Kind::Voided, number, Money::ZERO - taken);
    }

    /// Empties the credits that have expired, or were voided before this day.
    fn end_credits(&mut self, day: Time) {
        for (number, left) in self.pools.expire(day) {
            let Credit { voided_at, expires_at, .. } = self.credits[number];
            let is_voided = voided_at.is_some_and(|at| {
                at < self.made.end.min(day).min(expires_at.unwrap_or(Time::END))
                    || at < self.made.start
            });
            self.enter(
                day,
                if is_voided { Kind::Voided } else { Kind::Expired },
                number,
                Money::ZERO - left,
            );
        }
    }

    fn enter(&mut self, day: Time, kind: Kind, number: usize, amount: Money) {
        let before = self.entries.last().map_or(self.opening_balance, |entry| entry.balance);
        self.entries.extend((amount != Money::ZERO).then(|| CreditEntry {
            day: self.contract.calendars.date(day),
            kind,
            credit: self.credits[number].id.clone(),
            amount: amount.precise(self.currency),
            balance: (before + amount).precise(self.currency),
        }));
    }

    /// Ends the period, and returns how it leaves the credits.
    pub fn close(mut self, end: Time, book: &mut CreditBook) -> Standing {
        self.end_credits(end);
        let draws = self.pools.draws.iter();
        let draws = draws.map(|(number, drawn)| {
            (self.credits[*number].id.clone(), drawn.precise(self.currency))
        });
        book.last_draws = draws.collect();
        book.last_billed = self.pools.unpaid.precise(self.currency);
        self.credits.iter().for_each(|credit| _ = book.left.remove(&credit.id));
        let standing = self.standing();
        book.left.extend(standing.left.clone());
        book.until = Some(self.made.end);
        standing
    }

    pub fn standing(&self) -> Standing {
        let sum = |kinds: &[Kind]| -> Money {
            self.entries
                .iter()
                .filter(|entry| kinds.contains(&entry.kind))
                .map(|entry| entry.amount)
                .sum()
        };
        let [opening_balance, added, drawn, expired, voided, closing_balance, unpaid] = [
            self.opening_balance,
            sum(&[Kind::Added]),
            Money::ZERO - sum(&[Kind::Drawn, Kind::Returned]),
            Money::ZERO - sum(&[Kind::Expired]),
            Money::ZERO - sum(&[Kind::Voided]),
            self.pools.balance() + self.pools.unpaid,
            self.pools.unpaid,
        ]
        .map(|amount| amount.precise(self.currency));
        let left = self.credits.iter().enumerate().map(|(number, credit)| {
            (credit.id.clone(), self.pools.left_in(number).precise(self.currency))
        });
        let entries = self.entries.clone();
        Standing {
            summary: CreditSummary {
                opening_balance,
                added,
                drawn,
                expired,
                voided,
                closing_balance,
                entries,
            },
            left: left.filter(|(_, left)| *left != Money::ZERO).collect(),
            unpaid,
            paid_back: self.paid_back,
            spend: self.spend.precise(self.currency),
            allowance: self.allowance,
            lost_today: self.allowance - self.spend - self.pools.balance(),
        }
    }
}
