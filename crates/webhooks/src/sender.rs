//! Sends queued deliveries to webhooks, with retries. Each request is signed as the Standard
//! Webhooks specification says.

use std::sync::Arc;

use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::STANDARD};
use foldhash::HashSet;
use futures_util::future::join_all;
use kontingent_domain::{Duration, Time};
use kontingent_store::{Keyring, Store};
use parking_lot::Mutex;
use reqwest::{Client, redirect};
use serde_json::{Value, json};

use crate::{DeliveryAttempt, DeliveryStatus, TargetPolicy, root_cause, targets::GuardedResolver};

/// The seconds to wait after each failure in a row. They add up to a little over three days, after
/// which the delivery has failed.
const RETRY_WAITS_S: [i64; 10] = [5, 30, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400];
const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);
/// From one worker to one webhook.
const MAX_CONCURRENT_REQUESTS: i64 = 16;
const LOG_RETENTION: Duration = Duration::days(90);

pub struct WebhookSender {
    store: Store,
    keyring: Keyring,
    targets: TargetPolicy,
    client: std::sync::OnceLock<Result<Client, String>>,
    /// The ids of the webhooks that have a task sending to them.
    busy: Mutex<HashSet<String>>,
}

/// A delivery that other workers leave alone for 30 seconds.
struct ClaimedDelivery {
    id: String,
    r#type: String,
    data: Value,
    created_at: Time,
    failures: i32,
    url: String,
    secret: Vec<u8>,
}

impl WebhookSender {
    pub fn new(store: Store, keyring: Keyring, targets: TargetPolicy) -> Arc<Self> {
        Arc::new(Self {
            store,
            keyring,
            targets,
            client: Default::default(),
            busy: Mutex::default(),
        })
    }

    /// Starts a task for each webhook that has deliveries due, so that a slow receiver delays no
    /// other.
    pub async fn dispatch(self: Arc<Self>) -> sqlx::Result<()> {
        let waiting = sqlx::query_scalar!(
            "select id from webhooks w where enabled and exists (
                 select from deliveries where webhook_id = w.id and status = 'pending' and (due_at <= $1 or due_at_real <= now())
                 offset 0
             )",
            self.store.clock.now(),
        );
        for webhook in waiting.fetch_all(&self.store.postgres.pool).await? {
            if self.busy.lock().insert(webhook.clone()) {
                let sender = self.clone();
                tokio::spawn(async move {
                    if let Err(error) = sender.drain(&webhook).await {
                        tracing::warn!(%error, webhook, "cannot keep the log of deliveries");
                    }
                    sender.busy.lock().remove(&webhook);
                });
            }
        }
        Ok(())
    }

    /// Sends to one webhook until nothing more is due.
    async fn drain(&self, webhook: &str) -> sqlx::Result<()> {
        loop {
            let claimed = sqlx::query_as!(
                ClaimedDelivery,
                "with due as materialized (
                     select id from deliveries
                     where webhook_id = $1 and status = 'pending' and (due_at <= $2 or due_at_real <= now()) and leased_until < now()
                     order by due_at, position limit $3 for update skip locked
                 )
                 update deliveries d set leased_until = now() + interval '30 seconds' from webhooks w, due
                 where w.id = $1 and enabled and d.webhook_id = $1 and d.id = due.id
                 returning d.id, type, data, d.created_at, failures, url, secret",
                webhook,
                self.store.clock.now(),
                MAX_CONCURRENT_REQUESTS,
            );
            let claimed = claimed.fetch_all(&self.store.postgres.pool).await?;
            if claimed.is_empty() {
                return Ok(());
            }
            join_all(claimed.iter().map(|delivery| self.deliver(webhook, delivery)))
                .await
                .into_iter()
                .collect::<sqlx::Result<()>>()?;
        }
    }

    /// Makes one attempt, records it with the 19 before it, and schedules any retry.
    async fn deliver(&self, webhook: &str, delivery: &ClaimedDelivery) -> sqlx::Result<()> {
        let answer = self.send(webhook, delivery).await;
        let (now, wait) =
            (self.store.clock.now(), RETRY_WAITS_S.get(delivery.failures as usize).copied());
        let status = match answer {
            Ok(200..300) => DeliveryStatus::Delivered,
            _ if wait.is_some() => DeliveryStatus::Pending,
            _ => DeliveryStatus::Failed,
        };
        let attempt =
            DeliveryAttempt { at: now, status: answer.as_ref().ok().copied(), error: answer.err() };
        sqlx::query!(
            "update deliveries set status = $3, failures = failures + 1, leased_until = '-infinity',
                 attempts = jsonb_path_query_array(attempts || $4, '$[last - 19 to last]'),
                 due_at = $5, due_at_real = now() + $6::bigint * interval '1 second'
             where webhook_id = $1 and id = $2",
            webhook,
            delivery.id,
            status as _,
            kontingent_store::json(&attempt),
            now + Duration(wait.unwrap_or(0) * 1000),
            wait.unwrap_or(0),
        )
        .execute(&self.store.postgres.pool)
        .await
        .map(drop)
    }

    /// Returns the receiver's HTTP status. The body of its answer is never read.
    async fn send(&self, webhook: &str, delivery: &ClaimedDelivery) -> Result<u16, String> {
        let url = self.targets.check_url(&delivery.url)?;
        let secret =
            self.keyring.open(webhook, &delivery.secret).map_err(|error| error.to_string())?;
        let body = json!({
            "id": delivery.id,
            "type": delivery.r#type,
            "timestamp": delivery.created_at,
            "data": delivery.data,
        })
        .to_string();
        let sent_at = self.store.clock.real().0 / 1000;
        let signature = hmac::sign(
            &hmac::Key::new(hmac::HMAC_SHA256, &secret),
            format!("{}.{sent_at}.{body}", delivery.id).as_bytes(),
        );
        let request = self
            .client()?
            .post(url)
            .header("content-type", "application/json")
            .header("webhook-id", &delivery.id);
        let request = request
            .header("webhook-timestamp", sent_at)
            .header("webhook-signature", format!("v1,{}", STANDARD.encode(signature)));
        Ok(request.body(body).send().await.map_err(root_cause)?.status().as_u16())
    }

    fn client(&self) -> Result<&Client, String> {
        // A proxy would resolve names itself, and so bypass `GuardedResolver`.
        let builder = || {
            Client::builder()
                .no_proxy()
                .redirect(redirect::Policy::none())
                .dns_resolver(GuardedResolver(self.targets))
        };
        self.client
            .get_or_init(|| {
                builder().timeout(TIMEOUT).user_agent("Kontingent").build().map_err(root_cause)
            })
            .as_ref()
            .map_err(Clone::clone)
    }

    pub async fn forget_old_deliveries(&self) -> sqlx::Result<()> {
        sqlx::query!(
            "delete from deliveries where created_at < $1 and status <> 'pending'",
            self.store.clock.now() - LOG_RETENTION
        )
        .execute(&self.store.postgres.pool)
        .await
        .map(drop)
    }
}
