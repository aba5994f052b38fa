//! Exponential backoff: after the free attempts, each attempt doubles the wait for the next.

use super::{Fit, Left, State};
use crate::Duration;

/// Its state is `[attempts, time of the last attempt]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub free_attempts: i64,
    pub delay: Duration,
    pub max_delay: Duration,
    pub forget_after: Duration,
}

impl Backoff {
    fn attempts(&self, [attempts, last, _]: State, now: i64) -> i64 {
        if now - last >= self.forget_after.0 { 0 } else { attempts }
    }

    pub(super) fn fit(&self, state: State, now: i64, _: i64) -> Fit {
        let doublings = self.attempts(state, now) - self.free_attempts;
        if doublings < 0 {
            return Fit::NOW;
        }
        let wait = self.delay.0.saturating_mul(1 << doublings.min(62)).min(self.max_delay.0);
        Fit::after(state[1] + wait - now)
    }

    pub(super) fn charge(&self, state: State, now: i64, _: i64) -> State {
        [self.attempts(state, now) + 1, now.max(state[1]), 0]
    }

    pub(super) fn left(&self, state: State, now: i64) -> Left {
        let remaining = self.free_attempts - self.attempts(state, now);
        Left::new(remaining, state[1] + self.forget_after.0 - now)
    }
}
