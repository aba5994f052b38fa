//! Lists a plan's versions, and describes them for comparison.

use std::collections::BTreeMap;

use kontingent_domain::{ListedPrices, Name, Plan, PlanVersion, PriceList, Time, Versions};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Page, Paging, Result, Store, json};
use serde::Serialize;
use serde_json::Value;
use sqlx::types::Json;
use utoipa::ToSchema;

use super::{
    load::unknown_plan,
    load::{first_prices, has_listed_charge},
};

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = PlanVersion)]
pub struct Version {
    pub version: i32,
    pub created_at: Time,
    /// The version that it was made from, if the console changed only that one's limits.
    pub copy_of: Option<i32>,
    /// How many are on it now.
    pub tenant_count: i64,
    /// How many a pending change will move to it.
    pub pending_count: i64,
    /// What each operation costs on it. One that was added later has its first cost.
    pub operation_costs: BTreeMap<Name, i64>,
    /// The operations' listed prices on it. Empty unless it has a `listed` charge.
    #[schema(value_type = BTreeMap<Name, ListedPrices>)]
    pub operation_prices: PriceList,
    #[serde(flatten)]
    pub definition: Plan,
}

/// A version as people compare it with another: the definition, and the cost of every operation.
pub fn describe(definition: &Plan, costs: &BTreeMap<Name, i64>) -> Value {
    let mut description = json(definition);
    description["costs"] = json(costs);
    description
}

/// Oldest first.
pub async fn list_versions(
    store: &Store,
    actor: &Actor,
    plan: &Name,
    paging: &Paging,
) -> Result<Page<Version>> {
    actor.require(Permission::Read)?;
    let rows = sqlx::query!(
        r#"select to_jsonb(v) as "version!: Json<PlanVersion>", copy_of, (
               select count(*) from subscriptions s
               where plan_version_id = v.id and (starts_at <= $2 or not scheduled) and not exists (
                   select from subscriptions next
                   where next.tenant_id = s.tenant_id and (next.starts_at, next.id) > (s.starts_at, s.id)
                       and (next.starts_at <= $2 or not next.scheduled)
               )
           ) as "tenants!", (
               select count(distinct tenant_id) from subscriptions where plan_version_id = v.id and scheduled and starts_at > $2
           ) as "pending!"
           from plan_versions v where plan = $1 and version > $3 order by v.version limit $4"#,
        &**plan,
        store.clock.now(),
        paging.after()?.unwrap_or(0_i32),
        paging.rows_to_fetch()?,
    );
    let rows = rows.fetch_all(&store.postgres.pool).await?;
    if rows.is_empty() && paging.cursor.is_none() {
        return Err(unknown_plan(plan));
    }
    let mut versions = Versions::default();
    if rows.iter().any(|row| has_listed_charge(&row.version)) {
        versions.first_prices = first_prices(&store.postgres.pool, None).await?;
    }
    Ok(paging.page(rows, |row| row.version.version).map(|row| {
        let is_listed = has_listed_charge(&row.version);
        let operation_prices =
            if is_listed { versions.price_list(&row.version) } else { PriceList::new() };
        let PlanVersion { version, definition, costs, created_at, .. } = row.version.0;
        Version {
            version,
            created_at,
            copy_of: row.copy_of,
            tenant_count: row.tenants,
            pending_count: row.pending,
            operation_costs: costs,
            operation_prices,
            definition,
        }
    }))
}
