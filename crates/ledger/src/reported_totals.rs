//! A running total of each counter's reported usage, so that a settlement or an event does not have
//! to add up the counter's whole period again.

use serde_json::{Value, json};
use sqlx::PgConnection;

use crate::{
    Item, Source,
    lines::Line,
    lines::Lines,
    reservations,
    totals::{self, LedgerTotal, LedgerTotals, UsageFilter},
    totals::{FilterIndex, Measure},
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
    let reported = lines.0.iter().filter(|(line, _)| line.source == Source::Reported);
    let rows: Vec<_> = reported.clone().map(|(line, amount)| {
            json!({
                "tenant_id": line.account.tenant, "key_id": line.account.key.map_or(0, |key| key.0),
                "user_id": line.account.user.as_deref().unwrap_or_default(), "quarter_hour": line.quarter_hour, "project_id": line.account.project_id(),
                "operation_id": line.operation, "subscription_id": line.account.subscription,
                "requests": amount.requests, "quantity": amount.quantity, "units": amount.units,
            })
        })
        .collect();
    if rows.is_empty() {
        return Ok(());
    }
    let meters: Vec<_> = known.iter().filter(|filter| is_meter(filter)).cloned().collect();
    let (index, mut weighed) = (FilterIndex::new(&meters), vec![0_i64; meters.len()]);
    for (Line { account, quarter_hour, operation, .. }, &amount) in reported {
        for (position, filter) in index.matching(account) {
            let count =
                filter.count(account, *quarter_hour, Item { operation: *operation, amount });
            weighed[position] = weighed[position].saturating_add(count);
        }
    }
    // Usage from before a counter's restart may or may not count. So a total that gains such usage
    // is deleted, and the next read adds it up again.
    sqlx::query!(
        "with added as (
             select t.tenant_id, filter_hash, bool_or(abs(subscription_id) = any(excluded_subscription_ids)) as is_stale,
                    sum(case counts when 'requests' then requests when 'quantity' then quantity else units end)
                        filter (where operation_ids is null or operation_id = any(operation_ids)) as n,
                    ($3::bigint[])[array_position($2::bytea[], filter_hash)] as weighed
             from jsonb_populate_recordset(null::usage, $1) u cross join lateral (
                 select * from reported_totals t where t.tenant_id = u.tenant_id and t.user_id is null
                 union all
                 select * from reported_totals t where t.tenant_id = u.tenant_id and t.user_id = u.user_id
             ) t
             where quarter_hour >= starts_at and quarter_hour < ends_at and (t.key_id is null or t.key_id = u.key_id)
               and (t.project_id is null or t.project_id = u.project_id)
             group by 1, 2
         )
         merge into reported_totals t using added on (t.tenant_id, t.filter_hash) = (added.tenant_id, added.filter_hash)
         when matched and (is_stale or counts = 'weights' and n is not null and weighed is null) then delete
         when matched and n is not null then update set total = total + coalesce(weighed, n)",
        Value::from(rows),
        &meters.iter().map(hash).collect::<Vec<_>>(),
        &weighed,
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
/// allowance.
async fn read(
    connection: &mut PgConnection,
    counters: &[UsageFilter],
) -> sqlx::Result<Vec<LedgerTotal>> {
    let hashes: Vec<_> = counters.iter().map(hash).collect();
    let mut totals = sqlx::query_scalar!(
        "select (select least(total, 4e15)::bigint from reported_totals t
                 where (t.tenant_id, t.filter_hash) = (wanted.tenant_id, wanted.filter_hash))
         from unnest($1::bigint[], $2::bytea[]) with ordinality as wanted (tenant_id, filter_hash, position)
         order by position",
        &counters.iter().map(|filter| filter.tenant_id.0).collect::<Vec<_>>(),
        &hashes,
    )
    .fetch_all(&mut *connection)
    .await?;

    let missing: Vec<_> = (0..counters.len())
        .filter(|index| totals[*index].is_none() && counters[*index].measure.allowance().is_none())
        .collect();
    if !missing.is_empty() {
        let filters: Vec<_> = missing.iter().map(|index| counters[*index].clone()).collect();
        let sums = totals::sum_lines(connection, &filters, None).await?;
        let sums: Vec<_> = sums.iter().flatten().map(|sum| sum.reported).collect();
        sqlx::query!(
            "insert into reported_totals (tenant_id, filter_hash, starts_at, ends_at, project_id, key_id, user_id, operation_ids,
                 excluded_subscription_ids, counts, total)
             select tenant_id, ($2::bytea[])[ordinality], starts_at, ends_at, project_id, key_id, user_id, operation_ids,
                    excluded_subscription_ids, counts, ($3::bigint[])[ordinality]
             from jsonb_populate_recordset(null::reported_totals, $1) with ordinality
             on conflict do nothing",
            filters.iter().map(to_row).collect::<Value>(),
            &missing.iter().map(|index| hashes[*index].clone()).collect::<Vec<_>>(),
            &sums,
        )
        .execute(connection)
        .await?;
        missing.into_iter().zip(sums).for_each(|(index, sum)| totals[index] = Some(sum));
    }
    Ok(totals
        .into_iter()
        .map(|total| LedgerTotal { reported: total.unwrap_or_default(), ..LedgerTotal::default() })
        .collect())
}

/// Adds `lines` to the ledger, and then reads the `reported` part of each counter's total. The
/// tenants must be locked.
pub(crate) async fn write_lines_and_read(
    connection: &mut PgConnection,
    lines: &Lines,
    counters: &[UsageFilter],
) -> sqlx::Result<LedgerTotals> {
    lines.write(connection).await?;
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
