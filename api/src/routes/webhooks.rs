//! Webhooks and their deliveries.

use axum::{Json, http::StatusCode};
use kontingent_http::{Allowed, JsonBody, may};
use kontingent_identity::Actor;
use kontingent_store::{Page, Paging};
use kontingent_webhooks::{self as webhooks, Delivery, DeliveryFilter, Webhook, WebhookChange};

use crate::{
    Result, State,
    extract::{Path, Query, SecondPath},
    reply::{CreatedReply, created_reply},
};

/// List webhooks
#[utoipa::path(get, path = "/v1/webhooks", tag = "Webhooks",
    params(Paging), responses((status = 200, body = Page<Webhook>)))]
pub async fn list_webhooks(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Read>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Webhook>>> {
    Ok(Json(webhooks::list(&api.store, &actor, &paging).await?))
}

/// Create a webhook
///
/// Only this answer has the `secret` that signs its events, as Standard Webhooks has it.
#[utoipa::path(post, path = "/v1/webhooks", tag = "Webhooks",
    request_body = ref("#/components/schemas/NewWebhook"), responses((status = 201, body = Webhook)))]
pub async fn create_webhook(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Administer>,
    JsonBody(new): JsonBody<WebhookChange>,
) -> CreatedReply<Webhook> {
    created_reply(webhooks::create(&api.store, &actor, &api.keyring, api.targets, new).await?)
}

/// Read a webhook
#[utoipa::path(get, path = "/v1/webhooks/{webhook}", tag = "Webhooks",
    responses((status = 200, body = Webhook)))]
pub async fn get_webhook(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Read>,
    Path(id): Path,
) -> Result<Json<Webhook>> {
    Ok(Json(webhooks::get(&api.store, &actor, &id).await?))
}

/// Change a webhook
#[utoipa::path(patch, path = "/v1/webhooks/{webhook}", tag = "Webhooks",
    request_body = WebhookChange, responses((status = 200, body = Webhook)))]
pub async fn update_webhook(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Administer>,
    Path(id): Path,
    JsonBody(change): JsonBody<WebhookChange>,
) -> Result<Json<Webhook>> {
    Ok(Json(webhooks::update(&api.store, &actor, api.targets, &id, change).await?))
}

/// Delete a webhook, with its deliveries
#[utoipa::path(delete, path = "/v1/webhooks/{webhook}", tag = "Webhooks",
    responses((status = 204)))]
pub async fn delete_webhook(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Administer>,
    Path(id): Path,
) -> Result<StatusCode> {
    webhooks::delete(&api.store, &actor, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Send an event of the type `webhook.test`
#[utoipa::path(post, path = "/v1/webhooks/{webhook}/test", tag = "Webhooks",
    responses((status = 200, body = Delivery)))]
pub async fn test_webhook(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Administer>,
    Path(id): Path,
) -> Result<Json<Delivery>> {
    Ok(Json(webhooks::send_test(&api.store, &actor, &id).await?))
}

/// List a webhook's deliveries
///
/// Newest first.
#[utoipa::path(get, path = "/v1/webhooks/{webhook}/deliveries", tag = "Webhooks",
    params(DeliveryFilter, Paging), responses((status = 200, body = Page<Delivery>)))]
pub async fn list_deliveries(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Read>,
    Path(id): Path,
    Query(filter): Query<DeliveryFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Delivery>>> {
    Ok(Json(webhooks::list_deliveries(&api.store, &actor, &id, &filter, &paging).await?))
}

/// Send an event again
///
/// Under the same id, and with all of its retries.
#[utoipa::path(post, path = "/v1/webhooks/{webhook}/deliveries/{id}/redeliver", tag = "Webhooks",
    responses((status = 200, body = Delivery)))]
pub async fn redeliver(
    api: State,
    Allowed(actor, _): Allowed<Actor, may::Administer>,
    Path(webhook): Path,
    Path(id): SecondPath,
) -> Result<Json<Delivery>> {
    Ok(Json(webhooks::redeliver(&api.store, &actor, &webhook, &id).await?))
}
