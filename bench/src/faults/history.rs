//! What the injector did, as far as it bears on what the guarantees allow.

use std::time::Instant;

#[derive(Default)]
pub struct History {
    /// By enforcer.
    pub deaths: Vec<Option<Death>>,
    pub losses: Vec<Loss>,
    /// A move may overshoot as a loss does, but it loses nothing.
    pub moves: Vec<Loss>,
    /// When a store was anything but healthy.
    pub troubles: Vec<(Instant, Instant)>,
}

pub struct Death {
    pub at: Instant,
    /// All that it had answered before this was in the ledger.
    pub posted_until: Instant,
}

/// Redis lost all or some of what it had.
pub struct Loss {
    /// By tenant: whether it was affected.
    pub tenants: Vec<bool>,
    /// The loss was at some time between these two. The fields below were read after `began`, so they
    /// say nothing of what was admitted since.
    pub began: Instant,
    pub ended: Instant,
    /// By enforcer: all that it had answered before this was in the ledger. For a dead one, whose
    /// copy in Redis had been recovered, that is its death.
    pub posted_until: Vec<Instant>,
    /// Redis held no reservation that was made before this.
    pub holds_from: Instant,
}
