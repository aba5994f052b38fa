//! More quota, or less, for the current period. A grant never changes the bill.

use kontingent_domain::{Counter, Invalid, LongText, MAX_COUNT, Name, Rule, Text, Time};
use kontingent_identity::Permission;
use kontingent_store::{Change, Created, Page, Paging, Result, Store, new_id};
use serde::{Deserialize, Serialize};
use sqlx::PgExecutor;
use utoipa::ToSchema;

use super::TenantRecord;
use crate::{TenantScope, plans};

#[derive(Debug, Serialize, ToSchema)]
pub struct Grant {
    pub id: String,
    pub limit: String,
    pub count: i64,
    pub reason: Option<String>,
    pub period_start: Time,
    /// Null for a lifetime quota.
    pub period_end: Option<Time>,
    pub created_at: Time,
    #[serde(skip)]
    position: i64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"id": "order-1042", "limit": "monthly", "count": 5000, "reason": "Top-up"}))]
pub struct NewGrant {
    /// Makes a repeat harmless.
    pub id: Option<Text>,
    /// One of the tenant's quotas.
    pub limit: Name,
    /// May be negative.
    pub count: i64,
    pub reason: Option<LongText>,
}

pub async fn create(store: &Store, tenant: &TenantScope, new: NewGrant) -> Result<Created<Grant>> {
    let mut edit = tenant.edit(store, Permission::Bill).await?;
    let id = new.id.map_or_else(|| new_id("grt"), |id| id.to_string());
    if let Some(existing) = load(&mut *edit.tx, tenant, Some(&id), &Paging::default()).await?.pop()
    {
        let is_same = (&*existing.limit, existing.count) == (&*new.limit, new.count);
        return Created::existing(existing, is_same, "a grant of this id");
    }
    if new.count == 0 || !(-MAX_COUNT..=MAX_COUNT).contains(&new.count) {
        return Err(Invalid::at(
            "count",
            format!("must be from -{MAX_COUNT} to {MAX_COUNT}, and not 0"),
        )
        .into());
    }
    let record = TenantRecord::load(&mut *edit.tx, tenant.id).await?;
    let versions = plans::versions_of(&mut *edit.tx, [&record]).await?;
    let terms = record.timeline.current(edit.now);
    let mut quotas = terms.all_limits(versions.get(terms.plan_version_id));
    quotas.retain(|_, limit| matches!(limit.rule, Rule::Quota(_)));
    let Some(limit @ kontingent_domain::Limit { rule: Rule::Quota(quota), .. }) =
        quotas.get(&new.limit)
    else {
        return Err(Invalid::unknown("quota", &new.limit, quotas.keys()).within("limit").into());
    };
    let period = record.calendars.period(quota.period, edit.now);
    let grant = sqlx::query_as!(
        Grant,
        "with changed as (update tenants set revision = $11 where id = $1)
         insert into grants (tenant_id, id, limit_name, counter_id, period_start, period_end, subscription_id, count, reason,
                             created_at)
         values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
         returning id, limit_name as limit, count, reason, period_start, period_end, created_at, position",
        tenant.id.0,
        id,
        &*new.limit,
        // Enforcers of the first release match a grant to its quota by this id, and not by name.
        Counter::new(new.limit.clone(), limit.clone(), |_| None).id,
        period.start,
        Some(period.end).filter(|end| *end != Time::END),
        terms.id.0,
        new.count,
        new.reason.as_deref(),
        edit.now,
        edit.revision,
    )
    .fetch_one(&mut *edit.tx)
    .await?;
    edit.changes.push(Change::new("grant", &grant.id, None, Some(&grant)).of_tenant(tenant.id));
    edit.commit().await?;
    Ok(Created::new(grant))
}

pub async fn list(store: &Store, tenant: &TenantScope, paging: &Paging) -> Result<Page<Grant>> {
    Ok(paging.page(load(&store.postgres.pool, tenant, None, paging).await?, |grant| grant.position))
}

async fn load(
    from: impl PgExecutor<'_>,
    tenant: &TenantScope,
    id: Option<&str>,
    paging: &Paging,
) -> Result<Vec<Grant>> {
    let grants = sqlx::query_as!(
        Grant,
        "select id, limit_name as limit, count, reason, period_start, period_end, created_at, position from grants
         where tenant_id = $1 and ($2::text is null or id = $2) and position > $3 order by position limit $4",
        tenant.id.0,
        id,
        paging.after()?.unwrap_or(0_i64),
        paging.rows_to_fetch()?,
    );
    Ok(grants.fetch_all(from).await?)
}
