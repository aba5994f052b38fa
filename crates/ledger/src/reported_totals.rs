//! A running total of each counter's reported usage, so that a settlement or an event does not have
//! to add up the counter's whole period again.

use serde_json::Value;
use sqlx::PgConnection;

use crate::{
    Item, Source,
    lines::{Line, Lines, column},
    reservations,
    totals::{self, FilterIndex, LedgerTotal, LedgerTotals, Measure, UsageFilter},
};

/// Adds the reported lines to the running totals. Call it whenever lines are added to `usage`, so
/// that the two agree. The lines' tenants must be locked.
///
/// Only an enforcer knows a meter's weights. So a meter's total is deleted, unless it is among `known`.
pub(crate) async fn add(
    connection: &mut PgConnection,
    lines: &Lines,
    known: &[UsageFilter],
) -> sqlx::Result<()> {
    let reported: Vec<_> =
        lines.0.iter().filter(|(line, _)| line.source == Source::Reported).collect();
    if reported.is_empty() {
        return Ok(());
    }
    let meters: Vec<_> = known.iter().filter(|filter| is_meter(filter)).cloned().collect();
    let (index, mut weighed) = (FilterIndex::new(&meters), vec![0_i64; meters.len()]);
    for (Line { account, quarter_hour, operation, .. }, &amount) in reported.iter().copied() {
        for (position, filter) in index.matching(account) {
            let count =
                filter.count(account, *quarter_hour, Item { operation: *operation, amount });
            weighed[position] = weighed[position].saturating_add(count);
        }
    }
    // Usage from before a counter's restart may or may not count. So a total that gains such usage
    // is deleted, and the next read adds it up again. Joined by its key instead of `ctid`, the table
    // is read whole for as long as its statistics say that it is small.
    sqlx::query!(
        "with added as (
             select t.row, sum(case counts when 'requests' then requests when 'quantity' then quantity else units end)
                        filter (where operation_ids is null or operation_id = any(operation_ids)) as n,
                    bool_or(abs(subscription_id) = any(excluded_subscription_ids)) as predates_restart,
                    bool_or(counts = 'weights') as is_meter,
                    max(($2::bigint[])[array_position($1::bytea[], filter_hash)]) as weighed
             from unnest($3::bigint[], $4::bigint[], $5::bigint[], $6::text[], $7::timestamptz[], $8::int[],
                         $9::int[], $10::bigint[], $11::bigint[], $12::bigint[])
                 as u (tenant_id, subscription_id, key_id, user_id, quarter_hour, operation_id,
                       project_id, requests, quantity, units)
             cross join lateral (
                 select ctid as row, * from reported_totals t where t.tenant_id = u.tenant_id and t.user_id is null
                 union all
                 select ctid, * from reported_totals t where t.tenant_id = u.tenant_id and t.user_id = u.user_id
                 offset 0
             ) t
             where quarter_hour >= starts_at and quarter_hour < ends_at
               and (t.key_id is null or t.key_id = u.key_id) and (t.project_id is null or t.project_id = u.project_id)
             group by 1
         )
         merge into reported_totals t using added on t.ctid = added.row
         when matched and (predates_restart or is_meter and n is not null and weighed is null) then delete
         when matched and n is not null then update set total = total + coalesce(weighed, n)",
        &meters.iter().map(hash).collect::<Vec<_>>(),
        &weighed,
        &column(&reported, |line, _| line.account.tenant.0),
        &column(&reported, |line, _| line.account.subscription.0),
        &column(&reported, |line, _| line.account.key.map_or(0, |key| key.0)),
        column(&reported, |line, _| line.account.user.as_deref().unwrap_or_default()) as _,
        column(&reported, |line, _| line.quarter_hour) as _,
        &column(&reported, |line, _| line.operation.0),
        &column(&reported, |line, _| line.account.project_id()),
        &column(&reported, |_, amount| amount.requests),
        &column(&reported, |_, amount| amount.quantity),
        &column(&reported, |_, amount| amount.units),
    )
    .execute(connection)
    .await
    .map(drop)
}

