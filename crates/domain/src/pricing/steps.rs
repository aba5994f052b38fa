//! A **step** is a range of units that is paid for whole: a package, or a tier with a flat fee.

use super::Money;

/// Consecutive steps of one size and price, which cover the units after `from` up to and including
/// `to`. The second and third package of 100 are `from: 100, to: 300, size: 100`.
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

    /// Leaves out the steps that begin within the first `count` units.
    pub fn beginning_after(self, count: i64) -> Self {
        let begun = (count.clamp(self.from, self.to) - self.from).unsigned_abs();
        Self { from: self.from + begun.next_multiple_of(self.size as u64) as i64, ..self }
    }

    /// Adds these steps to `paid`, and returns how many of them were not among those yet. Two steps
    /// are the same if they have the same first unit, last unit and price.
    pub fn pay(self, paid: &mut Vec<Self>) -> i64 {
        let unpaid = self.count_unpaid(paid);
        paid.push(self);
        unpaid
    }

    fn count_unpaid(self, paid: &[Self]) -> i64 {
        let lines_up = |other: &&Self| {
            (other.size, other.price) == (self.size, self.price)
                && (other.from - self.from) % self.size == 0
        };
        let mut paid: Vec<_> = paid.iter().filter(lines_up).collect();
        paid.sort_by_key(|other| other.from);
        let (mut unpaid, mut rest) = (0, self);
        for other in paid {
            unpaid += Self { to: other.from.clamp(rest.from, rest.to), ..rest }.count();
            rest.from = other.to.clamp(rest.from, rest.to);
        }
        unpaid + rest.count()
    }
}
