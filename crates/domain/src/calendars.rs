//! A tenant's calendar over time: the changes to it, restarts of its period, and its years.

use std::{borrow::Cow, iter::successors};

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::{Calendar, Interval, Period, Time, Zone};

/// A tenant's calendars in order, each with the time from which it applies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calendars {
    first: Calendar,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    changes: Vec<(Time, Calendar)>,
    /// The times of those changes that a plan change with `restart_period` has made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    restarts: Vec<Time>,
    /// They follow from the tenant's plans, and so are not stored.
    #[serde(skip)]
    year_starts: Vec<Time>,
}

/// A change of calendar that has yet to take effect.
struct Wanted {
    calendar: Calendar,
    /// Whether it changes the billing day. If not, it keeps the day that a restart has set by then.
    sets_day: bool,
}

impl Default for Calendars {
    fn default() -> Self {
        Self::new(Calendar::default())
    }
}

impl Calendars {
    pub fn new(first: Calendar) -> Self {
        Self { first, changes: Vec::new(), restarts: Vec::new(), year_starts: Vec::new() }
    }

    /// The calendar that was set last, which may not apply yet.
    pub fn latest(&self) -> &Calendar {
        self.changes.last().map_or(&self.first, |(_, calendar)| calendar)
    }

    /// With a year that begins in the month of each of `starts`, and then every twelve months. Only this
    /// can tell a `Period::Year`.
    pub fn with_years(&self, starts: &[Time]) -> Self {
        let year_starts = starts.iter().map(|at| self.period(Period::Month, *at).start).collect();
        Self { year_starts, ..self.clone() }
    }

    /// How many of the `starts` of years are known at `at`. One that begins a month at the next midnight, as
    /// after a restart, already ends the current year. The first always counts.
    pub fn known_years(&self, starts: &[Time], at: Time) -> usize {
        let is_tonight = |start: Time| {
            self.period(Period::Month, start).start == start
                && self.period(Period::Day, Time(start.0 - 1)).start <= at
        };
        starts.iter().take_while(|start| **start <= at || is_tonight(**start)).count().max(1)
    }

    /// Schedules a new calendar for the end of the current month. It replaces any pending change.
    pub fn change(&mut self, calendar: Calendar, now: Time) {
        if calendar != *self.latest() {
            let sets_day = calendar.billing_day != self.latest().billing_day
                || self.wanted(now).is_some_and(|wanted| wanted.sets_day);
            let restarts: Vec<_> = self.restarts.iter().copied().filter(|at| *at > now).collect();
            self.schedule(Some(Wanted { calendar, sets_day }), &restarts, now);
        }
    }

    /// Begins a new monthly period at the midnight from each of `times`, in place of the restarts that
    /// were to come. Those midnights that have passed are left alone.
    pub fn restart_after(&mut self, times: &[Time], now: Time) {
        self.schedule(self.wanted(now), times, now);
    }

