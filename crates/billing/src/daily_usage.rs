//! Reads a tenant's usage from the ledger as statements count it: by the days of the tenant's own
//! calendar.

use futures_util::TryStreamExt;
use kontingent_catalog::tenants::TenantRecord;
use kontingent_domain::{
    Amount, Interval, Name, Period, SubscriptionId, Time,
    bill::{DailyUsage, UsageKey},
};
use sqlx::{PgConnection, types::Json};

/// The usage from `since` on. A sum that would overflow is capped at a size that makes its
/// statement fail as too large.
pub(crate) async fn read(
    connection: &mut PgConnection,
    tenant: &TenantRecord,
    since: Time,
) -> sqlx::Result<DailyUsage> {
    let mut rows = sqlx::query!(
        r#"select quarter_hour, subscription_id, to_jsonb(name) as "operation!: Json<Name>", source = 'refunded' as "is_refund!",
               least(sum(requests), 9e18)::bigint as "requests!", least(sum(quantity), 9e18)::bigint as "quantity!",
               least(sum(units), 9e18)::bigint as "units!"
           from usage join operations on id = operation_id where tenant_id = $1 and quarter_hour >= $2
           group by 1, 2, name, 4 order by 1"#,
        tenant.id.0,
        since,
    )
    .fetch(connection);
    let (mut counted, mut day) =
        (DailyUsage::default(), Interval { start: Time::END, end: Time::END });
    while let Some(row) = rows.try_next().await? {
        if !day.contains(row.quarter_hour) {
            day = tenant.calendars.period(Period::Day, row.quarter_hour);
        }
        let place = UsageKey {
            day: day.start.max(Time::EPOCH),
            subscription: SubscriptionId(row.subscription_id),
            operation: row.operation.0,
        };
        let gross = counted.0.entry(place).or_default();
        *if row.is_refund { &mut gross.refunded } else { &mut gross.used } +=
            Amount { requests: row.requests, quantity: row.quantity, units: row.units };
    }
    counted.0.retain(|_, gross| *gross != Default::default());
    Ok(counted)
}
