//! Each reservation is billed once, however often and from wherever it is ended. Those that were
//! made for one check under one idempotency key are siblings, and are billed once together.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use kontingent_domain::{SubscriptionId, TenantId, Time};
use kontingent_store::json;
use sqlx::{PgConnection, PgPool, types::Json};

use crate::{Account, Item, ReservationEnd, Source, Usage, lines::Lines};

/// What came of ending a reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    Now,
    /// It or a sibling had expired, and what that was billed as then is taken back.
    Corrected,
    /// It had ended in this way before, or this is an expiry that came second.
    Before,
    /// It was settled or cancelled with other content.
    Otherwise,
}

/// A reservation that has ended. The last four are known only if it had an idempotency key.
struct Row {
    id: [u8; 16],
    tenant_id: i64,
    billed: Json<Vec<Item>>,
    is_final: bool,
    keep_until: Time,
    work_hash: Option<[u8; 16]>,
    admitted_at: Option<Time>,
    subscription_id: Option<i64>,
    asked_at: Option<Time>,
}

/// The rows that some endings bear on.
#[derive(Default)]
struct Known {
    rows: BTreeMap<[u8; 16], Row>,
    by_work: HashMap<[u8; 16], BTreeSet<[u8; 16]>>,
    changed: BTreeSet<[u8; 16]>,
}

impl Row {
    fn new(
        ReservationEnd { reservation, billed, is_final, keep_until, attempt }: &ReservationEnd,
    ) -> Self {
        Self {
            id: reservation.to_be_bytes(),
            tenant_id: billed.account.tenant.0,
            billed: Json(billed.items.clone()),
            is_final: *is_final,
            keep_until: *keep_until,
            work_hash: attempt.map(|attempt| attempt.work_hash.to_be_bytes()),
            admitted_at: attempt.map(|_| billed.at),
            subscription_id: attempt.map(|_| billed.account.subscription.0),
            asked_at: attempt.map(|attempt| attempt.asked_at),
        }
    }

    /// A cancellation also ends the attempts before it, of which the caller may never have heard.
    fn cancels(&self, expiry: &ReservationEnd) -> bool {
        let is_later = self.asked_at > expiry.attempt.map(|attempt| attempt.asked_at);
        let is_own = self.id == expiry.reservation.to_be_bytes();
        self.is_final && self.billed.is_empty() && (is_own || is_later)
    }
}

impl Known {
    async fn load(connection: &mut PgConnection, endings: &[ReservationEnd]) -> sqlx::Result<Self> {
        let works = endings.iter().filter_map(|ending| ending.attempt);
        let rows = sqlx::query_as!(
            Row,
            r#"select id as "id: _", tenant_id, billed as "billed: _", is_final, keep_until, work_hash as "work_hash: _",
                   admitted_at, subscription_id, asked_at
               from reservations where id = any($1) or work_hash = any($2)"#,
            &endings
                .iter()
                .map(|ending| ending.reservation.to_be_bytes().to_vec())
                .collect::<Vec<_>>(),
            &works.map(|attempt| attempt.work_hash.to_be_bytes().to_vec()).collect::<Vec<_>>(),
        );
        let mut known = Self::default();
        rows.fetch_all(connection).await?.into_iter().for_each(|row| known.put(row));
        Ok(known)
    }

    fn put(&mut self, row: Row) {
        row.work_hash.inspect(|work| _ = self.by_work.entry(*work).or_default().insert(row.id));
        self.rows.insert(row.id, row);
    }

    /// The reservation's own row, and then its siblings'.
    fn family(&self, ending: &ReservationEnd) -> Vec<&Row> {
        let own = ending.reservation.to_be_bytes();
        let siblings = ending.attempt.into_iter().flat_map(|attempt| {
            let ids = self.by_work.get(&attempt.work_hash.to_be_bytes()).into_iter().flatten();
            ids.filter(move |id| **id != own).map(|id| &self.rows[id]).filter(move |row| {
                row.admitted_at
                    .is_some_and(|at| (at.0 - ending.billed.at.0).abs() < attempt.window.0)
            })
        });
        self.rows.get(&own).into_iter().chain(siblings).collect()
    }

    fn end(&mut self, ending: &ReservationEnd, lines: &mut Lines) -> Ended {
        let (own, family) = (ending.reservation.to_be_bytes(), self.family(ending));
        let is_last_word = |row: &&&Row| row.id == own || !row.billed.is_empty();
        if !ending.is_final && family.iter().any(|row| is_last_word(&row) || row.cancels(ending)) {
            return Ended::Before;
        } else if let Some(row) = family.iter().filter(is_last_word).find(|row| row.is_final) {
            return if *row.billed == ending.billed.items {
                Ended::Before
            } else {
                Ended::Otherwise
            };
        }
        let expired: Vec<_> = family.iter().filter(is_last_word).map(|row| row.id).collect();
        for id in &expired {
            let Some(row) = self.rows.get_mut(id) else { continue };
            let Usage { account, at, .. } = &ending.billed;
            let subscription = row.subscription_id.map_or(account.subscription, SubscriptionId);
            let taken_back = Usage {
                account: Account { subscription, ..account.clone() },
                at: row.admitted_at.unwrap_or(*at),
                items: std::mem::take(&mut row.billed.0),
            };
            lines.add(Source::Refunded, &taken_back);
        }
        lines.add(Source::Reported, &ending.billed);
        self.put(Row::new(ending));
        self.changed.extend(expired.iter().chain([&own]));
        if expired.is_empty() { Ended::Now } else { Ended::Corrected }
    }

