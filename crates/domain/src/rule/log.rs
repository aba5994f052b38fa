//! The sliding log: an exact rate limit, which remembers each admission for one window.

use std::collections::VecDeque;

use super::{Fit, Left, State};
use crate::{Duration, Time};

/// Its state comes from [`Log::read`], and holds for one check:
/// `[sum of the entries, when the newest expires, when enough have expired for the check to fit]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlidingLog {
    pub max: i64,
    pub window: Duration,
}

impl SlidingLog {
    /// The bound on `max`, since a log can have that many entries.
    pub const MAX_ENTRIES: i64 = 10_000;

    pub(super) fn fit(&self, [_, _, fits_at]: State, now: i64, n: i64) -> Fit {
        if n > self.max { Fit::Never } else { Fit::after(fits_at - now) }
    }

    pub(super) fn charge(&self, [sum, empty_at, _]: State, now: i64, n: i64) -> State {
        [sum + n, empty_at.max(now + self.window.0), 0]
    }

    pub(super) fn left(&self, [sum, empty_at, _]: State, now: i64) -> Left {
        Left::new(self.max - sum, empty_at - now)
    }
}

/// A sliding log's entries: when each expires, and its count.
#[derive(Clone, Debug, Default)]
pub struct Log {
    entries: VecDeque<(i64, i64)>,
    sum: i64,
}

impl Log {
    pub fn read(&mut self, rule: &SlidingLog, now: Time, n: i64) -> State {
        while let Some((_, count)) =
            self.entries.pop_front_if(|(expires_at, _)| *expires_at <= now.0)
        {
            self.sum -= count;
        }
        let mut excess = self.sum + n - rule.max;
        let mut fits_at = 0;
        for (expires_at, count) in &self.entries {
            if excess <= 0 || n > rule.max {
                break;
            }
            (fits_at, excess) = (*expires_at, excess - count);
        }
        [self.sum, self.empty_at(), fits_at]
    }

    pub fn record(&mut self, rule: &SlidingLog, now: Time, n: i64) {
        self.entries.push_back((self.empty_at().max(now.0 + rule.window.0), n));
        self.sum += n;
    }

    fn empty_at(&self) -> i64 {
        self.entries.back().map_or(0, |(expires_at, _)| *expires_at)
    }
}
