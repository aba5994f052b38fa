//! Each reservation is billed once, however often and from wherever it is ended.

use std::collections::BTreeMap;

use kontingent_domain::{TenantId, Time};
use sqlx::{PgConnection, PgPool, types::Json};

use crate::{Ending, Item, Source, json, lines::Lines};

/// What came of ending a reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    Now,
    /// It had expired, and what it was billed as then is taken back.
    Corrected,
    /// It had ended in this way before, or this is an expiry that came second.
    Before,
    /// It was settled or cancelled with other content.
    Otherwise,
}

struct Known {
    billed: Vec<Item>,
    is_final: bool,
}

/// Records the endings, and adds what they change to `lines`. Their tenants must be locked.
pub(crate) async fn end(
    connection: &mut PgConnection,
    endings: &[Ending],
    lines: &mut Lines,
) -> sqlx::Result<Vec<Ended>> {
    if endings.is_empty() {
        return Ok(Vec::new());
    }
    let id = |ending: &Ending| ending.reservation.to_be_bytes().to_vec();
    let rows = sqlx::query!(
        r#"select id, billed as "billed: Json<Vec<Item>>", is_final from reservations where id = any($1)"#,
        &endings.iter().map(id).collect::<Vec<_>>(),
    );
    let rows = rows.fetch_all(&mut *connection).await?.into_iter();
    let mut known: BTreeMap<_, _> =
        rows.map(|row| (row.id, Known { billed: row.billed.0, is_final: row.is_final })).collect();

    let mut changed = BTreeMap::new();
    let mut end_one = |ending: &Ending| {
        let ended = match known.get(&id(ending)) {
            None => Ended::Now,
            Some(_) if !ending.is_final => return Ended::Before,
            Some(Known { billed, is_final: true }) if *billed == ending.billed.items => {
                return Ended::Before;
            }
            Some(Known { is_final: true, .. }) => return Ended::Otherwise,
            Some(Known { billed, .. }) => {
                lines.add(
                    Source::Refunded,
                    &crate::Usage { items: billed.clone(), ..ending.billed.clone() },
                );
                Ended::Corrected
            }
        };
        lines.add(Source::Reported, &ending.billed);
        known.insert(
            id(ending),
            Known { billed: ending.billed.items.clone(), is_final: ending.is_final },
        );
        changed.insert(id(ending), ending.clone());
        ended
    };
    let outcomes = endings.iter().map(&mut end_one).collect();

    sqlx::query!(
        "insert into reservations (id, tenant_id, billed, is_final, keep_until)
         select * from unnest($1::bytea[], $2::bigint[], $3::jsonb[], $4::bool[], $5::timestamptz[])
         on conflict (id) do update set billed = excluded.billed, is_final = excluded.is_final",
        &changed.keys().cloned().collect::<Vec<_>>(),
        &changed.values().map(|ending| ending.billed.account.tenant.0).collect::<Vec<_>>(),
        &changed.values().map(|ending| json(&ending.billed.items)).collect::<Vec<_>>(),
        &changed.values().map(|ending| ending.is_final).collect::<Vec<_>>(),
        changed.values().map(|ending| ending.keep_until).collect::<Vec<_>>() as _,
    )
    .execute(connection)
    .await?;
    Ok(outcomes)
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