    async fn save(&self, connection: &mut PgConnection) -> sqlx::Result<()> {
        let rows: Vec<_> = self.changed.iter().map(|id| &self.rows[id]).collect();
        fn column<T>(rows: &[&Row], of: impl Fn(&Row) -> T) -> Vec<T> {
            rows.iter().map(|row| of(row)).collect()
        }
        sqlx::query!(
            "insert into reservations (id, tenant_id, billed, is_final, keep_until, work_hash, admitted_at, subscription_id, asked_at)
             select * from unnest($1::bytea[], $2::bigint[], $3::jsonb[], $4::bool[], $5::timestamptz[], $6::bytea[],
                                  $7::timestamptz[], $8::bigint[], $9::timestamptz[])
             on conflict (id) do update set billed = excluded.billed, is_final = excluded.is_final, asked_at = excluded.asked_at",
            &column(&rows, |row| row.id.to_vec()),
            &column(&rows, |row| row.tenant_id),
            &column(&rows, |row| json(&row.billed)),
            &column(&rows, |row| row.is_final),
            column(&rows, |row| row.keep_until) as _,
            column(&rows, |row| row.work_hash.map(Vec::from)) as _,
            column(&rows, |row| row.admitted_at) as _,
            column(&rows, |row| row.subscription_id) as _,
            column(&rows, |row| row.asked_at) as _,
        )
        .execute(connection)
        .await
        .map(drop)
    }
}

/// Records the endings, and adds what they change to `lines`. Their tenants must be locked.
pub(crate) async fn end(
    connection: &mut PgConnection,
    endings: &[ReservationEnd],
    lines: &mut Lines,
) -> sqlx::Result<Vec<Ended>> {
    if endings.is_empty() {
        return Ok(Vec::new());
    }
    let mut known = Known::load(connection, endings).await?;
    let outcomes = endings.iter().map(|ending| known.end(ending, lines)).collect();
    known.save(connection).await?;
    Ok(outcomes)
}

/// Whether the reservation with this expiry is over and bills nothing, so that no work may be
/// admitted on it: it was cancelled, or it `may_have_expired` and was released.
pub async fn is_void(
    pool: &PgPool,
    expiry: &ReservationEnd,
    may_have_expired: bool,
) -> sqlx::Result<bool> {
    let known = Known::load(&mut *pool.acquire().await?, std::slice::from_ref(expiry)).await?;
    let family = known.family(expiry);
    let is_released = |row: &Row| may_have_expired && row.id == expiry.reservation.to_be_bytes();
    let is_cancelled = family.iter().any(|row| row.cancels(expiry));
    Ok(is_cancelled
        || family.iter().all(|row| row.billed.is_empty())
            && family.iter().any(|row| is_released(row)))
}

/// Until when a reservation that has ended can be ended again.
pub(crate) async fn kept_until(
    connection: &mut PgConnection,
    id: u128,
) -> sqlx::Result<Option<Time>> {
    sqlx::query_scalar!("select keep_until from reservations where id = $1", &id.to_be_bytes())
        .fetch_optional(connection)
        .await
}

/// The tenants' reservations that the ledger has billed, and that Redis may still hold.
pub(crate) async fn unfreed(
    connection: &mut PgConnection,
    tenants: &[i64],
) -> sqlx::Result<Vec<(TenantId, u128)>> {
    let rows = sqlx::query!(
        r#"select tenant_id, id as "id: [u8; 16]" from reservations where tenant_id = any($1) and not freed"#,
        tenants
    );
    let rows = rows.fetch_all(connection).await?.into_iter();
    Ok(rows.map(|row| (TenantId(row.tenant_id), u128::from_be_bytes(row.id))).collect())
}

/// Some of anybody's reservations that the ledger has billed, and that Redis may still hold.
pub async fn any_unfreed(pool: &PgPool, most: i64) -> sqlx::Result<Vec<(TenantId, u128)>> {
    let rows = sqlx::query!(
        r#"select tenant_id, id as "id: [u8; 16]" from reservations where not freed limit $1"#,
        most
    );
    let rows = rows.fetch_all(pool).await?.into_iter();
    Ok(rows.map(|row| (TenantId(row.tenant_id), u128::from_be_bytes(row.id))).collect())
}

/// Notes that Redis no longer holds these reservations.
pub async fn mark_freed(pool: &PgPool, reservations: &[u128]) -> sqlx::Result<()> {
    // Losing this in a crash only means that the holds are freed again.
    sqlx::query!(
        "update reservations set freed = true from set_config('synchronous_commit', 'off', true)
         where id in (select id from reservations where id = any($1) and not freed for update skip locked)",
        &reservations.iter().map(|id| id.to_be_bytes().to_vec()).collect::<Vec<_>>(),
    )
    .execute(pool)
    .await
    .map(drop)
}
