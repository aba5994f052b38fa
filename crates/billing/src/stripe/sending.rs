//! Sends queued exports to Stripe, with retries.
//!
//! An attempt is recorded before it is made. So if a worker dies, the record shows that the request
//! may have arrived. The retry is then the very same request, which Stripe recognises for a day.

use kontingent_domain::{Duration, Time};
use kontingent_store::Store;
use kontingent_webhooks::root_cause;
use reqwest::{Client, Url, redirect};
use serde_json::{Value, json};

use super::ExportStatus;

const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(20);
/// Stripe recognises a repeated request for 24 hours. This leaves a margin.
const IDEMPOTENCY_WINDOW: Duration = Duration(23 * Duration::HOUR.0);
/// Stripe accepts usage for 35 days. This leaves a margin.
const MAX_METER_EVENT_AGE: Duration = Duration(35 * 24 * Duration::HOUR.0 - 300_000);

pub struct StripeSender {
    client: Client,
    url: Url,
    key: String,
    /// The `event_name` of a meter.
    meter: String,
}

/// A row of `stripe_exports` that other workers leave alone for 30 seconds.
struct ClaimedExport {
    id: String,
    units: Option<i64>,
    /// Set for a meter event, and `None` for an invoice item.
    happened_at: Option<Time>,
    fields: Value,
    customer: Option<String>,
    attempts: i32,
    /// The time of the first attempt that got no clear answer, and so may have arrived.
    unanswered_since: Option<Time>,
}

enum Outcome {
    /// No retry follows. It has the new status, and the error if there was one.
    Finished(ExportStatus, Option<String>),
    /// Stripe has certainly not acted on this attempt. It is retried.
    NotProcessed(String),
    /// Stripe may have acted on this attempt. It is retried as the same request.
    Unanswered(String),
}

impl StripeSender {
    pub fn new(url: Url, key: String, meter: String) -> reqwest::Result<Self> {
        let client = Client::builder()
            .redirect(redirect::Policy::none())
            .timeout(TIMEOUT)
            .user_agent("Kontingent")
            .build()?;
        Ok(Self { client, url, key, meter })
    }

    /// Sends the exports that are due. Several workers may run this at once.
    pub async fn send_due(&self, store: &Store) -> sqlx::Result<()> {
        let pool = &store.postgres.pool;
        loop {
            let now = store.clock.now();
            let claimed = sqlx::query_as!(
                ClaimedExport,
                "with next as materialized (
                     select id, unanswered_since from stripe_exports
                     where status <> 'delivered' and status = 'pending' and (due_at <= $1 or due_at_real <= now())
                     order by position limit 1 for update skip locked
                 )
                 update stripe_exports e set attempts = attempts + 1, customer = coalesce(customer, billing_reference),
                     unanswered_since = coalesce(e.unanswered_since, $1),
                     due_at = $1 + interval '30 seconds', due_at_real = now() + interval '30 seconds'
                 from next, tenants t where e.id = next.id and t.id = tenant_id
                 returning e.id, units, happened_at, fields, customer, attempts, next.unanswered_since",
                now
            );
            let Some(export) = claimed.fetch_optional(pool).await? else { return Ok(()) };
            let (status, error, unanswered_since) = match self.send(&export, now).await {
                Outcome::Finished(status, error) => (status, error, export.unanswered_since),
                Outcome::NotProcessed(error) => {
                    (ExportStatus::Pending, Some(error), export.unanswered_since)
                }
                Outcome::Unanswered(error) => {
                    (ExportStatus::Pending, Some(error), export.unanswered_since.or(Some(now)))
                }
            };
            let wait_s = (5_i64 << (export.attempts - 1).min(10)).min(3600);
            sqlx::query!(
                "update stripe_exports set status = $2, last_error = $3, unanswered_since = $4,
                     customer = case when $4::timestamptz is not null or $2::export_status = 'delivered' then customer end,
                     due_at = $5, due_at_real = now() + $6::bigint * interval '1 second'
                 where id = $1 and status = 'pending'",
                export.id,
                status,
                error.map(|error| error.replace('\0', "").chars().take(500).collect::<String>()),
                unanswered_since,
                now + Duration(wait_s * 1000),
                wait_s,
            )
            .execute(pool)
            .await?;
            // Stripe is failing or rate limiting us, so leave the other exports for the next round.
            if status == ExportStatus::Pending {
                return Ok(());
            }
        }
    }

    async fn send(&self, export: &ClaimedExport, now: Time) -> Outcome {
        let finished = |status, reason: &str| Outcome::Finished(status, Some(reason.into()));
        if export.unanswered_since.is_some_and(|since| since + IDEMPOTENCY_WINDOW < now) {
            return finished(
                ExportStatus::Uncertain,
                "an attempt went unanswered a day ago; look for it in Stripe",
            );
        } else if export.happened_at.is_some_and(|at| at + MAX_METER_EVENT_AGE < now) {
            return finished(ExportStatus::TooOld, "Stripe takes no usage from over 35 days ago");
        }
        let Some(customer) = &export.customer else {
            return finished(ExportStatus::Refused, "the tenant has no `billing_reference`");
        };
        let (path, mut fields) = match export.happened_at {
            Some(at) => (
                "billing/meter_events",
                json!({
                    "event_name": self.meter, "identifier": export.id, "timestamp": at.0 / 1000,
                    "payload[stripe_customer_id]": customer, "payload[value]": export.units,
                }),
            ),
            None => ("invoiceitems", export.fields.clone()),
        };
        let mut request = self
            .client
            .post(format!("{}/v1/{path}", self.url.as_str().trim_end_matches('/')))
            .bearer_auth(&self.key);
        if export.happened_at.is_none() {
            fields["customer"] = json!(customer);
            // Stripe would replay a refusal too, so an attempt after a refusal gets a new key.
            request = request.header(
                "Idempotency-Key",
                format!("{}-{}", export.id, export.unanswered_since.unwrap_or(now).0),
            );
        }
        let request = request.header("Content-Type", "application/x-www-form-urlencoded");
        let response = match request
            .body(serde_urlencoded::to_string(&fields).unwrap_or_default())
            .send()
            .await
        {
            Ok(response) => response,
            Err(error) if error.is_connect() || error.is_builder() => {
                return Outcome::NotProcessed(root_cause(error));
            }
            Err(error) => return Outcome::Unanswered(root_cause(error)),
        };
        let status = response.status().as_u16();
        let error = response.json::<Value>().await.unwrap_or_default()["error"].take();
        let stripe_message =
            ["code", "message"].map(|field| error[field].as_str().unwrap_or_default()).join(" ");
        // Stripe answers a repeated meter event with a 400, which is told from others by its words.
        let is_duplicate = ["duplicate", "already exists", "already_exists"]
            .iter()
            .any(|words| stripe_message.to_lowercase().contains(words));
        let reason = format!("{status} {}", stripe_message.trim());
        match status {
            200..300 => Outcome::Finished(ExportStatus::Delivered, None),
            400 if is_duplicate && export.happened_at.is_some() => {
                Outcome::Finished(ExportStatus::Delivered, None)
            }
            // Stripe's own message quotes a part of the API key, so it is not stored.
            401 | 403 => {
                Outcome::NotProcessed(format!("{status}: Stripe does not accept the key for this"))
            }
            300..400 | 429 => Outcome::NotProcessed(reason),
            409 | 500.. => Outcome::Unanswered(reason),
            _ if export.unanswered_since.is_some() => {
                Outcome::Finished(ExportStatus::Uncertain, Some(reason))
            }
            _ => Outcome::Finished(ExportStatus::Refused, Some(reason)),
        }
    }
}
