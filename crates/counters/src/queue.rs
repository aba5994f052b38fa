//! The checks that wait for a call. Bounded, and fair: a tenant's first few go ahead of any
//! tenant's flood.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use kontingent_domain::{Time, rule::State};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::{Check, reply::Ruling};

const MAX_WAITING: usize = 8192;
/// Floods together may fill this much, so there is always room for others.
const MAX_BEHIND: usize = 2048;
/// How many of one tenant's checks stand in front.
const SHARE: u16 = 64;
/// Tenants share this many tallies. Leases have one more.
const TALLIES: usize = 4093;
const MAX_CHECKS_PER_CALL: usize = 256;
const MAX_CLAIMS_PER_CALL: usize = 2048;

pub(crate) struct Waiting {
    pub check: Arc<Check>,
    pub deadline: Instant,
    pub degraded: bool,
    /// It is not to be pooled.
    pub alone: bool,
    pub answer: oneshot::Sender<Answer>,
}

/// A sender that is dropped means that Redis is away, or may have decided without telling.
pub(crate) enum Answer {
    Ruled {
        ruling: Ruling,
        readings: Vec<State>,
        now: Time,
    },
    /// The script did not run, and may be asked again.
    Again,
    /// It was in a pool that did not fit, and is undecided.
    AgainAlone,
}

pub(crate) struct Queue {
    lines: Mutex<Lines>,
    arrival: Notify,
}

struct Lines {
    front: VecDeque<Waiting>,
    behind: VecDeque<Waiting>,
    in_front: Box<[u16; TALLIES + 1]>,
}

impl Waiting {
    pub fn pools_with(&self, next: &Self) -> bool {
        !self.alone
            && !next.alone
            && self.degraded == next.degraded
            && crate::merging::can_pool(&self.check, &next.check)
    }

    fn tally(&self) -> usize {
        let check = &self.check;
        // Every tenant waits for a lease, so it must not queue with a flood of unknown keys.
        if check.is_lease() { TALLIES } else { check.tenant().0 as usize % TALLIES }
    }
}

impl Queue {
    pub fn new() -> Self {
        let lines = Lines {
            front: VecDeque::new(),
            behind: VecDeque::new(),
            in_front: Box::new([0; TALLIES + 1]),
        };
        Self { lines: Mutex::new(lines), arrival: Notify::new() }
    }

    /// Returns whether there was room.
    pub fn push(&self, waiting: Waiting) -> bool {
        let mut lines = self.lines.lock();
        let (tally, length) = (waiting.tally(), lines.front.len() + lines.behind.len());
        if length >= MAX_WAITING {
            return false;
        } else if lines.in_front[tally] < SHARE {
            lines.in_front[tally] += 1;
            lines.front.push_back(waiting);
        } else if lines.behind.len() < MAX_BEHIND {
            lines.behind.push_back(waiting);
        } else {
            return false;
        }
        drop(lines);
        if length == 0 {
            self.arrival.notify_one();
        }
        true
    }

    pub fn waiting(&self) -> usize {
        let lines = self.lines.lock();
        lines.front.len() + lines.behind.len()
    }

    /// Waits for checks, and takes as many as one call holds. There is no timer.
    pub async fn take(&self, batch: &mut Vec<Waiting>) {
        loop {
            self.take_ready(batch);
            if !batch.is_empty() {
                return;
            }
            self.arrival.notified().await;
        }
    }

    pub fn take_ready(&self, batch: &mut Vec<Waiting>) {
        let Lines { front, behind, in_front } = &mut *self.lines.lock();
        let mut claims = 0;
        while batch.len() < MAX_CHECKS_PER_CALL && claims < MAX_CLAIMS_PER_CALL {
            let first = front.pop_front().inspect(|waiting| in_front[waiting.tally()] -= 1);
            let Some(waiting) = first.or_else(|| behind.pop_front()) else { return };
            if !waiting.answer.is_closed() {
                claims += waiting.check.claims.len();
                batch.push(waiting);
            }
        }
    }
}
