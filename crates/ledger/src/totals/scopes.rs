//! The ledger totals of all counters of a quota that counts each project, key, user or operation
//! separately.

use kontingent_domain::{KeyId, OperationId, ProjectId, SubscriptionId, Text};
use serde_json::{Value, json};
use sqlx::PgPool;

use super::{
    UsageFilter,
    filter::covers,
    groups::{LineGroup, total},
    total::MAX_SUM,
};
use crate::Source;

/// A quota, and how it is split. `filter.is_per_operation` splits it by operation, and
/// `filter.operation_ids` are then all that it covers.
pub struct SplitQuota {
    pub filter: UsageFilter,
    pub by_project: bool,
    pub by_key: bool,
    pub by_user: bool,
}

/// Which of a quota's counters is meant. It has only what the quota is split by.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    pub project: Option<ProjectId>,
    pub key: Option<KeyId>,
    pub user: Option<Text>,
    pub operation: Option<OperationId>,
}

/// Each counter that has usage: its quota's position in the list, its scope, and what it has used.
pub async fn by_scope(
    pool: &PgPool,
    quotas: &[SplitQuota],
) -> sqlx::Result<Vec<(usize, Scope, i64)>> {
    if quotas.is_empty() {
        return Ok(Vec::new());
    }
    let row = |(position, SplitQuota { filter, by_project, by_key, by_user }): (
        i32,
        &SplitQuota,
    )| {
        json!({
            "position": position, "tenant_id": filter.tenant_id, "starts_at": filter.starts_at, "ends_at": filter.ends_at,
            "project_id": filter.project_id, "by_project": by_project,
            "key_id": filter.key_id, "by_key": by_key, "by_user": by_user,
        })
    };
    // A quota per user counts a check without a user by its key.
    let rows = sqlx::query!(
        r#"select f.position as "position!", sums.project_id as "project_id!", sums.key_id as "key_id!", user_id as "user_id!", operation_id as "operation!: OperationId",
               subscription_id as "subscription!: SubscriptionId", source as "source!: Source", least(requests, $2::bigint)::bigint as "requests!",
               least(quantity, $2::bigint)::bigint as "quantity!", least(units, $2::bigint)::bigint as "units!"
           from jsonb_to_recordset($1) as f (position int, tenant_id bigint, starts_at timestamptz, ends_at timestamptz,
                                             project_id int, by_project bool, key_id bigint, by_key bool, by_user bool)
           cross join lateral (
               select case when by_key or by_user and user_id = '' then u.key_id else 0 end as key_id,
                   case when by_user then user_id else '' end as user_id, case when by_project then u.project_id else 0 end as project_id,
                      operation_id, subscription_id, source,
                   sum(requests) as requests, sum(quantity) as quantity, sum(units) as units
               from usage u
               where tenant_id = f.tenant_id and quarter_hour >= f.starts_at and quarter_hour < f.ends_at
                   and (f.key_id is null or u.key_id = f.key_id) and (f.project_id is null or u.project_id = f.project_id)
               group by 1, 2, 3, 4, 5, 6
           ) sums"#,
        (0..).zip(quotas).map(row).collect::<Value>(),
        MAX_SUM,
    );
    let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
    for row in rows.fetch_all(pool).await? {
        let scope = Scope {
            project: (row.project_id != 0).then_some(ProjectId(row.project_id)),
            key: (row.key_id != 0).then_some(KeyId(row.key_id)),
            user: row.user_id.parse().ok(),
            operation: quotas[row.position as usize]
                .filter
                .is_per_operation
                .then_some(row.operation),
        };
        groups.entry((row.position as usize, scope)).or_default().push(LineGroup {
            position: row.position,
            span: 0,
            subscription: row.subscription,
            operation: row.operation,
            source: row.source,
            lines: 0,
            requests: row.requests,
            quantity: row.quantity,
            units: row.units,
        });
    }
    let used = |((position, scope), groups): ((usize, Scope), Vec<LineGroup>)| {
        let filter = &quotas[position].filter;
        let used = match scope.operation {
            None => total(filter, &groups, 0).used(),
            Some(own) if covers(&filter.operation_ids, own) => {
                total(&UsageFilter { operation_ids: Some(vec![own]), ..filter.clone() }, &groups, 0)
                    .used()
            }
            Some(_) => 0,
        };
        (used > 0).then_some((position, scope, used))
    };
    Ok(groups.into_iter().filter_map(used).collect())
}
