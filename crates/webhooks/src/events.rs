//! The kinds of webhook event, and how an event is published.
//!
//! An event is stored in the same transaction as the change that it reports, so either both happen
//! or neither does.
//!
//! # Adding an event
//!
//! 1. Add a variant to [`EventType`], and to [`EventType::ALL`], from which the console's form is
//!    made. No migration is needed.
//! 2. Where the change is made, call [`publish`] with that change's transaction. For an example,
//!    see `StatementFinalized` in `crates/billing/src/statements/closing.rs`.
//! 3. If a field of the event's data can name a person, add it to [`PERSONAL_FIELDS`].
//! 4. Describe the event in `docs/reference/webhook-events.md`, and update the API's description
//!    with `UPDATE_OPENAPI=1 ./run test description`.
//! 5. Add it to `each_kind_of_event_arrives_signed_and_once` in `tests/kontingent/billing/webhooks.rs`.
//!
//! Signing, retries and the delivery log need no change. Every event is about a tenant: for one that
//! is not, first make [`Event::tenant`] optional. `kontingent_identity` cannot publish, since this
//! crate depends on it, so an event about a member is published from `kontingent_control`.

use kontingent_domain::{TenantId, Time};
use kontingent_store::new_id;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::PgConnection;
use utoipa::ToSchema;

/// The top-level fields of an event's data that are erased when its tenant is deleted.
pub const PERSONAL_FIELDS: [&str; 5] = ["tenant", "name", "user", "limit", "project"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(as = WebhookEventType)]
pub enum EventType {
    #[serde(rename = "quota.alert")]
    QuotaAlert,
    #[serde(rename = "quota.spent")]
    QuotaSpent,
    #[serde(rename = "quota.low")]
    QuotaLow,
    #[serde(rename = "budget.alert")]
    BudgetAlert,
    #[serde(rename = "budget.spent")]
    BudgetSpent,
    #[serde(rename = "credit.low")]
    CreditLow,
    #[serde(rename = "credit.spent")]
    CreditSpent,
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
    pub const ALL: [Self; 12] = [
        Self::QuotaAlert,
        Self::QuotaSpent,
        Self::QuotaLow,
        Self::BudgetAlert,
        Self::BudgetSpent,
        Self::CreditLow,
        Self::CreditSpent,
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
    /// A JSON object. [`publish`] adds the fields `tenant` and `tenant_id`.
    pub data: Value,
}

/// Queues a delivery of each event for each enabled webhook that wants it.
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

/// Sets the personal fields of a deleted tenant's events to null.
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
