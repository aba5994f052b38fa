//! Posts each segment to the ledger exactly once.
//!
//! A segment has two copies. Its writer, the process that admitted the checks, normally posts the
//! copy in its memory. If that does not happen in time, a worker recovers the copy in Redis.

use kontingent_domain::Time;
use kontingent_store::json;
use serde_json::{Value, json};
use sqlx::{PgConnection, PgPool, types::Json};

use crate::{
    DEDUPLICATION_WINDOW, Entry, Item, SegmentContents, Usage, begin, idempotency,
    lines::set_aside, refusals, reported_totals, reservations, transaction::lock_tenants,
};

/// Identifies a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentName {
    pub writer: i64,
    /// A writer never uses a serial twice.
    pub serial: i64,
    /// Redis accepts no more entries for the segment after this.
    pub end: Time,
}

/// Posts a writer's own segments from its memory. If a worker has recovered one of them, this
/// replaces the recovered usage, since only the writer knows which checks it answered.
pub async fn post(
    pool: &PgPool,
    writer: i64,
    segments: &[(SegmentName, &[SegmentContents])],
) -> sqlx::Result<()> {
    let mut tx = begin(pool).await?;
    let unposted = sqlx::query_scalar!(
        "insert into segments (writer, serial, ends_at, posted_by_writer)
         select $1, *, true from unnest($2::bigint[], $3::timestamptz[])
         on conflict (writer, serial) do update set posted_by_writer = true where not segments.posted_by_writer
         returning serial",
        writer,
        &segments.iter().map(|(name, _)| name.serial).collect::<Vec<_>>(),
        segments.iter().map(|(name, _)| name.end).collect::<Vec<_>>() as _,
    )
    .fetch_all(&mut *tx)
    .await?;
    let recovered = sqlx::query_scalar!(
        r#"delete from recovered_segments where writer = $1 and serial = any($2)
           returning lines as "lines: Json<Vec<Usage>>""#,
        writer,
        &unposted,
    )
    .fetch_all(&mut *tx)
    .await?;

    let mut all = SegmentContents::default();
    for (_, contents) in segments.iter().filter(|(name, _)| unposted.contains(&name.serial)) {
        contents.iter().for_each(|contents| all.merge(contents));
    }
    // Take back what the recovered copies billed.
    for mut usage in recovered.into_iter().flat_map(|lines| lines.0) {
        usage.items.iter_mut().for_each(|Item { amount, .. }| *amount = amount.negated());
        all.add_checked(&usage);
    }
    write(&mut tx, all).await?;
    tx.commit().await
}

/// Posts one partition of a segment from its copy in Redis. Returns false, and does nothing, if the
/// partition was recovered before or the writer has posted the segment.
pub async fn recover(
    pool: &PgPool,
    name: SegmentName,
    partition: i16,
    contents: SegmentContents,
    now: Time,
) -> sqlx::Result<bool> {
    let mut tx = begin(pool).await?;
    let lines = json(&contents.checked.usages().collect::<Vec<_>>());
    // The update changes nothing, but locks the segment's row against a posting by its writer.
    let is_new = sqlx::query_scalar!(
        "with segment as (
             insert into segments (writer, serial, ends_at, posted_by_writer) values ($1, $2, $3, false)
             on conflict (writer, serial) do update set ends_at = segments.ends_at
             returning posted_by_writer
         )
         insert into recovered_segments (writer, serial, partition, lines)
         select $1, $2, $4, $5 from segment where not posted_by_writer
         on conflict do nothing returning true",
        name.writer,
        name.serial,
        name.end,
        partition,
        lines,
    )
    .fetch_optional(&mut *tx)
    .await?
    .is_some();
    if is_new && name.end + DEDUPLICATION_WINDOW < now {
        let rows: Vec<_> = contents.entries().map(|entry| set_aside_row(&entry)).collect();
        set_aside(&mut tx, "the segment is too old to tell whether it was posted", &rows).await?;
        sqlx::query!(
            "update recovered_segments set lines = '[]' where writer = $1 and serial = $2",
            name.writer,
            name.serial
        )
        .execute(&mut *tx)
        .await?;
    } else if is_new {
        write(&mut tx, contents).await?;
    }
    tx.commit().await?;
    Ok(is_new)
}

/// An entry as a row of `set_aside`, with the id by which a person can recognise a repeat.
fn set_aside_row(entry: &Entry) -> Value {
    let id = match entry {
        Entry::Checked(_) => json!({}),
        Entry::Keyed(check) => json!({"key_hash": format!("{:032x}", check.key_hash)}),
        Entry::Ended(ending) => json!({"reservation": format!("{:032x}", ending.reservation)}),
    };
    json!([entry.usage(), id])
}

async fn write(connection: &mut PgConnection, contents: SegmentContents) -> sqlx::Result<()> {
    let SegmentContents { checked: mut lines, keyed, ended, refusals } = contents;
    let usages =
        keyed.iter().map(|check| &check.usage).chain(ended.iter().map(|ending| &ending.billed));
    lock_tenants(connection, usages.map(|usage| usage.account.tenant)).await?;
    idempotency::bill_once(connection, &keyed, &mut lines).await?;
    reservations::end(connection, &ended, &mut lines).await?;
    lines.write(connection).await?;
    reported_totals::add(connection, &lines, &[]).await?;
    refusals::write(connection, &refusals).await
}