fn is_meter(filter: &UsageFilter) -> bool {
    matches!(filter.measure, Measure::Meter(_))
}

fn hash(filter: &UsageFilter) -> Vec<u8> {
    filter.stored_hash().to_be_bytes().to_vec()
}

fn to_row(filter: &UsageFilter) -> Value {
    let mut row = kontingent_store::json(filter);
    if is_meter(filter) {
        row["counts"] = "weights".into();
    }
    row
}

/// Each counter's `reported` part. A counter without a running total gets one now, unless it is an
/// allowance. A partial total is not kept, so that the next read finds it partial too.
async fn read(
    connection: &mut PgConnection,
    counters: &[UsageFilter],
) -> sqlx::Result<Vec<LedgerTotal>> {
    let hashes: Vec<_> = counters.iter().map(hash).collect();
    let stored = sqlx::query_scalar!(
        "select (select least(total, 4e15)::bigint from reported_totals t
                 where (t.tenant_id, t.filter_hash) = (wanted.tenant_id, wanted.filter_hash))
         from unnest($1::bigint[], $2::bytea[]) with ordinality as wanted (tenant_id, filter_hash, position)
         order by position",
        &counters.iter().map(|filter| filter.tenant_id.0).collect::<Vec<_>>(),
        &hashes,
    )
    .fetch_all(&mut *connection)
    .await?;
    let mut totals: Vec<_> = (stored.iter())
        .map(|total| LedgerTotal { reported: total.unwrap_or_default(), ..LedgerTotal::default() })
        .collect();

    let mut missing: Vec<_> = (0..counters.len())
        .filter(|index| stored[*index].is_none() && counters[*index].measure.allowance().is_none())
        .collect();
    if !missing.is_empty() {
        let filters: Vec<_> = missing.iter().map(|index| counters[*index].clone()).collect();
        let sums = totals::sum_lines(connection, &filters, None).await?;
        for (index, sum) in missing.iter().zip(sums.iter().flatten()) {
            (totals[*index].reported, totals[*index].is_partial) = (sum.reported, sum.is_partial);
        }
        missing.retain(|index| !totals[*index].is_partial);
    }
    if !missing.is_empty() {
        sqlx::query!(
            "insert into reported_totals (tenant_id, filter_hash, starts_at, ends_at, project_id, key_id, user_id, operation_ids,
                 excluded_subscription_ids, counts, total)
             select tenant_id, ($2::bytea[])[ordinality], starts_at, ends_at, project_id, key_id, user_id, operation_ids,
                    excluded_subscription_ids, counts, ($3::bigint[])[ordinality]
             from jsonb_populate_recordset(null::reported_totals, $1) with ordinality
             on conflict do nothing",
            missing.iter().map(|index| to_row(&counters[*index])).collect::<Value>(),
            &missing.iter().map(|index| hashes[*index].clone()).collect::<Vec<_>>(),
            &missing.iter().map(|index| totals[*index].reported).collect::<Vec<_>>(),
        )
        .execute(connection)
        .await?;
    }
    Ok(totals)
}

/// Does as `add`, and then reads the `reported` part of each counter's total.
pub(crate) async fn add_and_read(
    connection: &mut PgConnection,
    lines: &Lines,
    counters: &[UsageFilter],
) -> sqlx::Result<LedgerTotals> {
    add(connection, lines, counters).await?;
    if counters.is_empty() {
        return Ok(LedgerTotals::default());
    }
    let totals = read(connection, counters).await?;
    let tenants: Vec<_> = counters.iter().map(|filter| filter.tenant_id.0).collect();
    Ok(LedgerTotals {
        totals,
        ended_reservations: reservations::unfreed(connection, &tenants).await?,
    })
}
