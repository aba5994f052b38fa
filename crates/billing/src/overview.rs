//! The numbers on the console's overview: the recent usage of all tenants. It reads only the last
//! five weeks of the ledger, however much older usage there is.

use std::collections::BTreeMap;

use foldhash::HashMap;
use kontingent_catalog::{
    plans,
    tenants::{self, TenantRecord},
};
use kontingent_domain::{
    Amount, Currency, Duration, Money, Name, Period, SubscriptionId, TenantId, Time,
    bill::{self, DailyUsage, UsageKey},
};
use kontingent_identity::Actor;
use kontingent_store::{Paging, Result, Store};
use sqlx::{PgPool, types::Json};

use crate::daily_usage;

pub const DAYS: usize = 30;
const DAY: Duration = Duration::days(1);

#[derive(Debug)]
pub struct Overview {
    /// The first of the `DAYS` days that are shown. They are UTC days, and the last is today.
    pub first_day: Time,
    /// Requests by day.
    pub admitted: [i64; DAYS],
    pub refused: [i64; DAYS],
    /// Every tenant, the most units first.
    pub tenants: Vec<TenantFigures>,
}

#[derive(Debug)]
pub struct TenantFigures {
    pub id: TenantId,
    pub name: String,
    /// In these days.
    pub used: Amount,
    /// Its open statement's total with adjustments, but before credit and without late usage.
    pub accrued: BTreeMap<Currency, Money>,
}

impl Overview {
    pub async fn read(store: &Store, actor: &Actor) -> Result<Self> {
        let (pool, now) = (&store.postgres.pool, store.clock.now());
        let first_day = now.floor(DAY) - Duration::days(DAYS as i64 - 1);
        let mut overview =
            Self { first_day, admitted: [0; DAYS], refused: [0; DAYS], tenants: Vec::new() };
        let mut next = Some(Paging::largest());
        while let Some(paging) = next {
            let page = tenants::list_records(store, actor, &Default::default(), &paging).await?;
            overview.add_tenants(pool, &page.items, now).await?;
            next = paging.following(&page);
        }
        overview.tenants.sort_by_key(|tenant| -tenant.used.units);

        let refused = sqlx::query!(
            r#"select date_bin('1 day', hour, $1) as "day!", sum(checks)::bigint as "checks!"
               from refusals where hour >= $1 and not shadow group by 1"#,
            first_day
        );
        for row in refused.fetch_all(pool).await? {
            if let Some(day) = overview.day_index(row.day) {
                overview.refused[day] = row.checks;
            }
        }
        Ok(overview)
    }

    fn day_index(&self, day: Time) -> Option<usize> {
        usize::try_from((day.0 - self.first_day.0).div_euclid(DAY.0))
            .ok()
            .filter(|index| *index < DAYS)
    }

    async fn add_tenants(
        &mut self,
        pool: &PgPool,
        tenants: &[TenantRecord],
        now: Time,
    ) -> sqlx::Result<()> {
        let month = |tenant: &TenantRecord| tenant.calendars.period(Period::Month, now).start;
        // The query groups the same lines twice: by day for all of these tenants, and by tenant for
        // all days. Only rows of the second kind have an `id`.
        let rows = sqlx::query!(
            r#"select id as "id?", day as "day?", subscription_id as "subscription_id?", (select to_jsonb(name) from operations o where o.id = operation_id) as "operation: Json<Name>",
                   is_refund, is_current, is_shown, requests as "requests!", quantity as "quantity!", units as "units!"
               from (
                   select t.id, day, subscription_id, operation_id, is_refund, is_current, is_shown,
                       least(sum(requests), 9e18)::bigint as requests, least(sum(quantity), 9e18)::bigint as quantity, least(sum(units), 9e18)::bigint as units
                   from unnest($1::bigint[], $2::timestamptz[]) as t (id, month) cross join lateral (
                       select *, date_bin('1 day', quarter_hour, $3) as day, source = 'refunded' as is_refund,
                           quarter_hour >= month as is_current, quarter_hour >= $3 as is_shown
                       from usage where tenant_id = t.id and quarter_hour >= least(month, $3) offset 0
                   ) u
                   group by grouping sets ((day, is_refund), (t.id, subscription_id, operation_id, is_refund, is_current, is_shown))
               ) sums"#,
            &tenants.iter().map(|tenant| tenant.id.0).collect::<Vec<_>>(),
            tenants.iter().map(month).collect::<Vec<_>>() as _,
            self.first_day,
        );
        let mut by_tenant = HashMap::<_, Vec<_>>::default();
        for row in rows.fetch_all(pool).await? {
            match (row.id, row.day.and_then(|day| self.day_index(day))) {
                (Some(id), _) => by_tenant.entry(TenantId(id)).or_default().push(row),
                (_, Some(day)) if row.is_refund == Some(false) => {
                    self.admitted[day] = self.admitted[day].saturating_add(row.requests)
                }
                _ => {}
            }
        }

        let versions = plans::versions_of(&mut *pool.acquire().await?, tenants).await?;
        let mut adjustments = open_adjustments(pool, tenants).await?;
        let mut by_day = daily_usage::read_where_needed(pool, tenants, &versions, now).await?;
        for tenant in tenants {
            let (mut shown, mut current, day) =
                (Amount::default(), DailyUsage::default(), month(tenant));
            for row in by_tenant.remove(&tenant.id).unwrap_or_default() {
                let (amount, is_refund) = (
                    Amount { requests: row.requests, quantity: row.quantity, units: row.units },
                    row.is_refund == Some(true),
                );
                if row.is_shown == Some(true) && !is_refund {
                    shown += amount;
                }
                if let (Some(true), Some(id), Some(Json(operation))) =
                    (row.is_current, row.subscription_id, row.operation)
                {
                    let key = UsageKey { day, subscription: SubscriptionId(id), operation };
                    daily_usage::add(&mut current, key, is_refund, amount);
                }
            }
            let current = by_day.remove(&tenant.id).unwrap_or(current);
            let mut accrued = adjustments.remove(&tenant.id).unwrap_or_default();
            for (currency, amount) in
                bill::accrued(&tenant.contract(&versions), now, &current).unwrap_or_default()
            {
                let sum = accrued.entry(currency).or_default();
                *sum = *sum + amount;
            }
            let name = tenant.label().into();
            self.tenants.push(TenantFigures { id: tenant.id, name, used: shown, accrued });
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }
}

async fn open_adjustments(
    pool: &PgPool,
    tenants: &[TenantRecord],
) -> sqlx::Result<HashMap<TenantId, BTreeMap<Currency, Money>>> {
    let rows = sqlx::query!(
        r#"select tenant_id, to_jsonb(currency) as "currency!: Json<Currency>", to_jsonb(sum(amount)::text) as "amount!: Json<Money>"
           from adjustments where tenant_id = any($1) and statement_id is null and withdrawn_at is null group by 1, currency"#,
        &tenants.iter().map(|tenant| tenant.id.0).collect::<Vec<_>>(),
    );
    let mut sums = HashMap::<_, BTreeMap<_, _>>::default();
    for row in rows.fetch_all(pool).await? {
        sums.entry(TenantId(row.tenant_id)).or_default().insert(row.currency.0, row.amount.0);
    }
    Ok(sums)
}
