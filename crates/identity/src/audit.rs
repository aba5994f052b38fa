//! Reading the audit log: who changed what. `Edit` writes it.

use kontingent_domain::{LongText, Text, Time};
use kontingent_store::{Page, Paging, Result, Store, search_pattern};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::{Actor, Permission};

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = AuditEntry)]
pub struct Entry {
    pub id: String,
    pub at: Time,
    #[schema(example = "token tok_5f0c2a9e7b314d68 (billing-sync)")]
    pub actor: String,
    #[schema(example = "plan")]
    pub kind: String,
    pub name: String,
    pub tenant: Option<String>,
    pub tenant_id: Option<String>,
    /// Null where it was created, or has been erased.
    #[schema(value_type = Option<Object>)]
    pub before: Option<Value>,
    #[schema(value_type = Option<Object>)]
    pub after: Option<Value>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Such as `plan`, `tenant` or `key`.
    pub kind: Option<Text>,
    pub name: Option<Text>,
    /// A tenant's name or id.
    pub tenant: Option<Text>,
    /// A part of the actor, in any case.
    pub actor: Option<LongText>,
    pub from: Option<Time>,
    pub to: Option<Time>,
}

/// Newest first.
pub async fn list(
    store: &Store,
    actor: &Actor,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<Entry>> {
    actor.require(Permission::Read)?;
    let entries = sqlx::query_as!(
        Entry,
        r#"select a.id::text as "id!", at, actor, kind, a.name, t.name as "tenant?", public_id as "tenant_id?",
               before, after
           from audit a left join tenants t on t.id = a.tenant_id
           where a.id < $1 and at >= $3 and at < $4
               and ($5::text is null or kind = $5) and ($6::text is null or a.name = $6)
               and ($7::text is null or a.tenant_id = (
                   select id from tenants where lower(name) = lower($7) or public_id = $7 order by name = $7 desc limit 1
               ))
               and ($8::text is null or actor ~ $8)
           order by a.id desc limit $2"#,
        paging.after()?.unwrap_or(i64::MAX),
        paging.rows_to_fetch()?,
        filter.from.unwrap_or(Time::EPOCH),
        filter.to.unwrap_or(Time::END),
        filter.kind.as_deref(),
        filter.name.as_deref(),
        filter.tenant.as_deref(),
        filter.actor.as_deref().map(search_pattern),
    );
    Ok(paging.page(entries.fetch_all(&store.postgres.pool).await?, |entry| entry.id.clone()))
}
