use std::collections::VecDeque;

use super::{Fit, Left, State};
use crate::{Duration, Time};

/// Remembers each admission for one window. Its state is a reading of that log for one check:
/// `[sum, when the newest entry leaves, when enough has left for the check]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlidingLog {
    pub max: i64,
    pub window: Duration,
}

impl SlidingLog {
    /// A log has up to `max` entries.
    pub const LARGEST: i64 = 10_000;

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

/// A sliding log's entries: when each leaves, and its count.
#[derive(Clone, Debug, Default)]
pub struct Log {
    entries: VecDeque<(i64, i64)>,
    sum: i64,
}

impl Log {
    pub fn read(&mut self, rule: &SlidingLog, now: Time, n: i64) -> State {
        while let Some((_, count)) = self.entries.pop_front_if(|(leaves, _)| *leaves <= now.0) {
            self.sum -= count;
        }
        let mut excess = self.sum + n - rule.max;
        let mut fits_at = 0;
        for (leaves, count) in &self.entries {
            if excess <= 0 || n > rule.max {
                break;
            }
            (fits_at, excess) = (*leaves, excess - count);
        }
        [self.sum, self.empty_at(), fits_at]
    }

    pub fn record(&mut self, rule: &SlidingLog, now: Time, n: i64) {
        self.entries.push_back((self.empty_at().max(now.0 + rule.window.0), n));
        self.sum += n;
    }

    fn empty_at(&self) -> i64 {
        self.entries.back().map_or(0, |(leaves, _)| *leaves)
    }
}
