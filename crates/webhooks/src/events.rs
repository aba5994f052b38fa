//! Events for webhooks. Each is written in the transaction that makes it true.

use kontingent_domain::{TenantId, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::PgConnection;
use utoipa::ToSchema;

use crate::{Catalog, new_id};

/// Those of an event's data that a tenant's deletion erases.
pub const PERSONAL_FIELDS: [&str; 4] = ["tenant", "name", "user", "limit"];
const CHANGES_PER_ROUND: i64 = 1000;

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

/// Tells of the plan changes that have taken effect. Any number of workers may.
pub async fn announce_plan_changes(catalog: &Catalog) -> sqlx::Result<()> {
    loop {
        let (mut tx, now) = (catalog.postgres.pool.begin().await?, catalog.clock.now());
        let due = sqlx::query!(
            r#"with due as (
                   update subscriptions set announced = true where (tenant_id, id) in (
                       select tenant_id, id from subscriptions where not announced and starts_at <= $1
                       order by starts_at, id limit $2 for update skip locked
                   )
                   returning *
               )
               select tenant_id as "tenant_id!", cause = 'plan_end' as "ends_trial!", jsonb_build_object(
                   'cause', cause, 'plan', v.plan, 'plan_version', v.version, 'reset_usage', reset_usage,
                   'previous_plan', before.plan, 'previous_plan_version', before.version
               ) as "data!", starts_at as "starts_at!"
               from due left join plan_versions v on v.id = plan_version_id
               left join plan_versions before on before.id = (
                   select plan_version_id from subscriptions s
                   where s.tenant_id = due.tenant_id and (s.starts_at, s.id) < (due.starts_at, due.id)
                   order by s.starts_at desc, s.id desc limit 1
               )
               order by starts_at, due.id"#,
            now,
            CHANGES_PER_ROUND,
        );
        let due = due.fetch_all(&mut *tx).await?;
        let (mut events, is_last) = (Vec::new(), due.len() < CHANGES_PER_ROUND as usize);
        for mut change in due {
            change.data["at"] = json!(change.starts_at);
            let kinds = change
                .ends_trial
                .then_some(EventType::TrialEnded)
                .into_iter()
                .chain([EventType::PlanChanged]);
            events.extend(kinds.map(|kind| Event {
                kind,
                tenant: TenantId(change.tenant_id),
                data: change.data.clone(),
            }));
        }
        publish(&mut tx, &events, now).await?;
        tx.commit().await?;
        if is_last {
            return Ok(());
        }
    }
}
