use super::{Contract, LineKey};
use crate::{Duration, Term, Time};

/// How far back a statement prices again. Nothing before it has changed since it was billed.
#[derive(Clone, Copy, Debug)]
pub struct Horizon {
    /// The start of the first month.
    pub months: Time,
    /// Yearly terms that began before this had ended by `months`.
    pub years: Time,
}

impl Horizon {
    pub const ALL: Self = Self { months: Time::EPOCH, years: Time::EPOCH };

    /// From the month that holds `since` on.
    pub fn new(contract: &Contract, since: Time) -> Self {
        let months = contract.month(since.max(contract.opens_at())).start;
        // The first month also takes in all usage from before it.
        if months <= contract.opens_at() {
            return Self::ALL;
        }
        let years = (1..12).fold(months, |start, _| contract.month(start - Duration(1)).start);
        Self { months, years }
    }

    pub(super) fn of(self, every: Term) -> Time {
        match every {
            Term::Month => self.months,
            Term::Year => self.years,
        }
    }

    pub(super) fn covers(self, key: &LineKey) -> bool {
        key.period().is_some_and(|(every, start)| start >= self.of(every))
    }
}
