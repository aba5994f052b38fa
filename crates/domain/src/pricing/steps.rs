//! Packages and tiers with a flat fee: the steps of a count that are paid for whole.

use super::Money;

/// Steps of one size and price in a row. They hold the counts above `from`, up to `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Steps {
    pub from: i64,
    pub to: i64,
    pub size: i64,
    pub price: Money,
}

impl Steps {
    pub fn count(self) -> i64 {
        (self.to - self.from) / self.size
    }

    /// Without those whose first unit is among the first `count`.
    pub fn beginning_after(self, count: i64) -> Self {
        let begun = (count.clamp(self.from, self.to) - self.from).unsigned_abs();
        Self { from: self.from + begun.next_multiple_of(self.size as u64) as i64, ..self }
    }

    /// How many of them are not among `paid`, with the same bounds and price.
    pub fn count_without(self, paid: &[Self]) -> i64 {
        let is_alike = |other: &&Self| {
            (other.size, other.price) == (self.size, self.price)
                && (other.from - self.from) % self.size == 0
        };
        let mut paid: Vec<_> = paid.iter().filter(is_alike).collect();
        paid.sort_by_key(|other| other.from);
        let (mut unpaid, mut rest) = (0, self);
        for other in paid {
            unpaid += Self { to: other.from.clamp(rest.from, rest.to), ..rest }.count();
            rest.from = other.to.clamp(rest.from, rest.to);
        }
        unpaid + rest.count()
    }
}
