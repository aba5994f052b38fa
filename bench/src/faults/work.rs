//! What the clients did, and what they were told.

use std::time::Instant;

/// One piece of work, from its first request to its last.
#[derive(Clone, Debug)]
pub struct Work {
    pub tenant: u64,
    /// Often a user that no other work has, so that its ledger lines belong to this work alone.
    pub user: Option<String>,
    pub kind: Kind,
    pub has_key: bool,
    /// Its idempotency key was that of a reservation which had been cancelled.
    pub follows_cancellation: bool,
    pub quantity: i64,
    pub allows_on_outage: bool,
    pub attempts: Vec<Attempt>,
    /// For a reservation that was settled or cancelled: at what, and when that was answered.
    pub settled: Option<(i64, Instant)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Check,
    Reservation,
    Event,
}

#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    /// Which process got it.
    pub enforcer: usize,
    pub sent: Instant,
    pub ended: Instant,
    pub answer: Answer,
    pub degraded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Admitted {
        replayed: bool,
    },
    /// By the tenant's quota, by the user's, or by both.
    Refused {
        by_tenant: bool,
        by_user: bool,
    },
    Conflict,
    Unavailable,
    None,
}

impl Attempt {
    pub fn is_admitted(&self) -> bool {
        matches!(self.answer, Answer::Admitted { .. })
    }

    pub fn is_refused(&self) -> bool {
        matches!(self.answer, Answer::Refused { .. })
    }

    pub fn is_unanswered(&self) -> bool {
        matches!(self.answer, Answer::Unavailable | Answer::None)
    }
}