    /// As they would be if no restart came after `at`, nor any change after that.
    pub(crate) fn without_restarts_after(&self, at: Time) -> Cow<'_, Self> {
        let Some(&first) = self.restarts.iter().find(|restart| **restart > at) else {
            return Cow::Borrowed(self);
        };
        let mut own = self.clone();
        own.changes.retain(|(from, _)| *from < first);
        own.restarts.retain(|restart| *restart < first);
        Cow::Owned(own)
    }

    /// Whether a restart has replaced this billing day.
    pub fn has_restarted_from(&self, day: i64) -> bool {
        self.restarts.iter().any(|at| i64::from(self.at(Time(at.0 - 1)).0.billing_day) == day)
    }

    fn wanted(&self, now: Time) -> Option<Wanted> {
        let mut pending = self.changes.iter().filter(|(from, _)| *from > now);
        let (from, calendar) = pending.find(|(from, _)| !self.restarts.contains(from))?;
        let sets_day = calendar.billing_day != self.at(Time(from.0 - 1)).0.billing_day;
        Some(Wanted { calendar: calendar.clone(), sets_day })
    }

    /// Lays out all that is to come. `wanted` starts with the first month that ends without a restart.
    fn schedule(&mut self, mut wanted: Option<Wanted>, restarts: &[Time], now: Time) {
        self.changes.retain(|(from, _)| *from <= now);
        self.restarts.retain(|at| *at <= now);
        let mut month_end = self.period(Period::Month, now).end;
        for &time in restarts {
            if let Some(wanted) = wanted.take_if(|_| month_end <= self.midnight_from(time)) {
                self.push_wanted(month_end, wanted);
            }
            let midnight = self.midnight_from(time);
            if midnight >= now && midnight != self.period(Period::Month, midnight).start {
                let billing_day = self.date(midnight).day();
                self.changes.push((midnight, Calendar { billing_day, ..self.latest().clone() }));
                self.restarts.push(midnight);
                month_end = self.period(Period::Month, midnight).end;
            }
        }
        wanted.into_iter().for_each(|wanted| self.push_wanted(month_end, wanted));
    }

    fn push_wanted(&mut self, from: Time, Wanted { mut calendar, sets_day }: Wanted) {
        if !sets_day {
            calendar.billing_day = self.latest().billing_day;
        }
        if calendar != *self.latest() {
            self.changes.push((from, calendar));
        }
    }

    /// The calendar in force at `at`, and the interval in which it is in force.
    fn at(&self, at: Time) -> (&Calendar, Interval) {
        let begun = self.changes.partition_point(|(from, _)| *from <= at);
        let end = self.changes.get(begun).map_or(Time::END, |(from, _)| *from);
        match self.changes[..begun].last() {
            Some((start, calendar)) => (calendar, Interval { start: *start, end }),
            None => (&self.first, Interval { start: Time::EPOCH, end }),
        }
    }

    /// The period that contains `at`. A change of calendar ends one period and begins another.
    pub fn period(&self, period: Period, at: Time) -> Interval {
        match period {
            Period::Lifetime => return Interval::ALWAYS,
            Period::Year => return self.year(at),
            Period::Day | Period::Week | Period::Month => {}
        }
        let (calendar, in_force) = self.at(at);
        let whole = calendar.period(period, at);
        Interval { start: whole.start.max(in_force.start), end: whole.end.min(in_force.end) }
    }

    fn year(&self, at: Time) -> Interval {
        let begun = self.year_starts.partition_point(|start| *start <= at);
        let until = self.year_starts.get(begun).copied().unwrap_or(Time::END);
        let Some(&first) = self.year_starts[..begun].last() else {
            return Interval { start: Time::EPOCH, end: until };
        };
        let year = |start| Interval { start, end: self.months_from(start, 12).end.min(until) };
        let years = successors(Some(year(first)), |last| {
            (last.end <= at && last.end < until).then(|| year(last.end))
        });
        years.last().unwrap_or(Interval::ALWAYS)
    }

    /// So many monthly periods, from the one that contains `at`.
    pub(crate) fn months_from(&self, at: Time, count: i64) -> Interval {
        let start = self.period(Period::Month, at).start;
        Interval {
            start,
            end: (0..count).fold(start, |end, _| self.period(Period::Month, end).end),
        }
    }

    /// The days that `during` reaches into.
    pub fn days(&self, during: Interval) -> impl Iterator<Item = Interval> {
        let day = |at| self.period(Period::Day, at);
        successors(Some(day(during.start)), move |last| Some(day(last.end)))
            .take_while(move |day| day.start < during.end)
    }

    /// The monthly period that contains `at`, at the length it would have if no change of calendar
    /// cut it short.
    pub(crate) fn whole_month(&self, at: Time) -> Interval {
        self.at(at).0.period(Period::Month, at)
    }

    /// `at` if it is a midnight, and otherwise the next.
    pub fn midnight_from(&self, at: Time) -> Time {
        let day = self.period(Period::Day, at);
        if day.start == at { at } else { day.end }
    }

    /// When a local date begins.
    pub fn start_of(&self, date: Date) -> Time {
        self.at(self.first.start_of(date)).0.start_of(date)
    }

    /// The local time of `at`, by a `strftime` pattern.
    pub fn format(&self, at: Time, pattern: &str) -> String {
        self.at(at).0.time_zone.0.to_datetime(at.timestamp()).strftime(pattern).to_string()
    }

    pub fn zone(&self, at: Time) -> &Zone {
        &self.at(at).0.time_zone
    }

    /// The last day that an interval reaches into. An empty one has the day of its instant.
    pub fn last_day(&self, Interval { start, end }: Interval) -> Date {
        self.date(Time(end.0 - 1).max(start))
    }

    /// The local date of `at`.
    pub fn date(&self, at: Time) -> Date {
        self.at(at).0.date(at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calendar(zone: &str, billing_day: i8) -> Calendar {
        Calendar { time_zone: zone.parse().unwrap(), billing_day, ..Calendar::default() }
    }

    #[test]
    fn a_change_waits_for_the_end_of_the_month_and_then_runs_to_its_own_boundary() {
        let time = |text: &str| text.parse::<Time>().unwrap();
        let mut calendars = Calendars::new(Calendar::default());
        calendars.change(calendar("Asia/Tokyo", 15), time("2027-01-10T00:00:00Z"));

        let month = |at| calendars.period(Period::Month, time(at));
        assert_eq!(month("2027-01-20T00:00:00Z").end, time("2027-02-01T00:00:00Z"));
        assert_eq!(month("2027-02-01T00:00:00Z").start, time("2027-02-01T00:00:00Z"));
        assert_eq!(month("2027-02-01T00:00:00Z").end, time("2027-02-14T15:00:00Z"));

        calendars.change(Calendar::default(), time("2027-01-11T00:00:00Z"));
        assert_eq!(calendars, Calendars::new(Calendar::default()));
    }

    #[test]
    fn a_pending_change_follows_a_restart_and_comes_back_when_that_is_cancelled() {
        let time = |text: &str| format!("2027-{text}:00:00Z").parse::<Time>().unwrap();
        let (mut calendars, now) = (Calendars::default(), time("01-10T09"));
        calendars.change(calendar("Asia/Tokyo", 1), now);
        let without = calendars.clone();

        calendars.restart_after(&[time("01-20T09")], now);
        let ends = successors(Some(now), |at| Some(calendars.period(Period::Month, *at).end));
        let expected = ["01-21T00", "02-21T00", "03-20T15"].map(time);
        assert_eq!(Vec::from_iter(ends.skip(1).take(3)), expected);

        calendars.restart_after(&[], now);
        assert_eq!(calendars, without);
    }
}
