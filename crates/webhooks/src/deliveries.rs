//! The delivery log: each event that was queued for a webhook, with the attempts to send it.

use std::collections::BTreeSet;

use kontingent_domain::{Text, Time};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Change, Edit, Error, Page, Paging, Result, Store, new_id};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{PgExecutor, types::Json};
use utoipa::{IntoParams, ToSchema};

use crate::endpoints::{self, find};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "delivery_status", rename_all = "snake_case")]
pub enum DeliveryStatus {
    Pending,
    Delivered,
    Failed,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Delivery {
    /// The event's id, sent as `webhook-id`.
    pub id: String,
    pub r#type: String,
    #[schema(value_type = Object)]
    pub data: Value,
    pub created_at: Time,
    pub status: DeliveryStatus,
    pub next_attempt_at: Option<Time>,
    /// The latest ones, oldest first.
    #[schema(value_type = Vec<DeliveryAttempt>)]
    pub attempts: Json<Vec<DeliveryAttempt>>,
    #[serde(skip)]
    position: i64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DeliveryAttempt {
    pub at: Time,
    /// The receiver's HTTP status, if it answered.
    pub status: Option<u16>,
    /// Why the receiver did not answer.
    pub error: Option<String>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeliveryFilter {
    pub status: Option<DeliveryStatus>,
    pub r#type: Option<Text>,
    /// An event's id.
    pub id: Option<Text>,
}

/// Newest first.
pub async fn list_deliveries(
    store: &Store,
    actor: &Actor,
    webhook: &str,
    filter: &DeliveryFilter,
    paging: &Paging,
) -> Result<Page<Delivery>> {
    endpoints::get(store, actor, webhook).await?;
    Ok(paging.page(load(&store.postgres.pool, webhook, filter, paging).await?, |delivery| {
        delivery.position
    }))
}

/// The ids of the webhooks whose newest event that was tried has not arrived.
pub async fn failing(store: &Store, actor: &Actor) -> Result<BTreeSet<String>> {
    actor.require(Permission::Read)?;
    let ids = sqlx::query_scalar!(
        "select id from webhooks w where (
             select status <> 'delivered' from deliveries where webhook_id = w.id and attempts <> '[]'
             order by position desc limit 1
         )"
    );
    Ok(ids.fetch_all(&store.postgres.pool).await?.into_iter().collect())
}

/// Queues an event of the type `webhook.test`.
pub async fn send_test(store: &Store, actor: &Actor, webhook: &str) -> Result<Delivery> {
    let (mut edit, id) = (begin_edit(store, actor, webhook).await?, new_id("evt"));
    sqlx::query!(
        "insert into deliveries (webhook_id, id, type, data, created_at, due_at)
         values ($1, $2, 'webhook.test', '{}', $3, $3)",
        webhook,
        id,
        edit.now,
    )
    .execute(&mut *edit.tx)
    .await?;
    audit_and_commit(edit, webhook, &id).await
}

/// Queues an event again, under the same id and with a full set of retries.
pub async fn redeliver(store: &Store, actor: &Actor, webhook: &str, id: &str) -> Result<Delivery> {
    let mut edit = begin_edit(store, actor, webhook).await?;
    sqlx::query!(
        "update deliveries set status = 'pending', failures = 0, due_at = $3, due_at_real = now()
         where webhook_id = $1 and id = $2",
        webhook,
        id,
        edit.now,
    )
    .execute(&mut *edit.tx)
    .await?;
    audit_and_commit(edit, webhook, id).await
}

/// Fails unless the webhook is enabled.
async fn begin_edit(store: &Store, actor: &Actor, webhook: &str) -> Result<Edit> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    if !find(&mut *edit.tx, webhook).await?.enabled {
        return Err(Error::Conflict("the webhook is not enabled".into()));
    }
    Ok(edit)
}

async fn audit_and_commit(mut edit: Edit, webhook: &str, id: &str) -> Result<Delivery> {
    let filter = DeliveryFilter { id: id.parse().ok(), ..DeliveryFilter::default() };
    let delivery = load(&mut *edit.tx, webhook, &filter, &Paging::default()).await?.pop();
    let delivery =
        delivery.ok_or_else(|| Error::NotFound("the webhook has no delivery of this id".into()))?;
    edit.changes.push(Change::new(
        "delivery",
        id,
        None,
        Some(&json!({"webhook": webhook, "type": delivery.r#type})),
    ));
    edit.commit().await?;
    Ok(delivery)
}

async fn load(
    executor: impl PgExecutor<'_>,
    webhook: &str,
    filter: &DeliveryFilter,
    paging: &Paging,
) -> Result<Vec<Delivery>> {
    let deliveries = sqlx::query_as!(
        Delivery,
        r#"select id, type, data, created_at, status, attempts as "attempts: _", position,
               case when status = 'pending' then due_at end as next_attempt_at
           from deliveries
           where webhook_id = $1 and position < $2 and ($4::delivery_status is null or status = $4)
               and ($5::text is null or type = $5) and ($6::text is null or id = $6)
           order by position desc limit $3"#,
        webhook,
        paging.after()?.unwrap_or(i64::MAX),
        paging.rows_to_fetch()?,
        filter.status,
        filter.r#type.as_deref(),
        filter.id.as_deref(),
    );
    Ok(deliveries.fetch_all(executor).await?)
}
