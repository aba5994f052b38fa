//! The parts of a ledger total.

use kontingent_domain::TenantId;

/// Sums are capped here. That is above any quota, and low enough for Lua to add exactly.
pub(super) const MAX_SUM: i64 = kontingent_domain::spend::MAX_TICKS;

/// The usage that the ledger has for one quota counter, by source. Each part only grows, unless
/// `replaces_at` is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LedgerTotal {
    pub checked: i64,
    pub reported: i64,
    /// An operation's refunds count only up to that operation's usage.
    pub refunded: i64,
    /// When the total was read, in Postgres's microseconds. It is set only for a total that can fall,
    /// and must therefore replace an older one. That is so for an allowance, which is in `reported`,
    /// and for a meter's `refunded` after a plan change, since a refund can move from one plan's
    /// usage to another's.
    pub replaces_at: Option<i64>,
    /// The ledger has usage of a subscription or operation that the meter has not heard of, so the total
    /// may be too low. It can raise a counter, but must not free a hold.
    pub is_partial: bool,
}

impl LedgerTotal {
    pub fn used(self) -> i64 {
        self.checked + self.reported - self.refunded
    }

    pub(super) fn add_checked(&mut self, n: i64) {
        self.checked = self.checked.saturating_add(n).min(MAX_SUM);
    }
}

/// Ledger totals that were read at one instant.
#[derive(Debug, Default)]
pub struct LedgerTotals<T = LedgerTotal> {
    /// One for each filter.
    pub totals: Vec<T>,
    /// Reservations whose ends the totals include, but whose holds may still be in Redis.
    pub ended_reservations: Vec<(TenantId, u128)>,
}

impl LedgerTotals {
    pub fn is_partial(&self) -> bool {
        self.totals.iter().any(|total| total.is_partial)
    }
}
