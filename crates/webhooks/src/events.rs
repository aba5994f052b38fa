//! Events for webhooks. Each is written in the transaction that makes it true.

use kontingent_domain::{TenantId, Time};
use kontingent_store::new_id;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::PgConnection;
use utoipa::ToSchema;

/// Those of an event's data that a tenant's deletion erases.
pub const PERSONAL_FIELDS: [&str; 4] = ["tenant", "name", "user", "limit"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(as = WebhookEventType)]
pub enum EventType {
    #[serde(rename = "quota.alert")]
    QuotaAlert,
    #[serde(rename = "quota.spent")]
    QuotaSpent,
    #[serde(rename = "plan.changed")]
    PlanChanged,
    #[serde(rename = "trial.ended")]
    TrialEnded,
    #[serde(rename = "key.created")]
    KeyCreated,
    #[serde(rename = "key.revoked")]
    KeyRevoked,
    #[serde(rename = "statement.finalized")]
    StatementFinalized,
}

impl EventType {
    pub const ALL: [Self; 7] = [
        Self::QuotaAlert,
        Self::QuotaSpent,
        Self::PlanChanged,
        Self::TrialEnded,
        Self::KeyCreated,
        Self::KeyRevoked,
        Self::StatementFinalized,
    ];
}

#[derive(Debug, Serialize)]
pub struct Event {
    pub kind: EventType,
    pub tenant: TenantId,
    /// It gets `tenant` and `tenant_id`.
    pub data: Value,
}

/// Adds a delivery for each webhook that wants the event.
pub async fn publish(
    connection: &mut PgConnection,
    events: &[Event],
    now: Time,
) -> sqlx::Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let row = |Event { kind, tenant, data }: &Event| {
        let id = new_id("evt");
        json!({"id": id, "type": kind, "tenant_id": tenant, "data": data})
    };
    sqlx::query!(
        "insert into deliveries (webhook_id, id, type, tenant_id, data, created_at, due_at)
         select w.id, e.id, type, t.id, data || jsonb_build_object('tenant', t.name, 'tenant_id', public_id), $2, $2
         from jsonb_populate_recordset(null::deliveries, $1) with ordinality e
         join (select * from webhooks for key share) w on enabled and (events is null or type = any(events))
         join tenants t on t.id = e.tenant_id
         order by ordinality",
        events.iter().map(row).collect::<Value>(),
        now,
    )
    .execute(connection)
    .await
    .map(drop)
}

/// Takes the personal fields out of a deleted tenant's events.
pub async fn erase(connection: &mut PgConnection, tenant: TenantId) -> sqlx::Result<()> {
    sqlx::query!(
        "update deliveries set data = data || (
             select jsonb_object_agg(key, null) from jsonb_object_keys(data) as key where key = any($2)
         )
         where tenant_id = $1 and jsonb_strip_nulls(data) ?| $2",
        tenant.0,
        &PERSONAL_FIELDS.map(String::from),
    )
    .execute(connection)
    .await
    .map(drop)
}
