//! Usage that is told to the ledger directly: settlements, events and refunds. Each is durable
//! when its function returns, and comes with the figures to raise the counters to.

use std::collections::BTreeMap;

use kontingent_domain::{Amount, Duration, Interval, Text, Time};
use sqlx::{PgConnection, PgPool};

pub use crate::reservations::Ended;
use crate::{
    ReservationEnd, Source, Usage, begin,
    lines::Lines,
    reported_totals, reservations,
    totals::{Filter, LedgerTotals},
    transaction::lock,
};

/// An event or a refund.
#[derive(Clone, Debug)]
pub struct Event {
    pub id: Text,
    /// Of what the caller said, to tell a repeat from another use of the id.
    pub content_hash: u128,
    pub usage: Usage,
    /// The tenant had no plan at its time, so no statement would bill it.
    pub is_out_of_service: bool,
}

/// Why a batch was not recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// The id is known with other content.
    Conflict,
    OutOfService,
    /// The tenant's usage around that time would be more than a statement can hold.
    TooLarge,
}

pub enum Recorded {
    /// How many were new. The figures have only their `reported` part.
    Events { new: usize, totals: LedgerTotals },
    /// For the event at this position. Nothing was recorded.
    Rejected(usize, Rejection),
}

/// `source` is `Reported` for events, and `Refunded` for refunds.
pub async fn record(
    pool: &PgPool,
    source: Source,
    events: &[Event],
    counters: &[Filter],
) -> sqlx::Result<Recorded> {
    let mut tx = begin(pool).await?;
    lock(&mut tx, events.iter().map(|event| event.usage.account.tenant)).await?;
    let name = |event: &Event| (event.usage.account.tenant.0, event.id.to_string());
    let (tenants, ids): (Vec<_>, Vec<_>) = events.iter().map(name).unzip();
    let rows = sqlx::query!(
        r#"select tenant_id, id, content_hash as "content_hash: [u8; 16]" from events
           where source = $1 and (tenant_id, id) in (select * from unnest($2::bigint[], $3::text[]))"#,
        source,
        &tenants,
        &ids,
    );
    let rows = rows.fetch_all(&mut *tx).await?.into_iter();
    let mut known: BTreeMap<_, _> =
        rows.map(|row| ((row.tenant_id, row.id), u128::from_be_bytes(row.content_hash))).collect();

    let (mut lines, mut new) = (Lines::default(), Vec::new());
    for (index, event) in events.iter().enumerate() {
        match known.insert(name(event), event.content_hash) {
            Some(hash) if hash == event.content_hash => {}
            Some(_) => return Ok(Recorded::Rejected(index, Rejection::Conflict)),
            None if event.is_out_of_service => {
                return Ok(Recorded::Rejected(index, Rejection::OutOfService));
            }
            None => {
                lines.add(source, &event.usage);
                new.push((index, event));
            }
        }
    }
    if let Some(index) = first_too_large(&mut tx, source, &new).await? {
        return Ok(Recorded::Rejected(index, Rejection::TooLarge));
    }
    let new: Vec<_> = new.into_iter().map(|(_, event)| event).collect();
    let (tenants, ids): (Vec<_>, Vec<_>) = new.iter().copied().map(name).unzip();
    sqlx::query!(
        "insert into events (source, tenant_id, id, content_hash)
         select $1, * from unnest($2::bigint[], $3::text[], $4::bytea[])",
        source,
        &tenants,
        &ids,
        &new.iter().map(|event| event.content_hash.to_be_bytes().to_vec()).collect::<Vec<_>>(),
    )
    .execute(&mut *tx)
    .await?;
    let totals = finish(&mut tx, &lines, counters).await?;
    tx.commit().await?;
    Ok(Recorded::Events { new: new.len(), totals })
}

/// Adding up a tenant's usage is too dear for every batch, and only large events can matter.
async fn first_too_large(
    connection: &mut PgConnection,
    source: Source,
    events: &[(usize, &Event)],
) -> sqlx::Result<Option<usize>> {
    const LARGE: i64 = 1_000_000_000_000;
    /// Leaves 10¹⁸ for all other usage, before a statement refuses it.
    const MOST: i64 = 8_000_000_000_000_000_000;
    const MONTH: Duration = Duration::days(32);
    let mut large = BTreeMap::<_, (usize, Interval, i64)>::new();
    for (index, Event { usage, .. }) in events {
        let amount: Amount = usage.items.iter().map(|item| item.amount).sum();
        let size = amount.quantity.max(amount.units);
        if size >= LARGE {
            let near = Interval { start: usage.at - MONTH, end: usage.at + MONTH };
            let (_, around, sum) = large.entry(usage.account.tenant).or_insert((*index, near, 0));
            *around =
                Interval { start: around.start.min(near.start), end: around.end.max(near.end) };
            *sum += size;
        }
    }
    for (tenant, (index, around, sum)) in large {
        let fits = sqlx::query_scalar!(
            r#"select coalesce(sum(greatest(quantity, units)), 0) < $5::bigint as "fits!" from usage
               where tenant_id = $1 and quarter_hour >= $2 and quarter_hour < $3 and (source = 'refunded') = $4"#,
            tenant.0,
            around.start,
            around.end,
            source == Source::Refunded,
            MOST - sum,
        );
        if !fits.fetch_one(&mut *connection).await? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// Ends reservations. The figures have only their `reported` part.
pub async fn end(
    pool: &PgPool,
    endings: &[ReservationEnd],
    counters: &[Filter],
) -> sqlx::Result<(Vec<Ended>, LedgerTotals)> {
    let mut tx = begin(pool).await?;
    lock(&mut tx, endings.iter().map(|ending| ending.billed.account.tenant)).await?;
    let mut lines = Lines::default();
    let outcomes = reservations::end(&mut tx, endings, &mut lines).await?;
    let totals = finish(&mut tx, &lines, counters).await?;
    tx.commit().await?;
    Ok((outcomes, totals))
}

/// Until when a reservation can be settled, if it has expired or ended.
pub async fn kept_until(pool: &PgPool, reservation: u128) -> sqlx::Result<Option<Time>> {
    reservations::kept_until(&mut *pool.acquire().await?, reservation).await
}

async fn finish(
    connection: &mut PgConnection,
    lines: &Lines,
    counters: &[Filter],
) -> sqlx::Result<LedgerTotals> {
    lines.write(connection).await?;
    reported_totals::add(connection, lines).await?;
    if counters.is_empty() {
        return Ok(LedgerTotals::default());
    }
    let totals = reported_totals::read(connection, counters).await?;
    let tenants: Vec<_> = counters.iter().map(|filter| filter.tenant_id.0).collect();
    Ok(LedgerTotals { totals, ended: reservations::unfreed(connection, &tenants).await? })
}
