//! What moving tenants to another version would add to their bills for the current period.

use std::collections::BTreeMap;

use foldhash::HashMap;
use kontingent_catalog::{plans::ProposedMigration, tenants::TenantRecord};
use kontingent_domain::{
    Amount, Currency, Money, Name, Period, SubscriptionId, TenantId, Time,
    bill::{self, DailyUsage, UsageKey},
};
use kontingent_store::{Error, ROWS_PER_STATEMENT, Result, Store};
use sqlx::{PgPool, types::Json};

use crate::daily_usage;

/// The sum over all of the migration's tenants, with their usage so far. It may be negative.
pub async fn added_by(
    store: &Store,
    migration: &ProposedMigration,
) -> Result<BTreeMap<Currency, Money>> {
    let ProposedMigration { versions, now, tenants, .. } = migration;
    let mut added = BTreeMap::<Currency, Money>::new();
    for batch in tenants.chunks(ROWS_PER_STATEMENT) {
        let mut usage = current_usage(&store.postgres.pool, batch, *now).await?;
        let moved = batch.iter().map(|(_, after)| after);
        usage.extend(
            daily_usage::read_where_needed(&store.postgres.pool, moved, versions, *now).await?,
        );
        for (before, after) in batch {
            tokio::task::coop::consume_budget().await;
            let usage = usage.remove(&before.id).unwrap_or_default();
            let total = |tenant: &TenantRecord| {
                bill::period_total(&tenant.contract(versions), *now, &usage).map_err(|failure| {
                    Error::Conflict(format!(
                        "the bill of {} cannot be computed: {failure}",
                        tenant.label()
                    ))
                })
            };
            let taken_off =
                total(before)?.into_iter().map(|(currency, sum)| (currency, Money::ZERO - sum));
            for (currency, amount) in total(after)?.into_iter().chain(taken_off) {
                let sum = added.entry(currency).or_default();
                *sum = (*sum + amount).round(currency);
            }
        }
    }
    added.retain(|_, amount| *amount != Money::ZERO);
    Ok(added)
}

/// Each tenant's usage in its current period, as if all of it were on the first day.
async fn current_usage(
    pool: &PgPool,
    tenants: &[(TenantRecord, TenantRecord)],
    now: Time,
) -> sqlx::Result<HashMap<TenantId, DailyUsage>> {
    let (ids, starts): (Vec<_>, Vec<_>) = tenants
        .iter()
        .map(|(tenant, _)| (tenant.id.0, tenant.calendars.period(Period::Month, now).start))
        .unzip();
    let rows = sqlx::query!(
        r#"select t.id as "id!", month as "month!", subscription_id as "subscription_id!", to_jsonb(name) as "operation!: Json<Name>",
               is_refund as "is_refund!", requests as "requests!", quantity as "quantity!", units as "units!"
           from unnest($1::bigint[], $2::timestamptz[]) as t (id, month) cross join lateral (
               select subscription_id, operation_id, source = 'refunded' as is_refund, least(sum(requests), 9e18)::bigint as requests,
                   least(sum(quantity), 9e18)::bigint as quantity, least(sum(units), 9e18)::bigint as units
               from usage where tenant_id = t.id and quarter_hour >= month group by 1, 2, 3
           ) sums join operations o on o.id = operation_id"#,
        &ids,
        starts as _,
    );
    let mut all = HashMap::<_, DailyUsage>::default();
    for row in rows.fetch_all(pool).await? {
        let subscription = SubscriptionId(row.subscription_id);
        let key = UsageKey { day: row.month, subscription, operation: row.operation.0 };
        let amount = Amount { requests: row.requests, quantity: row.quantity, units: row.units };
        daily_usage::add(all.entry(TenantId(row.id)).or_default(), key, row.is_refund, amount);
    }
    Ok(all)
}
