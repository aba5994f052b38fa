//! A quota: a limit on the usage in one period of the tenant's calendar.

use super::{Fit, Left, State};
use crate::{Period, Time};

/// Its state is `[usage plus holds, the period's end]`, from the current period's counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    pub max: i64,
    pub period: Period,
}

impl Quota {
    pub(super) fn fit(&self, [used, end, _]: State, now: i64, n: i64) -> Fit {
        if n > self.max {
            Fit::Never
        } else if used + n <= self.max {
            Fit::NOW
        } else if end == Time::END.0 {
            Fit::Spent
        } else {
            Fit::NotYet { wait_ms: (end - now).max(1) }
        }
    }

    pub(super) fn charge(&self, [used, end, _]: State, _: i64, n: i64) -> State {
        [used.saturating_add(n), end, 0]
    }

    pub(super) fn left(&self, [used, end, _]: State, now: i64) -> Left {
        let reset_ms = (end != Time::END.0).then_some((end - now).max(0));
        Left { remaining: (self.max - used).max(0), reset_ms }
    }
}
