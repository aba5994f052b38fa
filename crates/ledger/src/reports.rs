//! Records reports: the ends of reservations, events and refunds. Unlike checks, they skip the segments,
//! and are committed before the caller gets its answer. Any number can share one transaction.

use kontingent_domain::{TenantId, Time};
use sqlx::PgPool;

use crate::{
    KeyedCheck, ReservationEnd, Source, Usage, idempotency,
    lines::Lines,
    reported_totals, reservations,
    totals::{LedgerTotals, UsageFilter},
    transaction::{begin_for_reports, lock_tenants},
    usage_events,
};
pub use crate::{
    reservations::EndOutcome,
    usage_events::{Rejection, UsageEvent},
};

#[derive(Clone, Debug)]
pub enum Report {
    End(ReservationEnd),
    /// All are recorded, or none. The source is `Reported` for events, and `Refunded` for refunds.
    Events(Source, Vec<UsageEvent>),
    /// Refunds the check that was billed for this one, unless that was done before.
    GiveBack(KeyedCheck),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recorded {
    End(EndOutcome),
    /// How many of the events were new.
    Events(usize),
    /// The event at this position was rejected, so none was recorded.
    Rejected(usize, Rejection),
}

/// What shares a transaction. A shared one that fails is tried again in parts, so it fails early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// The batch will not be split, so a line that Postgres rejects is set aside.
    Whole,
    /// Several reports, which can be retried one by one. A rejected line fails the batch.
    OfReports,
    /// Several tenants, which can be retried one by one. A long wait for a lock fails the batch too.
    OfTenants,
}

impl Report {
    pub fn usages(&self) -> impl Iterator<Item = &Usage> {
        let events = self.events().map_or(&[][..], |(_, events)| events);
        let single = self.end().map(|end| &end.billed).or(self.give_back().map(|own| &own.usage));
        single.into_iter().chain(events.iter().map(|event| &event.usage))
    }

    pub fn tenants(&self) -> impl Iterator<Item = TenantId> {
        self.usages().map(|usage| usage.account.tenant)
    }

    /// Such a report is checked against the ledger's sums, so it cannot share a transaction.
    pub fn is_large(&self) -> bool {
        self.end().is_none() && self.usages().any(usage_events::is_large)
    }

    pub fn end(&self) -> Option<&ReservationEnd> {
        if let Self::End(end) = self { Some(end) } else { None }
    }

    fn give_back(&self) -> Option<&KeyedCheck> {
        if let Self::GiveBack(check) = self { Some(check) } else { None }
    }

    fn events(&self) -> Option<(Source, &[UsageEvent])> {
        if let Self::Events(source, events) = self { Some((*source, events)) } else { None }
    }
}

/// Records the reports in order, and reads the ledger totals of `counters`, to which those are then
/// raised. The totals have only their `reported` part.
pub async fn record(
    pool: &PgPool,
    reports: &[&Report],
    counters: &[UsageFilter],
    sharing: Sharing,
) -> sqlx::Result<(Vec<Recorded>, LedgerTotals)> {
    let mut tx = begin_for_reports(pool, sharing == Sharing::OfTenants).await?;
    let tenants: Vec<_> = reports.iter().flat_map(|report| report.tenants()).collect();
    lock_tenants(&mut tx, tenants.into_iter()).await?;
    let mut lines = Lines::default();
    let endings: Vec<_> = reports.iter().filter_map(|report| report.end()).cloned().collect();
    let mut of_ends = reservations::end(&mut tx, &endings, &mut lines).await?.into_iter();
    let checks: Vec<_> = reports.iter().filter_map(|report| report.give_back()).cloned().collect();
    let refunds = idempotency::refunds(&mut tx, checks, &mut lines).await?;
    let mut refunds = refunds.chunks(1);
    let mut events = Vec::new();
    for report in reports {
        events.extend(match report {
            Report::GiveBack(_) => refunds.next().map(|refund| (Source::Refunded, refund)),
            _ => report.events(),
        });
    }
    let mut of_events = usage_events::add(&mut tx, &events, &mut lines).await?.into_iter();
    match sharing {
        Sharing::Whole => lines.write(&mut tx).await?,
        Sharing::OfReports | Sharing::OfTenants => lines.write_all(&mut tx).await?,
    }
    let totals = reported_totals::add_and_read(&mut tx, &lines, counters).await?;
    tx.commit().await?;
    let recorded = reports.iter().filter_map(|report| match report {
        Report::End(_) => of_ends.next().map(Recorded::End),
        Report::Events(..) | Report::GiveBack(_) => of_events.next().map(|added| {
            added.map_or_else(|(index, why)| Recorded::Rejected(index, why), Recorded::Events)
        }),
    });
    Ok((recorded.collect(), totals))
}

/// Until when a reservation that has already ended can be ended again. `None` if the ledger has no
/// end for it.
pub async fn kept_until(pool: &PgPool, reservation: u128) -> sqlx::Result<Option<Time>> {
    sqlx::query_scalar!(
        "select keep_until from reservations where id = $1",
        &reservation.to_be_bytes()
    )
    .fetch_optional(pool)
    .await
}
