//! Reads a tenant's usage from the ledger as statements count it: by the days of the tenant's own
//! calendar.

use foldhash::HashMap;
use futures_util::TryStreamExt;
use kontingent_catalog::tenants::TenantRecord;
use kontingent_domain::{
    Amount, Interval, Name, Period, SubscriptionId, TenantId, Time, Versions,
    bill::{DailyUsage, RepricingHorizon, UsageKey},
};
use sqlx::{PgConnection, PgPool, types::Json};

pub(crate) async fn read(
    connection: &mut PgConnection,
    tenant: &TenantRecord,
    since: Time,
) -> sqlx::Result<DailyUsage> {
    Ok(read_all(connection, std::slice::from_ref(tenant), &[since]).await?.remove(0))
}

/// The daily usage of only those tenants whose current period cannot be priced from its totals.
pub(crate) async fn read_where_needed<'a>(
    pool: &PgPool,
    tenants: impl IntoIterator<Item = &'a TenantRecord>,
    versions: &Versions,
    now: Time,
) -> sqlx::Result<HashMap<TenantId, DailyUsage>> {
    let needing: Vec<_> = tenants
        .into_iter()
        .filter(|own| own.contract(versions).needs_usage_by_day())
        .cloned()
        .collect();
    let since: Vec<_> = needing
        .iter()
        .map(|own| RepricingHorizon::new(&own.contract(versions), now).months)
        .collect();
    let usage = read_all(&mut *pool.acquire().await?, &needing, &since).await?;
    Ok(needing.iter().map(|own| own.id).zip(usage).collect())
}

/// Each tenant's usage from its time in `since` on. A sum that would overflow is capped at a size
/// that makes its statement fail as too large.
pub(crate) async fn read_all(
    connection: &mut PgConnection,
    tenants: &[TenantRecord],
    since: &[Time],
) -> sqlx::Result<Vec<DailyUsage>> {
    let ids: Vec<_> = tenants.iter().map(|tenant| tenant.id.0).collect();
    let mut rows = sqlx::query!(
        r#"select position as "position!", quarter_hour, subscription_id, is_refund as "is_refund!",
                  (select to_jsonb(name) from operations where id = operation_id) as "operation!: Json<Name>",
                  requests as "requests!", quantity as "quantity!", units as "units!"
           from unnest($1::bigint[], $2::timestamptz[]) with ordinality as t (id, since, position) cross join lateral (
               select quarter_hour, subscription_id, operation_id, source = 'refunded' as is_refund,
                      least(sum(requests), 9e18)::bigint as requests, least(sum(quantity), 9e18)::bigint as quantity,
                      least(sum(units), 9e18)::bigint as units
               from usage where tenant_id = t.id and quarter_hour >= t.since group by 1, 2, 3, 4 order by 1
           ) sums"#,
        &ids,
        since as _,
    )
    .fetch(connection);
    let mut all = vec![DailyUsage::default(); tenants.len()];
    let (mut day, mut day_of) = (Interval::ALWAYS, None);
    while let Some(row) = rows.try_next().await? {
        let position = row.position as usize - 1;
        if day_of.replace(position) != Some(position) || !day.contains(row.quarter_hour) {
            day = tenants[position].calendars.period(Period::Day, row.quarter_hour);
        }
        let place = UsageKey {
            day: day.start.max(Time::EPOCH),
            subscription: SubscriptionId(row.subscription_id),
            operation: row.operation.0,
        };
        let amount = Amount { requests: row.requests, quantity: row.quantity, units: row.units };
        add(&mut all[position], place, row.is_refund, amount);
    }
    all.iter_mut().for_each(|usage| usage.0.retain(|_, gross| *gross != Default::default()));
    Ok(all)
}

pub(crate) fn add(usage: &mut DailyUsage, key: UsageKey, is_refund: bool, amount: Amount) {
    let gross = usage.0.entry(key).or_default();
    *if is_refund { &mut gross.refunded } else { &mut gross.used } += amount;
}
