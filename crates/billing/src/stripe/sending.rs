//! An attempt is noted before it is made, so a worker that dies leaves a record that may have
//! arrived. Its repeat is the same request, which Stripe knows again for a day.

use kontingent_domain::{Duration, Time};
use kontingent_store::Store;
use kontingent_webhooks::root_cause;
use reqwest::{Client, Url, redirect};
use serde_json::{Value, json};

use super::ExportStatus;

const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(20);
/// Stripe's 24 hours and 35 days, less a margin.
const REMEMBERED: Duration = Duration(23 * Duration::HOUR.0);
const OLDEST: Duration = Duration(35 * 24 * Duration::HOUR.0 - 300_000);

pub struct Stripe {
    client: Client,
    url: Url,
    key: String,
    /// The `event_name` of a meter.
    meter: String,
}

struct Claimed {
    id: String,
    units: Option<i64>,
    happened_at: Option<Time>,
    fields: Value,
    customer: Option<String>,
    attempts: i32,
    /// Since when an earlier attempt may have arrived.
    unanswered_since: Option<Time>,
}

enum Outcome {
    Ended(ExportStatus, Option<String>),
    /// Stripe has not acted on this attempt.
    NotTaken(String),
    Unanswered(String),
}

impl Stripe {
    pub fn new(url: Url, key: String, meter: String) -> reqwest::Result<Self> {
        let client = Client::builder()
            .redirect(redirect::Policy::none())
            .timeout(TIMEOUT)
            .user_agent("Kontingent")
            .build()?;
        Ok(Self { client, url, key, meter })
    }

    /// Sends all that is due. Any number of workers may.
    pub async fn send_due(&self, store: &Store) -> sqlx::Result<()> {
        let pool = &store.postgres.pool;
        loop {
            let now = store.clock.now();
            let claimed = sqlx::query_as!(
                Claimed,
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
                Outcome::Ended(status, error) => (status, error, export.unanswered_since),
                Outcome::NotTaken(error) => {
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
            // Stripe is in trouble, or has had enough for now.
            if status == ExportStatus::Pending {
                return Ok(());
            }
        }
    }

    async fn send(&self, export: &Claimed, now: Time) -> Outcome {
        let ended = |status, reason: &str| Outcome::Ended(status, Some(reason.into()));
        if export.unanswered_since.is_some_and(|since| since + REMEMBERED < now) {
            return ended(
                ExportStatus::Uncertain,
                "an attempt went unanswered a day ago; look for it in Stripe",
            );
        } else if export.happened_at.is_some_and(|at| at + OLDEST < now) {
            return ended(ExportStatus::TooOld, "Stripe takes no usage from over 35 days ago");
        }
        let Some(customer) = &export.customer else {
            return ended(ExportStatus::Refused, "the tenant has no `billing_reference`");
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
            // Stripe also replays a refusal, so an attempt after one gets a key of its own.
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
                return Outcome::NotTaken(root_cause(error));
            }
            Err(error) => return Outcome::Unanswered(root_cause(error)),
        };
        let status = response.status().as_u16();
        let error = response.json::<Value>().await.unwrap_or_default()["error"].take();
        let said =
            ["code", "message"].map(|field| error[field].as_str().unwrap_or_default()).join(" ");
        let is_duplicate = ["duplicate", "already exists", "already_exists"]
            .iter()
            .any(|words| said.to_lowercase().contains(words));
        let reason = format!("{status} {}", said.trim());
        match status {
            200..300 => Outcome::Ended(ExportStatus::Delivered, None),
            400 if is_duplicate && export.happened_at.is_some() => {
                Outcome::Ended(ExportStatus::Delivered, None)
            }
            // Its message quotes a part of the key.
            401 | 403 => {
                Outcome::NotTaken(format!("{status}: Stripe does not accept the key for this"))
            }
            300..400 | 429 => Outcome::NotTaken(reason),
            409 | 500.. => Outcome::Unanswered(reason),
            _ if export.unanswered_since.is_some() => {
                Outcome::Ended(ExportStatus::Uncertain, Some(reason))
            }
            _ => Outcome::Ended(ExportStatus::Refused, Some(reason)),
        }
    }
}
