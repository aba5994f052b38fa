//! Bills each reservation once, however often it is ended, and by whichever process.
//!
//! Reservations that were made for one check under one idempotency key are *siblings*, and only one
//! of them is billed. The ledger learns of a reservation only when it ends.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use kontingent_domain::{SubscriptionId, TenantId, Time};
use kontingent_store::json;
use sqlx::{PgConnection, PgPool, types::Json};

use crate::{
    Account, Item, ReservationEnd, Source, Usage, lines::Lines, transaction::begin_without_sync,
};

/// The result of ending a reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndOutcome {
    /// This end is the first, and is recorded.
    New,
    /// The reservation or a sibling had expired. What the expiry billed is refunded, and this end
    /// is billed in its place.
    Corrected,
    /// Nothing changes: this end is a repeat, or an expiry that came after another end.
    AlreadyEnded,
    /// The reservation or a sibling was already settled or cancelled with other items.
    Conflict,
}

/// A row of `reservations`. The last four fields are set only if the check had an idempotency key.
struct StoredEnd {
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

/// The rows of some reservations and their siblings, in memory.
#[derive(Default)]
struct StoredEnds {
    rows: BTreeMap<[u8; 16], StoredEnd>,
    by_work: HashMap<[u8; 16], BTreeSet<[u8; 16]>>,
    changed: BTreeSet<[u8; 16]>,
}

impl StoredEnd {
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

    /// Whether this row is a cancellation that covers the reservation of `expiry`. A cancellation
    /// also covers the siblings that were requested before it, whose ids the caller may never have
    /// received.
    fn cancels(&self, expiry: &ReservationEnd) -> bool {
        let is_later = self.asked_at > expiry.attempt.map(|attempt| attempt.asked_at);
        let is_own = self.id == expiry.reservation.to_be_bytes();
        self.is_final && self.billed.is_empty() && (is_own || is_later)
    }
}

impl StoredEnds {
    async fn load(connection: &mut PgConnection, endings: &[ReservationEnd]) -> sqlx::Result<Self> {
        let attempts = endings.iter().filter_map(|ending| ending.attempt);
        // With `or`, the two indexes would need a bitmap scan, which `begin_for_reports` turns off.
        let rows = sqlx::query_as!(
            StoredEnd,
            r#"select id as "id!: _", tenant_id as "tenant_id!", billed as "billed!: _", is_final as "is_final!",
                   keep_until as "keep_until!", work_hash as "work_hash: _", admitted_at, subscription_id, asked_at
               from (select * from reservations where id = any($1)
                     union all select * from reservations where work_hash = any($2)) found"#,
            &endings
                .iter()
                .map(|ending| ending.reservation.to_be_bytes().to_vec())
                .collect::<Vec<_>>(),
            &attempts.map(|attempt| attempt.work_hash.to_be_bytes().to_vec()).collect::<Vec<_>>(),
        );
        let mut stored = Self::default();
        rows.fetch_all(connection).await?.into_iter().for_each(|row| stored.insert(row));
        Ok(stored)
    }

    fn insert(&mut self, row: StoredEnd) {
        row.work_hash.inspect(|work| _ = self.by_work.entry(*work).or_default().insert(row.id));
        self.rows.insert(row.id, row);
    }

    fn own_and_siblings(&self, ending: &ReservationEnd) -> Vec<&StoredEnd> {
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

    fn end(&mut self, ending: &ReservationEnd, lines: &mut Lines) -> EndOutcome {
        let (own, family) = (ending.reservation.to_be_bytes(), self.own_and_siblings(ending));
        let is_own_or_billed = |row: &&&StoredEnd| row.id == own || !row.billed.is_empty();
        if !ending.is_final
            && family.iter().any(|row| is_own_or_billed(&row) || row.cancels(ending))
        {
            return EndOutcome::AlreadyEnded;
        } else if let Some(row) = family.iter().filter(is_own_or_billed).find(|row| row.is_final) {
            return if *row.billed == ending.billed.items {
                EndOutcome::AlreadyEnded
            } else {
                EndOutcome::Conflict
            };
        }
        let expired: Vec<_> = family.iter().filter(is_own_or_billed).map(|row| row.id).collect();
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
        self.insert(StoredEnd::new(ending));
        self.changed.extend(expired.iter().chain([&own]));
        if expired.is_empty() { EndOutcome::New } else { EndOutcome::Corrected }
    }

    async fn save(&self, connection: &mut PgConnection) -> sqlx::Result<()> {
        let rows: Vec<_> = self.changed.iter().map(|id| &self.rows[id]).collect();
        fn column<T>(rows: &[&StoredEnd], of: impl Fn(&StoredEnd) -> T) -> Vec<T> {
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
) -> sqlx::Result<Vec<EndOutcome>> {
    if endings.is_empty() {
        return Ok(Vec::new());
    }
    let mut stored = StoredEnds::load(connection, endings).await?;
    let outcomes = endings.iter().map(|ending| stored.end(ending, lines)).collect();
    stored.save(connection).await?;
    Ok(outcomes)
}

/// Whether a reservation is over and bills nothing, so that a retry must not be admitted on it.
/// That is so if it was cancelled, or if it `may_have_expired` and has ended while neither it nor
/// a sibling has billed anything. `expiry` is the end that it would have if it expired.
pub async fn is_void(
    pool: &PgPool,
    expiry: &ReservationEnd,
    may_have_expired: bool,
) -> sqlx::Result<bool> {
    let stored =
        StoredEnds::load(&mut *pool.acquire().await?, std::slice::from_ref(expiry)).await?;
    let family = stored.own_and_siblings(expiry);
    let is_released =
        |row: &StoredEnd| may_have_expired && row.id == expiry.reservation.to_be_bytes();
    let is_cancelled = family.iter().any(|row| row.cancels(expiry));
    Ok(is_cancelled
        || family.iter().all(|row| row.billed.is_empty())
            && family.iter().any(|row| is_released(row)))
}

/// These tenants' reservations that have ended in the ledger, but whose holds may still be in
/// Redis.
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

/// Up to `limit` reservations, of any of the wanted tenants, that have ended in the ledger, but whose
/// holds may still be in Redis.
pub async fn any_unfreed(
    pool: &PgPool,
    is_wanted: impl Fn(TenantId) -> bool,
    limit: i64,
) -> sqlx::Result<Vec<(TenantId, u128)>> {
    let tenants =
        sqlx::query_scalar!("select distinct tenant_id from reservations where not freed");
    let mut tenants = tenants.fetch_all(pool).await?;
    tenants.retain(|id| is_wanted(TenantId(*id)));
    let rows = sqlx::query!(
        r#"select tenant_id, id as "id: [u8; 16]" from reservations where tenant_id = any($1) and not freed limit $2"#,
        &tenants,
        limit
    );
    let rows = rows.fetch_all(pool).await?.into_iter();
    Ok(rows.map(|row| (TenantId(row.tenant_id), u128::from_be_bytes(row.id))).collect())
}

/// Records that the holds of these reservations are gone from Redis.
pub async fn mark_freed(pool: &PgPool, reservations: &[u128]) -> sqlx::Result<()> {
    // The transaction is for its settings: no wait for the disk, and no plan that reads the whole table.
    let mut tx = begin_without_sync(pool).await?;
    sqlx::query!(
        "update reservations set freed = true
         where ctid = any(array(select ctid from reservations where id = any($1) and not freed for update skip locked))",
        &reservations.iter().map(|id| id.to_be_bytes().to_vec()).collect::<Vec<_>>(),
    )
    .execute(&mut *tx)
    .await?;
    tx.commit().await
}
