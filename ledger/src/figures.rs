//! The queries that quota counters are a cache of.

use kontingent_domain::{Counts, KeyId, OperationId, Reset, TenantId, Text, Time};
use serde::Serialize;
use sqlx::{PgConnection, PgPool};

use crate::{json, reservations};

/// Which usage a quota counter counts. `None` matches any.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Filter {
    pub tenant_id: TenantId,
    pub starts_at: Time,
    pub ends_at: Time,
    /// 0 for usage without a key.
    pub key_id: Option<i64>,
    /// `Some(None)` for usage without a user.
    #[serde(serialize_with = "user_column")]
    pub user_id: Option<Option<Text>>,
    pub operation_ids: Option<Vec<OperationId>>,
    pub counts: Counts,
    /// Only usage since the last of them counts.
    #[serde(rename = "excluded_subscription_ids", serialize_with = "excluded_column")]
    pub resets: Vec<Reset>,
}

impl Filter {
    /// Itself as it was before each reset, if grants can have been spent by then.
    fn before_resets(&self) -> impl Iterator<Item = Self> {
        let had_grants = self.resets.iter().any(|reset| reset.granted > 0);
        let earlier = 0..if had_grants { self.resets.len() } else { 0 };
        earlier.map(|count| Self { resets: self.resets[..count].to_vec(), ..self.clone() })
    }
}

fn excluded_column<S: serde::Serializer>(
    resets: &[Reset],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    resets.last().map_or(&[][..], |reset| &reset.earlier).serialize(serializer)
}

fn user_column<S: serde::Serializer>(
    user: &Option<Option<Text>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    user.as_ref().map(|user| user.as_deref().unwrap_or_default()).serialize(serializer)
}

/// A counter's three parts. Each only grows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figure {
    pub checked: i64,
    pub reported: i64,
    /// Of each operation, at most as much as was used.
    pub refunded: i64,
}

/// Figures as of one instant.
#[derive(Debug, Default)]
pub struct Figures {
    /// One for each filter.
    pub figures: Vec<Figure>,
    /// The holds that the figures include, and that Redis may still count.
    pub ended: Vec<(TenantId, u128)>,
}

pub async fn read(pool: &PgPool, filters: &[Filter]) -> sqlx::Result<Figures> {
    let begin = "begin isolation level repeatable read read only; set local enable_seqscan = off";
    let mut tx = pool.begin_with(begin).await?;
    let figures = sum(&mut tx, filters).await?;
    let tenants: Vec<_> = filters.iter().map(|filter| filter.tenant_id.0).collect();
    let ended = reservations::unfreed(&mut tx, &tenants).await?;
    tx.commit().await?;
    Ok(Figures { figures, ended })
}

/// What was spent of grants before a reset stays spent, so it counts as `checked`.
pub(crate) async fn sum(
    connection: &mut PgConnection,
    filters: &[Filter],
) -> sqlx::Result<Vec<Figure>> {
    let all: Vec<_> =
        filters.iter().cloned().chain(filters.iter().flat_map(Filter::before_resets)).collect();
    let mut figures = add_up(connection, &all).await?;
    let mut earlier = figures.split_off(filters.len()).into_iter();
    for (filter, figure) in filters.iter().zip(&mut figures) {
        let since: Vec<_> =
            earlier.by_ref().take(filter.before_resets().count()).chain([*figure]).collect();
        let spent = |used: fn(Figure) -> i64| {
            since.windows(2).zip(&filter.resets).fold(0, |spent: i64, (sums, reset)| {
                (spent + (used(sums[0]) - used(sums[1]) - reset.max).max(0))
                    .min(reset.granted)
                    .max(0)
            })
        };
        // Apart, since a counter's parts are only ever raised.
        let gross = spent(|sums| sums.checked + sums.reported);
        figure.checked += gross;
        figure.refunded += gross - spent(|sums| sums.checked + sums.reported - sums.refunded);
    }
    Ok(figures)
}

/// Sums stop at 4 × 10¹⁵, beyond any quota, where Lua still adds them exactly.
async fn add_up(connection: &mut PgConnection, filters: &[Filter]) -> sqlx::Result<Vec<Figure>> {
    sqlx::query_as!(
        Figure,
        r#"select least(checked, 4e15)::bigint as "checked!", least(reported, 4e15)::bigint as "reported!",
                  least(refunded, 4e15)::bigint as "refunded!"
           from jsonb_populate_recordset(null::reported_totals, $1) with ordinality as f
           cross join lateral (
               select coalesce(sum(checked), 0) as checked, coalesce(sum(reported), 0) as reported,
                      coalesce(sum(least(refunded, checked + reported)), 0) as refunded
               from (
                   select sum(case source when 'checked' then n else 0 end) as checked,
                          sum(case source when 'reported' then n else 0 end) as reported,
                          sum(case source when 'refunded' then n else 0 end) as refunded
                   from (
                       -- Two branches, so that one user's usage is found by its own index.
                       select * from usage u
                       where f.user_id <> '' and u.user_id <> '' and u.user_id = f.user_id
                       union all
                       select * from usage u
                       where f.user_id is null or f.user_id = '' and u.user_id = ''
                   ) u
                   cross join lateral (
                       select case f.counts when 'requests' then requests when 'quantity' then quantity else units end as n
                   ) counted
                   where u.tenant_id = f.tenant_id and quarter_hour >= f.starts_at and quarter_hour < f.ends_at
                       and (f.key_id is null or u.key_id = f.key_id)
                       and (f.operation_ids is null or operation_id = any(f.operation_ids))
                       and abs(subscription_id) <> all(f.excluded_subscription_ids)
                   group by operation_id
               ) by_operation
           ) figure
           order by f.ordinality"#,
        json(&filters)
    )
    .fetch_all(connection)
    .await
}

/// Which of these tenants have usage from `since` on.
pub async fn active(pool: &PgPool, tenants: &[i64], since: Time) -> sqlx::Result<Vec<TenantId>> {
    sqlx::query_scalar!(
        r#"select id as "id!: TenantId" from unnest($1::bigint[]) as id
           cross join lateral (select from usage where tenant_id = id and quarter_hour >= $2 limit 1) used"#,
        tenants,
        since,
    )
    .fetch_all(pool)
    .await
}

/// Each combination of key, user and operation that a tenant has usage of from `since` on.
pub async fn users(
    pool: &PgPool,
    tenant: TenantId,
    since: Time,
) -> sqlx::Result<Vec<(Option<KeyId>, Option<Text>, OperationId)>> {
    let rows = sqlx::query!(
        "select distinct key_id, user_id, operation_id from usage where tenant_id = $1 and quarter_hour >= $2",
        tenant.0,
        since,
    );
    let rows = rows.fetch_all(pool).await?.into_iter();
    Ok(rows
        .map(|row| {
            (
                (row.key_id != 0).then_some(KeyId(row.key_id)),
                row.user_id.parse().ok(),
                OperationId(row.operation_id),
            )
        })
        .collect())
}
