//! Usage that is told to the ledger directly: settlements, events and refunds. Each is durable
//! when its function returns, and comes with the figures to raise the counters to.

use std::collections::BTreeMap;

use kontingent_domain::{Text, Time, digest};
use serde_json::{Value, json};
use sqlx::{PgConnection, PgPool};

pub use crate::reservations::Ended;
use crate::{
    Ending, Source, Usage, begin,
    figures::{self, Figure, Figures, Filter},
    lines::Lines,
    lock, reservations,
};

/// An event or a refund.
#[derive(Clone, Debug)]
pub struct Event {
    pub id: Text,
    /// Of what the caller said, to tell a repeat from another use of the id.
    pub content_hash: u128,
    pub usage: Usage,
}

pub enum Recorded {
    /// How many were new. The figures have only their `reported` part.
    Events { new: usize, figures: Figures },
    /// The id of the event at this position is known with other content. Nothing was recorded.
    Conflict(usize),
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
            Some(_) => return Ok(Recorded::Conflict(index)),
            None => {
                lines.add(source, &event.usage);
                new.push(event);
            }
        }
    }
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
    let figures = finish(&mut tx, &lines, counters).await?;
    tx.commit().await?;
    Ok(Recorded::Events { new: new.len(), figures })
}

/// Ends reservations. The figures have only their `reported` part.
pub async fn end(
    pool: &PgPool,
    endings: &[Ending],
    counters: &[Filter],
) -> sqlx::Result<(Vec<Ended>, Figures)> {
    let mut tx = begin(pool).await?;
    lock(&mut tx, endings.iter().map(|ending| ending.billed.account.tenant)).await?;
    let mut lines = Lines::default();
    let outcomes = reservations::end(&mut tx, endings, &mut lines).await?;
    let figures = finish(&mut tx, &lines, counters).await?;
    tx.commit().await?;
    Ok((outcomes, figures))
}

/// Until when a reservation can be settled, if it has expired or ended.
pub async fn kept_until(pool: &PgPool, reservation: u128) -> sqlx::Result<Option<Time>> {
    reservations::kept_until(&mut *pool.acquire().await?, reservation).await
}

async fn finish(
    connection: &mut PgConnection,
    lines: &Lines,
    counters: &[Filter],
) -> sqlx::Result<Figures> {
    lines.write(connection).await?;
    add_to_totals(connection, lines).await?;
    if counters.is_empty() {
        return Ok(Figures::default());
    }
    let figures = totals(connection, counters).await?;
    let tenants: Vec<_> = counters.iter().map(|filter| filter.tenant_id.0).collect();
    Ok(Figures { figures, ended: reservations::unfreed(connection, &tenants).await? })
}

/// Keeps `reported_totals` equal to `usage`. The lines' tenants must be locked.
pub(crate) async fn add_to_totals(
    connection: &mut PgConnection,
    lines: &Lines,
) -> sqlx::Result<()> {
    let reported = lines.0.iter().filter(|(line, _)| line.source == Source::Reported);
    let rows: Vec<_> = reported
        .map(|(line, amount)| {
            json!({
                "tenant_id": line.account.tenant, "key_id": line.account.key.map_or(0, |key| key.0),
                "user_id": line.account.user.as_deref().unwrap_or_default(), "quarter_hour": line.quarter_hour,
                "operation_id": line.operation, "subscription_id": line.account.subscription,
                "requests": amount.requests, "quantity": amount.quantity, "units": amount.units,
            })
        })
        .collect();
    if rows.is_empty() {
        return Ok(());
    }
    sqlx::query!(
        "update reported_totals set total = total + added.n
         from (
             select t.tenant_id, filter_hash,
                    sum(case counts when 'requests' then requests when 'quantity' then quantity else units end) as n
             from jsonb_populate_recordset(null::usage, $1) u
             cross join lateral (
                 select * from reported_totals t where t.tenant_id = u.tenant_id and t.user_id is null
                 union all
                 select * from reported_totals t where t.tenant_id = u.tenant_id and t.user_id = u.user_id
             ) t
             where quarter_hour >= starts_at and quarter_hour < ends_at
                 and (t.key_id is null or t.key_id = u.key_id)
                 and (operation_ids is null or operation_id = any(operation_ids))
                 and abs(subscription_id) <> all(excluded_subscription_ids)
             group by 1, 2
         ) added
         where (reported_totals.tenant_id, reported_totals.filter_hash) = (added.tenant_id, added.filter_hash)",
        Value::from(rows)
    )
    .execute(connection)
    .await
    .map(drop)
}

/// Each counter's `reported` part, from its running total; one that has none gets it now.
async fn totals(connection: &mut PgConnection, counters: &[Filter]) -> sqlx::Result<Vec<Figure>> {
    let hash = |filter: &Filter| {
        digest([crate::json(filter).to_string().as_bytes()]).to_be_bytes().to_vec()
    };
    let hashes: Vec<_> = counters.iter().map(hash).collect();
    let mut totals = sqlx::query_scalar!(
        "select case when total > 4e15 then 4e15 else total end::bigint
         from unnest($1::bigint[], $2::bytea[]) with ordinality as wanted (tenant_id, filter_hash, position)
         left join reported_totals using (tenant_id, filter_hash) order by position",
        &counters.iter().map(|filter| filter.tenant_id.0).collect::<Vec<_>>(),
        &hashes,
    )
    .fetch_all(&mut *connection)
    .await?;

    let missing: Vec<_> = (0..counters.len()).filter(|index| totals[*index].is_none()).collect();
    if !missing.is_empty() {
        let filters: Vec<_> = missing.iter().map(|index| counters[*index].clone()).collect();
        let sums: Vec<_> =
            figures::sum(connection, &filters).await?.iter().map(|sum| sum.reported).collect();
        sqlx::query!(
            "insert into reported_totals
             select tenant_id, ($2::bytea[])[ordinality], starts_at, ends_at, key_id, user_id, operation_ids,
                    excluded_subscription_ids, counts, ($3::bigint[])[ordinality]
             from jsonb_populate_recordset(null::reported_totals, $1) with ordinality
             on conflict do nothing",
            crate::json(&filters),
            &missing.iter().map(|index| hashes[*index].clone()).collect::<Vec<_>>(),
            &sums,
        )
        .execute(connection)
        .await?;
        missing.into_iter().zip(sums).for_each(|(index, sum)| totals[index] = Some(sum));
    }
    Ok(totals
        .into_iter()
        .map(|total| Figure { reported: total.unwrap_or_default(), ..Figure::default() })
        .collect())
}
