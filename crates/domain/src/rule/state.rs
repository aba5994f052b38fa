//! What all algorithms share: the shape of their state, and of their answers.

/// Lua's numbers are exact up to here, so no product in an algorithm may exceed it.
pub const MAX_EXACT: i64 = 1 << 53;

/// A counter's state. Each algorithm says what its three numbers mean. All zero means never used.
pub type State = [i64; 3];

/// Whether a check fits within a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// Only a leaky bucket has a shaping delay.
    Yes { delay_ms: i64 },
    /// The same check fits after this wait, if nothing else is admitted.
    NotYet { wait_ms: i64 },
    /// Too little is left and no wait helps, as with a lifetime quota.
    Spent,
    /// The check is larger than the limit itself.
    Never,
}

impl Fit {
    pub(super) const NOW: Self = Self::Yes { delay_ms: 0 };

    pub(super) fn after(wait_ms: i64) -> Self {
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
    /// The time until the whole limit is available again. `None` if no time can be given.
    pub reset_ms: Option<i64>,
}

impl Left {
    pub(super) fn new(remaining: i64, reset_ms: i64) -> Self {
        Self { remaining: remaining.max(0), reset_ms: Some(reset_ms.max(0)) }
    }
}

/// For a dividend of zero or more. The standard one is not yet stable for signed integers.
pub(super) fn div_ceil(dividend: i64, divisor: i64) -> i64 {
    (dividend + divisor - 1) / divisor
}
