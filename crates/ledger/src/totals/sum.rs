//! Adds up the lines of the ledger that each quota counter counts.

use std::collections::BTreeMap;

use foldhash::HashMap;
use kontingent_domain::{Amount, Counts, Covered, OperationId, SubscriptionId};
use serde::Serialize;
use serde_json::{Value, json};
use sqlx::PgConnection;

use super::{LedgerTotal, UsageFilter, filter::covers, total::MAX_SUM};
use crate::Source;

/// The sums of a counter's lines that have the same subscription, operation and source.
pub(super) struct LineGroup {
    /// The position of the counter's filter in the list.
    pub position: i32,
    pub subscription: SubscriptionId,
    pub operation: OperationId,
    pub source: Source,
    pub lines: i64,
    pub requests: i64,
    pub quantity: i64,
    pub units: i64,
}

/// The total of each filter. It is `None` if that would take reading more than `max_lines`.
pub(crate) async fn sum_lines(
    connection: &mut PgConnection,
    filters: &[UsageFilter],
    max_lines: Option<i64>,
) -> sqlx::Result<Vec<Option<LedgerTotal>>> {
    let mut groups = read_groups(connection, filters, max_lines.map(|max| max + 1)).await?;
    groups.sort_by_key(|group| group.position);
    let mut rest = &groups[..];
    let total = |(position, filter)| {
        let own;
        (own, rest) = rest.split_at(rest.partition_point(|group| group.position == position));
        let lines: i64 = own.iter().map(|group| group.lines).sum();
        max_lines.is_none_or(|max| lines <= max).then(|| total(filter, own))
    };
    Ok((0..).zip(filters).map(total).collect())
}

pub(super) fn total(filter: &UsageFilter, groups: &[LineGroup]) -> LedgerTotal {
    let current =
        groups.iter().filter(|group| filter.includes(group.subscription, group.operation));
    let current = current.map(|group| (group, filter.counts));
    let Some(restart) = &filter.restart else { return add_up(current) };

    let mut by_subscription = HashMap::<_, Vec<_>>::default();
    for group in groups {
        if !filter.is_per_operation || covers(&filter.operation_ids, group.operation) {
            by_subscription.entry(group.subscription).or_default().push(group);
        }
    }
    let groups_of = |covered: &Covered| -> Vec<_> {
        let own = covered.subscriptions.iter().filter_map(|id| by_subscription.get(id)).flatten();
        let own = own.filter(|group| covers(&covered.operations, group.operation));
        own.map(|group| (*group, covered.counts)).collect()
    };
    let mut total = add_up(current.chain(restart.continued.iter().flat_map(groups_of)));
    let ended: Vec<_> =
        restart.ended.iter().map(|ended| add_up(groups_of(&ended.covered))).collect();
    // Refunds go into their own part, since a counter's parts are only ever raised.
    let gross = restart.still_used(ended.iter().map(|sums| sums.checked + sums.reported));
    let net = restart.still_used(ended.iter().map(|sums| sums.used()));
    total.add_checked(gross);
    total.refunded = total.refunded.saturating_add(gross - net).min(MAX_SUM);
    total
}

fn add_up<'a>(groups: impl IntoIterator<Item = (&'a LineGroup, Counts)>) -> LedgerTotal {
    let add = |sum: &mut i64, n: i64| *sum = (*sum + n).min(MAX_SUM);
    let mut by_operation = BTreeMap::<_, LedgerTotal>::new();
    for (&LineGroup { operation, source, requests, quantity, units, .. }, counts) in groups {
        let sums = by_operation.entry(operation).or_default();
        let part = match source {
            Source::Checked => &mut sums.checked,
            Source::Reported => &mut sums.reported,
            Source::Refunded => &mut sums.refunded,
        };
        add(part, Amount { requests, quantity, units }.get(counts));
    }
    let mut all = LedgerTotal::default();
    for sums in by_operation.into_values() {
        add(&mut all.checked, sums.checked);
        add(&mut all.reported, sums.reported);
        add(&mut all.refunded, sums.refunded.min(sums.checked + sums.reported));
    }
    all
}

/// An index of the table `usage`. The query in `read_groups` has a branch for each.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Index {
    User,
    Key,
    Operation,
    Tenant,
}

/// Which index finds the fewest lines that are not the counter's.
fn index_for(filter: &UsageFilter, operations: Option<&[OperationId]>) -> Index {
    /// Each operation takes a separate search of the index.
    const FEW_OPERATIONS: usize = 32;
    match (&filter.user_id, filter.key_id, operations) {
        (Some(Some(_)), ..) => Index::User,
        (_, Some(1..), _) => Index::Key,
        (.., Some(operations)) if operations.len() <= FEW_OPERATIONS => Index::Operation,
        _ => Index::Tenant,
    }
}

/// An index may also find lines of other keys or users. They count toward `LineGroup::lines`, since
/// they were read, but not toward the sums.
async fn read_groups(
    connection: &mut PgConnection,
    filters: &[UsageFilter],
    max_lines: Option<i64>,
) -> sqlx::Result<Vec<LineGroup>> {
    let row = |(position, filter): (i32, &UsageFilter)| {
        let operations = filter.operations_to_read();
        json!({
            "position": position, "index": index_for(filter, operations.as_deref()), "tenant_id": filter.tenant_id,
            "starts_at": filter.starts_at, "ends_at": filter.ends_at, "key_id": filter.key_id, "operation_ids": operations,
            "user_id": filter.user(),
        })
    };
    // Each branch starts with a condition on `f` alone, so Postgres runs only one for each counter.
    sqlx::query_as!(
        LineGroup,
        r#"select f.position as "position!", subscription_id as "subscription!: _", operation_id as "operation!: _", source as "source!",
               lines as "lines!", least(coalesce(requests, 0), $3::bigint)::bigint as "requests!",
               least(coalesce(quantity, 0), $3::bigint)::bigint as "quantity!", least(coalesce(units, 0), $3::bigint)::bigint as "units!"
           from jsonb_to_recordset($1) as f (position int, index text, tenant_id bigint, starts_at timestamptz, ends_at timestamptz,
                                             key_id bigint, user_id text collate "C", operation_ids int[])
           cross join lateral (
               select abs(subscription_id) as subscription_id, operation_id, source, count(*) as lines,
                   sum(requests) filter (where is_own) as requests, sum(quantity) filter (where is_own) as quantity,
                   sum(units) filter (where is_own) as units
               from (
                   select *, (f.key_id is null or u.key_id = f.key_id) and (f.user_id is null or u.user_id = f.user_id) as is_own
                   from (
                       select * from usage where f.index = 'user' and tenant_id = f.tenant_id and user_id <> '' and user_id = f.user_id
                       union all
                       select * from usage where f.index = 'key' and key_id <> 0 and key_id = f.key_id
                       union all
                       select lines.* from unnest(f.operation_ids) as id cross join lateral (
                           select * from usage where tenant_id = f.tenant_id and operation_id > 0 and operation_id = id
                               and quarter_hour >= f.starts_at and quarter_hour < f.ends_at offset 0
                       ) lines where f.index = 'operation'
                       union all
                       select * from usage where f.index = 'tenant' and tenant_id = f.tenant_id
                   ) u
                   where quarter_hour >= f.starts_at and quarter_hour < f.ends_at
                   limit $2
               ) found
               group by 1, 2, 3
           ) sums"#,
        (0..).zip(filters).map(row).collect::<Value>(),
        max_lines,
        MAX_SUM,
    )
    .fetch_all(connection)
    .await
}
