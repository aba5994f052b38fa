//! Records events and refunds. Unlike checks, they skip the segments, and are committed before the
//! caller gets its answer.

use std::collections::BTreeMap;

use kontingent_domain::{Amount, Duration, Interval, Text};
use sqlx::{PgConnection, PgPool};

use crate::{
    Source, Usage, begin,
    lines::Lines,
    reported_totals,
    totals::{LedgerTotals, UsageFilter},
    transaction::lock_tenants,
};

/// An event or a refund.
#[derive(Clone, Debug)]
pub struct UsageEvent {
    pub id: Text,
    /// A hash of what the caller sent. It tells a repeat from another event with the same id.
    pub content_hash: u128,
    pub usage: Usage,
    /// The tenant had no plan at the event's time, so no statement would bill it.
    pub is_out_of_service: bool,
}

/// Why a batch was not recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// An event with this id was recorded with other content.
    Conflict,
    /// See [`UsageEvent::is_out_of_service`].
    OutOfService,
    /// The tenant's usage around that time would be more than a statement can hold.
    TooLarge,
}

pub enum Recorded {
    /// `new` does not count repeats. The totals have only their `reported` part.
    Events { new: usize, totals: LedgerTotals },
    /// The event at this position in the batch was rejected, so nothing was recorded.
    Rejected(usize, Rejection),
}

/// Records all of the events or none, and reads the ledger totals of `counters`, to which those are
/// then raised. `source` is `Reported` for events, and `Refunded` for refunds.
pub async fn record(
    pool: &PgPool,
    source: Source,
    events: &[UsageEvent],
    counters: &[UsageFilter],
) -> sqlx::Result<Recorded> {
    let mut tx = begin(pool).await?;
    lock_tenants(&mut tx, events.iter().map(|event| event.usage.account.tenant)).await?;
    let tenant_and_id = |event: &UsageEvent| (event.usage.account.tenant.0, event.id.to_string());
    let (tenants, ids): (Vec<_>, Vec<_>) = events.iter().map(tenant_and_id).unzip();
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
        match known.insert(tenant_and_id(event), event.content_hash) {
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
    let (tenants, ids): (Vec<_>, Vec<_>) = new.iter().copied().map(tenant_and_id).unzip();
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
    let totals = reported_totals::write_lines_and_read(&mut tx, &lines, counters).await?;
    tx.commit().await?;
    Ok(Recorded::Events { new: new.len(), totals })
}

/// The position of an event that would make its tenant's usage too large for a statement. Adding up
/// a tenant's usage is too slow to do for every batch, so only `LARGE` events are checked.
async fn first_too_large(
    connection: &mut PgConnection,
    source: Source,
    events: &[(usize, &UsageEvent)],
) -> sqlx::Result<Option<usize>> {
    const LARGE: i64 = 1_000_000_000_000;
    /// Leaves 10¹⁸ for all other usage, before a statement refuses it.
    const MAX_SUM: i64 = 8_000_000_000_000_000_000;
    const MONTH: Duration = Duration::days(32);
    let mut large = BTreeMap::<_, (usize, Interval, i64)>::new();
    for (index, UsageEvent { usage, .. }) in events {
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
            MAX_SUM - sum,
        );
        if !fits.fetch_one(&mut *connection).await? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}
