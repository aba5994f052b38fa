//! Settlements, events and refunds wait here for the ledger, and leave in batches.
//!
//! As with checks, no timer forms a batch: it is whatever arrived during the one before. Another batch
//! starts beside it only if the first is slow, and never has a tenant of the first. A batch has one
//! region's reports, as it is answered only when their counters have followed.

use std::{sync::Arc, time::Duration};

use foldhash::HashSet;
use kontingent_counters::RegionId;
use kontingent_domain::TenantId;
use kontingent_http::{Code, Problem};
use kontingent_ledger::{
    Usage,
    reports::{Recorded, Report},
};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot},
    time::{Instant, timeout, timeout_at},
};

use crate::{ledger_access::MAX_CONCURRENT, reservation::Reservation};

const MAX_WAITING: usize = 8192;
const MAX_WAIT: Duration = Duration::from_secs(10);
/// A batch takes no further report once it has this many events and ends.
const FULL_BATCH: usize = 1000;
const SLOW_BATCH: Duration = Duration::from_millis(50);

pub(crate) struct ReportQueue {
    state: Mutex<State>,
    changed: Notify,
    places: Arc<Semaphore>,
}

struct State {
    waiting: Vec<Queued>,
    /// How many batches are in Postgres, and their tenants.
    running: usize,
    busy: HashSet<TenantId>,
    last_start: Instant,
    /// When `next_batch` will look again, unless it is woken.
    next_look: Instant,
}

pub(crate) struct Pending {
    pub report: Report,
    /// The one that the report ends, if any.
    pub reservation: Option<Reservation>,
}

pub(crate) struct Queued {
    pub pending: Pending,
    /// Until then, it only joins a batch that starts for another's sake.
    due_at: Instant,
    home: Option<RegionId>,
    pub company: Company,
    pub reply: oneshot::Sender<Result<Recorded, Problem>>,
    _place: OwnedSemaphorePermit,
}

/// With whom a report may share a transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Company {
    Any,
    OwnTenant,
    None,
}

/// A batch's turn in Postgres. Its tenants' other reports wait until this is dropped.
pub(crate) struct Turn {
    queue: Arc<ReportQueue>,
    pub tenants: HashSet<TenantId>,
}

impl ReportQueue {
    pub fn new() -> Arc<Self> {
        let now = Instant::now();
        let state = State {
            waiting: Vec::new(),
            running: 0,
            busy: HashSet::default(),
            last_start: now,
            next_look: now,
        };
        Arc::new(Self {
            state: Mutex::new(state),
            changed: Notify::new(),
            places: Arc::new(Semaphore::new(MAX_WAITING)),
        })
    }

    pub async fn record(
        &self,
        pending: Pending,
        home: Option<RegionId>,
        patience: Duration,
    ) -> Result<Recorded, Problem> {
        let busy = || Problem::new(Code::Unavailable, "too many reports are waiting for Postgres");
        let _place = self.places.clone().try_acquire_owned().map_err(|_| busy())?;
        let (reply, answer) = oneshot::channel();
        let company = if pending.report.is_large() { Company::None } else { Company::Any };
        self.push(Queued {
            pending,
            due_at: Instant::now() + patience,
            home,
            company,
            reply,
            _place,
        });
        timeout(MAX_WAIT, answer).await.ok().and_then(Result::ok).unwrap_or_else(|| Err(busy()))
    }

    /// Waking another thread is expensive, so most reports do not.
    fn push(&self, queued: Queued) {
        let mut state = self.state.lock();
        let is_sooner = queued.due_at.max(state.earliest_start()) < state.next_look;
        state.waiting.push(queued);
        if is_sooner {
            self.changed.notify_one();
        }
    }

    /// They go first, once their `Turn` is over.
    pub fn put_back(&self, batch: Vec<Queued>) {
        self.state.lock().waiting.splice(..0, batch);
    }

    pub async fn next_batch(self: &Arc<Self>) -> (Vec<Queued>, Turn) {
        loop {
            let next_look = {
                let (mut state, now) = (self.state.lock(), Instant::now());
                state.next_look = state.next_start().unwrap_or(now + MAX_WAIT);
                if state.next_look <= now {
                    let batch = state.take_batch();
                    let tenants: HashSet<_> = batch.iter().flat_map(Queued::tenants).collect();
                    state.busy.extend(&tenants);
                    (state.running, state.last_start) = (state.running + 1, now);
                    return (batch, Turn { queue: self.clone(), tenants });
                }
                state.next_look
            };
            let _ = timeout_at(next_look, self.changed.notified()).await;
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        state.running -= 1;
        state.busy.retain(|tenant| !self.tenants.contains(tenant));
        self.queue.changed.notify_one();
    }
}

impl State {
    fn earliest_start(&self) -> Instant {
        self.last_start + if self.running == 0 { Duration::ZERO } else { SLOW_BATCH }
    }

    fn next_start(&self) -> Option<Instant> {
        let free = self.waiting.iter().filter(|queued| queued.avoids(&self.busy));
        let due_at =
            free.map(|queued| queued.due_at).min().filter(|_| self.running < MAX_CONCURRENT);
        due_at.map(|at| at.max(self.earliest_start()))
    }

    /// The oldest report whose tenants are not busy, and those that can go with it.
    fn take_batch(&mut self) -> Vec<Queued> {
        self.waiting.retain(|queued| !queued.reply.is_closed());
        let Some(position) = self.waiting.iter().position(|queued| queued.avoids(&self.busy))
        else {
            return Vec::new();
        };
        let first = self.waiting.remove(position);
        let mut size = first.tenants().count();
        let others = self.waiting.extract_if(position.., |other| {
            let joins = size < FULL_BATCH && other.avoids(&self.busy) && other.goes_with(&first);
            size += if joins { other.tenants().count() } else { 0 };
            joins
        });
        let mut batch: Vec<_> = others.collect();
        batch.insert(0, first);
        batch
    }
}

impl Pending {
    pub fn hold(&self) -> Option<(TenantId, u128)> {
        self.reservation.as_ref().map(|own| (own.estimate.account.tenant, own.id))
    }

    pub fn usages(&self) -> impl Iterator<Item = &Usage> {
        self.report.usages().chain(self.reservation.iter().map(|own| &own.estimate))
    }
}

impl Queued {
    fn tenants(&self) -> impl Iterator<Item = TenantId> {
        self.pending.report.tenants()
    }

    fn avoids(&self, tenants: &HashSet<TenantId>) -> bool {
        self.tenants().all(|tenant| !tenants.contains(&tenant))
    }

    fn goes_with(&self, first: &Self) -> bool {
        (self.company, self.home) == (first.company, first.home)
            && match self.company {
                Company::Any => true,
                Company::OwnTenant => self.tenants().next() == first.tenants().next(),
                Company::None => false,
            }
    }
}
