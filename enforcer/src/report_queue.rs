//! Settlements, events and refunds wait here for the ledger. `report_batches.rs` takes them out.

use std::{sync::Arc, time::Duration};

use kontingent_domain::TenantId;
use kontingent_http::{Code, Problem};
use kontingent_ledger::{
    Usage,
    reports::{Recorded, Report},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
    time::{Instant, timeout},
};

use crate::reservation::Reservation;

const MAX_WAITING: usize = 8192;
const MAX_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct ReportQueue {
    arrivals: mpsc::UnboundedSender<Queued>,
    places: Arc<Semaphore>,
}

pub(crate) struct Pending {
    pub report: Report,
    /// The one that the report ends, if any.
    pub reservation: Option<Reservation>,
}

impl Pending {
    pub fn hold(&self) -> Option<(TenantId, u128)> {
        self.reservation.as_ref().map(|own| (own.estimate.account.tenant, own.id))
    }

    pub fn usages(&self) -> impl Iterator<Item = &Usage> {
        self.report.usages().chain(self.reservation.iter().map(|own| &own.estimate))
    }
}

pub(crate) struct Queued {
    pub pending: Pending,
    /// Until then, it only joins a batch that starts for another's sake.
    pub due_at: Instant,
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

impl ReportQueue {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Queued>) {
        let (arrivals, receiver) = mpsc::unbounded_channel();
        (Self { arrivals, places: Arc::new(Semaphore::new(MAX_WAITING)) }, receiver)
    }

    /// Returns once the report is in Postgres and the counters have followed. It may wait for
    /// `patience` in the hope of company.
    pub async fn record(&self, pending: Pending, patience: Duration) -> Result<Recorded, Problem> {
        let busy = || Problem::new(Code::Unavailable, "too many reports are waiting for Postgres");
        let _place = self.places.clone().try_acquire_owned().map_err(|_| busy())?;
        let (reply, answer) = oneshot::channel();
        let company = if pending.report.is_large() { Company::None } else { Company::Any };
        let _ = self.arrivals.send(Queued {
            pending,
            due_at: Instant::now() + patience,
            company,
            reply,
            _place,
        });
        timeout(MAX_WAIT, answer).await.ok().and_then(Result::ok).unwrap_or_else(|| Err(busy()))
    }
}

impl Queued {
    pub fn tenants(&self) -> impl Iterator<Item = TenantId> {
        self.pending.report.tenants()
    }

    pub fn goes_with(&self, first: &Self) -> bool {
        self.company == first.company
            && match self.company {
                Company::Any => true,
                Company::OwnTenant => self.tenants().next() == first.tenants().next(),
                Company::None => false,
            }
    }
}
