//! The limit algorithms, one to a file. Each has three pure functions of a counter's [`State`] and
//! the time: `fit` (is there room for `n` more?), `charge` (count them) and `left` (what remains?).
//!
//! Each algorithm is also written in Lua, in `crates/counters/lua/`, and property tests keep the
//! two equal. The Lua version decides. This version explains the decision, for example with the
//! time to wait, and decides while Redis is unavailable.

mod backoff;
mod bucket;
mod budget;
mod concurrency;
mod log;
mod quota;
mod state;
mod window;

pub use backoff::Backoff;
pub use bucket::{LeakyBucket, Rate, TokenBucket};
pub use budget::Budget;
pub use concurrency::{Concurrency, Slots};
pub use log::{Log, SlidingLog};
pub use quota::Quota;
pub use state::{Fit, Left, MAX_EXACT, State};
pub use window::{FixedWindow, SlidingWindow};

use crate::{Duration, Period, Time};

/// A limit's algorithm, with its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Quota(Quota),
    TokenBucket(TokenBucket),
    LeakyBucket(LeakyBucket),
    FixedWindow(FixedWindow),
    SlidingWindow(SlidingWindow),
    SlidingLog(SlidingLog),
    Concurrency(Concurrency),
    Backoff(Backoff),
    Budget(Budget),
}

macro_rules! dispatch {
    ($self:ident, $rule:ident => $call:expr) => {
        match $self {
            Rule::Quota($rule) => $call,
            Rule::TokenBucket($rule) => $call,
            Rule::LeakyBucket($rule) => $call,
            Rule::FixedWindow($rule) => $call,
            Rule::SlidingWindow($rule) => $call,
            Rule::SlidingLog($rule) => $call,
            Rule::Concurrency($rule) => $call,
            Rule::Backoff($rule) => $call,
            Rule::Budget($rule) => $call,
        }
    };
}

impl Rule {
    pub fn fit(&self, state: State, now: Time, n: i64) -> Fit {
        if n == 0 { Fit::NOW } else { dispatch!(self, rule => rule.fit(state, now.0, n)) }
    }

    /// The state after a check of `n` is admitted. A limit in soft or shadow mode also admits
    /// checks that do not fit. Quotas and budgets count those, because they must agree with the
    /// ledger. Other limits do not, so that their state is what it would be if they were enforced.
    pub fn charge(&self, state: State, now: Time, n: i64) -> State {
        if n > 0 && (self.period().is_some() || self.fit(state, now, n).is_yes()) {
            dispatch!(self, rule => rule.charge(state, now.0, n))
        } else {
            state
        }
    }

    pub fn left(&self, state: State, now: Time) -> Left {
        dispatch!(self, rule => rule.left(state, now.0))
    }

    /// The calendar period of a quota or a budget. These are the rules that count the ledger's usage.
    pub fn period(&self) -> Option<Period> {
        match self {
            Self::Quota(Quota { period, .. }) | Self::Budget(Budget { period, .. }) => {
                Some(*period)
            }
            _ => None,
        }
    }

    /// The limit's `max` (a backoff's `free_attempts`, a budget's 0), and its `window` if it has one.
    pub fn allowance(&self) -> (i64, Option<Duration>) {
        match *self {
            Self::TokenBucket(TokenBucket { rate, .. })
            | Self::LeakyBucket(LeakyBucket { rate, .. }) => (rate.max, Some(rate.window)),
            Self::FixedWindow(FixedWindow { max, window })
            | Self::SlidingWindow(SlidingWindow { max, window })
            | Self::SlidingLog(SlidingLog { max, window }) => (max, Some(window)),
            Self::Quota(Quota { max, .. }) | Self::Concurrency(Concurrency { max }) => (max, None),
            Self::Backoff(backoff) => (backoff.free_attempts, None),
            Self::Budget(_) => (0, None),
        }
    }
}
