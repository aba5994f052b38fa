//! A budget: a limit on the spend in one period of the tenant's calendar.

use super::{Fit, Left, State};
use crate::{Money, Period, spend::MAX_TICKS};

/// It has no counter of its own. Its state is worked out from its meters (see `../spend/`), in
/// ticks: `[the spend, the spend after the check, the most that may be spent]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub amount: Money,
    pub period: Period,
}

impl Budget {
    /// For a budget's amount, and for any other that is compared with a tenant's spend.
    pub fn check_amount(amount: Money) -> Result<(), String> {
        if amount < Money::ZERO { Err("must not be negative".into()) } else { amount.check_size() }
    }

    /// A check that adds no spend always fits, unless the spend is too large to tell.
    pub(super) fn fit(&self, [before, after, most]: State, _: i64, _: i64) -> Fit {
        if after <= most || after <= before && after < MAX_TICKS { Fit::NOW } else { Fit::Spent }
    }

    pub(super) fn charge(&self, [_, after, most]: State, _: i64, _: i64) -> State {
        [after, after, most]
    }

    pub(super) fn left(&self, [spend, _, most]: State, _: i64) -> Left {
        Left { remaining: (most - spend).max(0), reset_ms: None }
    }
}
