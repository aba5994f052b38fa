//! A limit on the number of reservations that are open at once.

use super::{Fit, Left, State};
use crate::Time;

/// Its state comes from [`Slots::read`]: `[open reservations, when a slot is free at the latest]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Concurrency {
    pub max: i64,
}

impl Concurrency {
    pub(super) fn fit(&self, [open, free_at, _]: State, now: i64, _: i64) -> Fit {
        if self.max == 0 {
            Fit::Never
        } else if open < self.max {
            Fit::NOW
        } else {
            Fit::NotYet { wait_ms: free_at - now }
        }
    }

    pub(super) fn charge(&self, [open, free_at, _]: State, _: i64, _: i64) -> State {
        [open + 1, free_at, 0]
    }

    /// It has no reset time, because a slot is freed whenever its reservation is ended.
    pub(super) fn left(&self, [open, _, _]: State, _: i64) -> Left {
        Left { remaining: (self.max - open).max(0), reset_ms: None }
    }
}

/// The open reservations under one limit, as their expiry and id, in order of expiry.
#[derive(Clone, Debug, Default)]
pub struct Slots(Vec<(Time, u128)>);

impl Slots {
    pub fn read(&mut self, rule: &Concurrency, now: Time) -> State {
        self.0.retain(|(expires_at, _)| *expires_at > now);
        let open = self.0.len() as i64;
        let must_end = usize::try_from(open - rule.max).ok().and_then(|index| self.0.get(index));
        [open, must_end.map_or(0, |(expires_at, _)| expires_at.0), 0]
    }

    pub fn take(&mut self, id: u128, expires_at: Time) {
        self.0.insert(self.0.partition_point(|(other, _)| *other <= expires_at), (expires_at, id));
    }

    pub fn free(&mut self, id: u128) {
        self.0.retain(|(_, other)| *other != id);
    }
}
