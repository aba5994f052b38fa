//! The algorithms. Each has a twin in the Redis script, which decides; these explain its decision.

mod backoff;
mod bucket;
mod concurrency;
mod log;
mod quota;
mod window;

pub use backoff::Backoff;
pub use bucket::{LeakyBucket, Rate, TokenBucket};
pub use concurrency::{Concurrency, Slots};
pub use log::{Log, SlidingLog};
pub use quota::Quota;
pub use window::{FixedWindow, SlidingWindow};

use crate::{Duration, Time};

/// Lua's numbers are exact up to here, so no product in a rule may exceed it.
pub const EXACT: i64 = 1 << 53;

/// What a rule remembers. Each rule names the three numbers; all zero means "never used".
pub type State = [i64; 3];

/// Whether `n` more fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Yes {
        delay_ms: i64,
    },
    /// The same check fits after this wait, if nothing else is admitted.
    NotYet {
        wait_ms: i64,
    },
    /// No wait helps, though a smaller check might have fitted earlier.
    Spent,
    /// The check is larger than the limit itself.
    Never,
}

impl Fit {
    const NOW: Self = Self::Yes { delay_ms: 0 };

    fn after(wait_ms: i64) -> Self {
        if wait_ms > 0 { Self::NotYet { wait_ms } } else { Self::NOW }
    }

    pub fn is_yes(self) -> bool {
        matches!(self, Self::Yes { .. })
    }
}

/// What is left of a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Left {
    pub remaining: i64,
    /// Until all of it is back; `None` if that never happens.
    pub reset_ms: Option<i64>,
}

impl Left {
    fn new(remaining: i64, reset_ms: i64) -> Self {
        Self { remaining: remaining.max(0), reset_ms: Some(reset_ms.max(0)) }
    }
}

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
}

macro_rules! each {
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
        }
    };
}

impl Rule {
    pub fn fit(&self, state: State, now: Time, n: i64) -> Fit {
        if n == 0 { Fit::NOW } else { each!(self, rule => rule.fit(state, now.0, n)) }
    }

    /// The state once a check of `n` is admitted. Only a quota counts what did not fit, as it
    /// mirrors the ledger; so any other limit that does not refuse shows what it would have done.
    pub fn charge(&self, state: State, now: Time, n: i64) -> State {
        if n > 0 && (matches!(self, Self::Quota(_)) || self.fit(state, now, n).is_yes()) {
            each!(self, rule => rule.charge(state, now.0, n))
        } else {
            state
        }
    }

    pub fn left(&self, state: State, now: Time) -> Left {
        each!(self, rule => rule.left(state, now.0))
    }

    /// The number that the limit is known by, and the window that it holds for, if any.
    pub fn allowance(&self) -> (i64, Option<Duration>) {
        match *self {
            Self::TokenBucket(TokenBucket { rate, .. })
            | Self::LeakyBucket(LeakyBucket { rate, .. }) => (rate.max, Some(rate.window)),
            Self::FixedWindow(FixedWindow { max, window })
            | Self::SlidingWindow(SlidingWindow { max, window })
            | Self::SlidingLog(SlidingLog { max, window }) => (max, Some(window)),
            Self::Quota(Quota { max, .. }) | Self::Concurrency(Concurrency { max }) => (max, None),
            Self::Backoff(backoff) => (backoff.free_attempts, None),
        }
    }
}

/// For a dividend of zero or more.
fn div_ceil(dividend: i64, divisor: i64) -> i64 {
    (dividend + divisor - 1) / divisor
}
