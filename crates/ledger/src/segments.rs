//! Posting a segment exactly once, from either of its two copies.

use kontingent_domain::Time;
use kontingent_store::json;
use serde_json::{Value, json};
use sqlx::{PgConnection, PgPool, types::Json};

use crate::{
    DEDUPLICATION_WINDOW, Entry, Item, SegmentContents, Source, Usage, begin, idempotency,
    lines::set_aside, refusals, reported_totals, reservations, transaction::lock,
};

/// A writer never uses a serial twice. Redis takes no more for the segment after `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentName {
    pub writer: i64,
    pub serial: i64,
    pub end: Time,
}

/// Posts a writer's own segments from its memory. They replace what was recovered under the same
/// names, since only the writer knows which checks were answered.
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
    for mut usage in recovered.into_iter().flat_map(|lines| lines.0) {
        usage.items.iter_mut().for_each(|Item { amount, .. }| *amount = amount.negated());
        all.add_checked(&usage);
    }
    write(&mut tx, all).await?;
    tx.commit().await
}

/// Posts one partition of a segment from its copy in Redis, unless that has been done, or the
/// writer has posted the segment. Returns whether it was new.
pub async fn recover(
    pool: &PgPool,
    name: SegmentName,
    partition: i16,
    contents: SegmentContents,
    now: Time,
) -> sqlx::Result<bool> {
    let mut tx = begin(pool).await?;
    let lines = json(&contents.checked.usages().collect::<Vec<_>>());
    // The update that changes nothing locks the name against its writer.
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
        let rows: Vec<_> = contents.entries().map(|entry| to_set_aside(&entry)).collect();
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

/// With the id by which a person can know a repeat.
fn to_set_aside(entry: &Entry) -> Value {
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
    lock(connection, usages.map(|usage| usage.account.tenant)).await?;
    for check in idempotency::first_of_each(connection, keyed).await? {
        lines.add(Source::Checked, &check.usage);
    }
    reservations::end(connection, &ended, &mut lines).await?;
    lines.write(connection).await?;
    reported_totals::add(connection, &lines).await?;
    refusals::write(connection, &refusals).await
}

/// Forgets the names and ids that no repeat can carry any more.
pub async fn forget(pool: &PgPool, real_now: Time, now: Time) -> sqlx::Result<()> {
    sqlx::query!(
        "with segments as (delete from segments where ends_at < $1),
              keyed as (delete from keyed_checks where posted_at < $1),
              totals as (delete from reported_totals where ends_at < $2),
              alerts as (delete from quota_alerts where period_end < $2)
         delete from reservations where keep_until < $2",
        real_now - DEDUPLICATION_WINDOW,
        now - kontingent_domain::Duration::days(1),
    )
    .execute(pool)
    .await
    .map(drop)
}
