//! The fixed window and the sliding window. Windows are aligned to the Unix epoch, and the state is
//! `[the window's start, its count, the previous window's count]`.

use super::{Fit, Left, State, state::div_ceil};
use crate::Duration;

/// Advances the state to the window that contains `now`. It never returns to an earlier window,
/// even for a clock that is a little behind.
fn roll([start, count, previous]: State, now: i64, window: i64) -> State {
    let current = (now - now % window).max(start);
    match current - start {
        0 => [current, count, previous],
        gap if gap == window => [current, 0, count],
        _ => [current, 0, 0],
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FixedWindow {
    pub max: i64,
    pub window: Duration,
}

impl FixedWindow {
    pub(super) fn fit(&self, state: State, now: i64, n: i64) -> Fit {
        let [start, count, _] = roll(state, now, self.window.0);
        if n > self.max {
            Fit::Never
        } else if count + n > self.max {
            Fit::after(start + self.window.0 - now)
        } else {
            Fit::NOW
        }
    }

    pub(super) fn charge(&self, state: State, now: i64, n: i64) -> State {
        let [start, count, _] = roll(state, now, self.window.0);
        [start, count + n, 0]
    }

    pub(super) fn left(&self, state: State, now: i64) -> Left {
        let [start, count, _] = roll(state, now, self.window.0);
        Left::new(self.max - count, start + self.window.0 - now)
    }
}

/// Also counts a shrinking share of the previous window: three quarters of its count when a quarter
/// of the current window has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlidingWindow {
    pub max: i64,
    pub window: Duration,
}

impl SlidingWindow {
    pub(super) fn fit(&self, state: State, now: i64, n: i64) -> Fit {
        if n > self.max {
            return Fit::Never;
        }
        let window = self.window.0;
        let [start, count, previous] = roll(state, now, window);
        let room = self.max - count - n;
        if room >= previous {
            return Fit::NOW;
        }
        // It fits once the previous window's share has shrunk to `room`. If there is no room even
        // without that share, it fits in the next window, once this one's share has shrunk enough.
        let fits_at = if room >= 0 {
            start + window - room * window / previous
        } else {
            start + 2 * window - (self.max - n) * window / count
        };
        Fit::after(fits_at - now)
    }

    pub(super) fn charge(&self, state: State, now: i64, n: i64) -> State {
        let [start, count, previous] = roll(state, now, self.window.0);
        [start, count + n, previous]
    }

    pub(super) fn left(&self, state: State, now: i64) -> Left {
        let window = self.window.0;
        let [start, count, previous] = roll(state, now, window);
        let previous_share = div_ceil(previous * (start + window - now).min(window), window);
        let windows_to_clear = if count > 0 { 2 } else { previous.min(1) };
        Left::new(self.max - count - previous_share, start + windows_to_clear * window - now)
    }
}
