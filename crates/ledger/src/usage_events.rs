//! Bills each event and each refund once.

use std::collections::BTreeMap;

use foldhash::HashMap;
use kontingent_domain::{Amount, Duration, Interval, Text};
use sqlx::PgConnection;

use crate::{Source, Usage, lines::Lines};

/// Adding up a tenant's usage is too slow to do for every event, so only those of this size are checked.
const LARGE: i64 = 1_000_000_000_000;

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

impl UsageEvent {
    /// The refund of a check whose outcome is not billed. The id makes a repeat harmless.
    pub fn giving_back(id: u128, usage: Usage) -> Self {
        let name = format!("rcp1_{id:032x}").parse().expect("it is a valid id");
        Self { id: name, content_hash: id, usage, is_out_of_service: false }
    }

    fn key(&self, source: Source) -> Key {
        (self.usage.account.tenant.0, source, self.id.to_string())
    }
}

fn size(usage: &Usage) -> i64 {
    let amount: Amount = usage.items.iter().map(|item| item.amount).sum();
    amount.quantity.max(amount.units)
}

pub(crate) fn is_large(usage: &Usage) -> bool {
    size(usage) >= LARGE
}

/// The tenant, the source and the id.
type Key = (i64, Source, String);

/// Of one list of events: how many are new, or else the position of one that is rejected.
type Added = Result<usize, (usize, Rejection)>;

/// Records each list whole or not at all, and adds its new events to `lines`. Their tenants must be locked.
pub(crate) async fn add(
    connection: &mut PgConnection,
    lists: &[(Source, &[UsageEvent])],
    lines: &mut Lines,
) -> sqlx::Result<Vec<Added>> {
    if lists.is_empty() {
        return Ok(Vec::new());
    }
    let keys =
        lists.iter().flat_map(|(source, events)| events.iter().map(|event| event.key(*source)));
    let keys = Vec::from_iter(keys);
    let mut known = load(connection, keys).await?;
    let (mut results, mut all_new) = (Vec::new(), Vec::new());
    for &(source, events) in lists {
        let mut found = new_among(events, source, &known);
        if let Ok(new) = &found
            && let Some(index) = first_too_large(connection, source, new).await?
        {
            found = Err((index, Rejection::TooLarge));
        }
        for (_, event) in found.iter().flatten() {
            lines.add(source, &event.usage);
            known.insert(event.key(source), event.content_hash);
            all_new.push((event.key(source), event.content_hash.to_be_bytes().to_vec()));
        }
        results.push(found.map(|new| new.len()));
    }
    let ((tenants, sources, ids), hashes): ((Vec<_>, Vec<_>, Vec<_>), Vec<_>) =
        all_new.into_iter().collect();
    sqlx::query!(
        "insert into events (tenant_id, source, id, content_hash)
         select * from unnest($1::bigint[], $2::usage_source[], $3::text[], $4::bytea[])",
        &tenants,
        sources as _,
        &ids,
        &hashes,
    )
    .execute(connection)
    .await?;
    Ok(results)
}

/// The content hashes of those that are recorded.
async fn load(connection: &mut PgConnection, keys: Vec<Key>) -> sqlx::Result<HashMap<Key, u128>> {
    let (tenants, sources, ids): (Vec<_>, Vec<_>, Vec<_>) = keys.into_iter().collect();
    let rows = sqlx::query!(
        r#"select e.tenant_id, e.source as "source: Source", e.id, content_hash as "content_hash: [u8; 16]"
           from unnest($1::bigint[], $2::usage_source[], $3::text[]) as wanted (tenant_id, source, id)
           cross join lateral (
               select * from events e where (e.tenant_id, e.source, e.id) = (wanted.tenant_id, wanted.source, wanted.id) limit 1
           ) e"#,
        &tenants,
        sources as _,
        &ids,
    );
    let rows = rows.fetch_all(connection).await?.into_iter();
    Ok(rows
        .map(|row| ((row.tenant_id, row.source, row.id), u128::from_be_bytes(row.content_hash)))
        .collect())
}

fn new_among<'a>(
    events: &'a [UsageEvent],
    source: Source,
    known: &HashMap<Key, u128>,
) -> Result<Vec<(usize, &'a UsageEvent)>, (usize, Rejection)> {
    let (mut new, mut own) = (Vec::new(), HashMap::default());
    for (index, event) in events.iter().enumerate() {
        let key = event.key(source);
        match known.get(&key).copied().or(own.insert(key, event.content_hash)) {
            Some(hash) if hash == event.content_hash => {}
            Some(_) => return Err((index, Rejection::Conflict)),
            None if event.is_out_of_service => return Err((index, Rejection::OutOfService)),
            None => new.push((index, event)),
        }
    }
    Ok(new)
}

/// The position of an event that would make its tenant's usage too large for a statement.
async fn first_too_large(
    connection: &mut PgConnection,
    source: Source,
    events: &[(usize, &UsageEvent)],
) -> sqlx::Result<Option<usize>> {
    /// Leaves 10¹⁸ for all other usage, before a statement refuses it.
    const MAX_SUM: i64 = 8_000_000_000_000_000_000;
    const MONTH: Duration = Duration::days(32);
    let mut large = BTreeMap::<_, (usize, Interval, i64)>::new();
    for (index, UsageEvent { usage, .. }) in events {
        if is_large(usage) {
            let near = Interval { start: usage.at - MONTH, end: usage.at + MONTH };
            let (_, around, sum) = large.entry(usage.account.tenant).or_insert((*index, near, 0));
            *around =
                Interval { start: around.start.min(near.start), end: around.end.max(near.end) };
            *sum += size(usage);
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
