//! Takes events from the outbox to webhooks, signed as Standard Webhooks has it.

use std::{error::Error as _, net::SocketAddr, sync::Arc};

use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::STANDARD};
use foldhash::HashSet;
use futures_util::future::join_all;
use kontingent_domain::{Duration, Time};
use kontingent_store::{Keyring, Store};
use parking_lot::Mutex;
use reqwest::{Client, dns, redirect};
use serde_json::{Value, json};

use crate::{Attempt, DeliveryStatus, Targets};

/// After each failure in a row. With the last, a little over three days have passed.
const WAITS_S: [i64; 10] = [5, 30, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400];
const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);
/// To one webhook, from one worker.
const AT_ONCE: i64 = 16;
const KEEP_LOG: Duration = Duration::days(90);

pub struct WebhookSender {
    store: Store,
    keyring: Keyring,
    targets: Targets,
    client: std::sync::OnceLock<Result<Client, String>>,
    /// The webhooks that a task of their own is sending to.
    busy: Mutex<HashSet<String>>,
}

struct Claimed {
    id: String,
    r#type: String,
    data: Value,
    created_at: Time,
    failures: i32,
    url: String,
    secret: Vec<u8>,
}

impl WebhookSender {
    pub fn new(store: Store, keyring: Keyring, targets: Targets) -> Arc<Self> {
        Arc::new(Self {
            store,
            keyring,
            targets,
            client: Default::default(),
            busy: Mutex::default(),
        })
    }

    /// Starts sending to each webhook that has something due, so that a slow one delays no other.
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

    async fn drain(&self, webhook: &str) -> sqlx::Result<()> {
        loop {
            let claimed = sqlx::query_as!(
                Claimed,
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
                AT_ONCE,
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

    async fn deliver(&self, webhook: &str, delivery: &Claimed) -> sqlx::Result<()> {
        let answer = self.send(webhook, delivery).await;
        let (now, wait) =
            (self.store.clock.now(), WAITS_S.get(delivery.failures as usize).copied());
        let status = match answer {
            Ok(200..300) => DeliveryStatus::Delivered,
            _ if wait.is_some() => DeliveryStatus::Pending,
            _ => DeliveryStatus::Failed,
        };
        let attempt =
            Attempt { at: now, status: answer.as_ref().ok().copied(), error: answer.err() };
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

    /// Returns the receiver's status. Its body is never read.
    async fn send(&self, webhook: &str, delivery: &Claimed) -> Result<u16, String> {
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
        // A proxy would look names up itself, past the guard.
        let builder = || {
            Client::builder()
                .no_proxy()
                .redirect(redirect::Policy::none())
                .dns_resolver(Guarded(self.targets))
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
            self.store.clock.now() - KEEP_LOG
        )
        .execute(&self.store.postgres.pool)
        .await
        .map(drop)
    }
}

/// Without the URL, which may hold a secret.
pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(error.source(), |cause| (*cause).source())
        .last()
        .map_or_else(|| error.to_string(), ToString::to_string)
}

/// Judges the very addresses that are then connected to.
struct Guarded(Targets);

impl dns::Resolve for Guarded {
    fn resolve(&self, name: dns::Name) -> dns::Resolving {
        let targets = self.0;
        Box::pin(async move {
            let addresses: Vec<SocketAddr> =
                tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if !addresses.iter().all(|address| targets.allow(address.ip())) {
                return Err(Targets::REFUSAL.into());
            }
            Ok(Box::new(addresses.into_iter()) as dns::Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use dns::Resolve;

    use super::*;

    #[tokio::test]
    async fn a_name_is_judged_by_its_addresses() {
        let resolve = |allow_private| {
            Guarded(Targets { allow_private }).resolve("localhost".parse().unwrap())
        };
        assert_eq!(resolve(false).await.err().unwrap().to_string(), Targets::REFUSAL);
        assert!(resolve(true).await.unwrap().all(|address| address.ip().is_loopback()));
    }
}
