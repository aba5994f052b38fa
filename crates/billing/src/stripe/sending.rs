//! Sends queued exports to Stripe, with retries.
//!
//! An attempt is recorded before it is made. So if a worker dies, the record shows that the request
//! may have arrived. The retry is then the very same request, which Stripe recognises for a day.

use kontingent_catalog::tenants::TenantRecord;
use kontingent_domain::{Duration, StripeExport, TenantId, Time};
use kontingent_store::Store;
use serde_json::json;
use sqlx::PgPool;

use super::{
    ExportStatus, Stripe,
    attempt::{Attempt, ClaimedExport},
    client::Failure,
};

/// Stripe recognises a repeated request for 24 hours. This leaves a margin.
const IDEMPOTENCY_WINDOW: Duration = Duration(23 * Duration::HOUR.0);
/// Stripe takes a while to add an event up, and its clock is not ours.
const GRACE_MARGIN: Duration = Duration(300_000);

impl Stripe {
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
                 returning e.id, tenant_id, units, meter, happened_at, period_end, fields, customer, attempts, retries,
                     next.unanswered_since",
                now
            );
            let Some(mut export) = claimed.fetch_optional(pool).await? else { return Ok(()) };
            let (status, error) = match self.obstacle(&mut export, pool, now).await? {
                Some((status, reason)) => (status, Some(reason.to_owned())),
                None => self.send(&mut export, pool, now).await,
            };
            if let Some(error) =
                error.as_ref().filter(|_| export.attempts == 1 || status != ExportStatus::Pending)
            {
                tracing::warn!(export = export.id, error, "a record has not reached Stripe");
            }
            let wait_s = (5_i64 << (export.attempts - 1).min(10)).min(3600);
            sqlx::query!(
                "update stripe_exports set status = $2, last_error = $3, unanswered_since = $4,
                     customer = case when $4::timestamptz is not null or $2::export_status = 'delivered' then customer end,
                     due_at = $5, due_at_real = now() + $6::bigint * interval '1 second',
                     happened_at = case when $2::export_status = 'delivered' then $7 else happened_at end
                 where id = $1 and status = 'pending' and attempts = $8",
                export.id,
                status,
                error.map(|error| error.replace('\0', "").chars().take(500).collect::<String>()),
                export.unanswered_since,
                now + Duration(wait_s * 1000),
                wait_s,
                export.happened_at,
                export.attempts,
            )
            .execute(pool)
            .await?;
            // Stripe is failing or rate limiting us, so leave the other exports for the next round.
            if status == ExportStatus::Pending {
                return Ok(());
            }
        }
    }

    /// Why the export must wait for a person, if it must. Usage whose invoice Stripe has finalized is
    /// moved to the present, so that the next invoice bills it.
    async fn obstacle(
        &self,
        export: &mut ClaimedExport,
        pool: &PgPool,
        now: Time,
    ) -> sqlx::Result<Option<(ExportStatus, &'static str)>> {
        let is_forgotten =
            export.unanswered_since.is_some_and(|since| since + IDEMPOTENCY_WINDOW < now);
        if is_forgotten && !export.is_invoice() {
            let reason = "an attempt went unanswered a day ago; look for it in Stripe";
            return Ok(Some((ExportStatus::Uncertain, reason)));
        }
        if export
            .period_end
            .is_some_and(|end| now > end.max(end + self.settings.grace - GRACE_MARGIN))
        {
            let tenant = TenantRecord::load(pool, TenantId(export.tenant_id)).await?;
            let is_served = tenant.deleted_at.is_none()
                && tenant.timeline.current(now).plan_version_id.is_some();
            if !is_served || tenant.stripe.at(now) != Some(StripeExport::MeterEvents) {
                let status = match export.unanswered_since {
                    Some(_) => ExportStatus::Uncertain,
                    None => ExportStatus::TooOld,
                };
                return Ok(Some((
                    status,
                    "Stripe has finalized that period's invoice, and no other will follow",
                )));
            }
            export.happened_at = Some(now);
        }
        Ok(None)
    }

    /// Returns the export's new status, and the error if there was one. `Pending` means a retry.
    async fn send(
        &self,
        export: &mut ClaimedExport,
        pool: &PgPool,
        now: Time,
    ) -> (ExportStatus, Option<String>) {
        let Some(customer) = &export.customer else {
            return (ExportStatus::Refused, Some("the tenant has no `billing_reference`".into()));
        };
        let attempt = Attempt { export: &*export, customer, now };
        let sent = match export.happened_at {
            Some(at) => self.send_meter_event(&attempt, at).await,
            None if export.is_invoice() => self.send_invoice(&attempt, pool).await,
            None => {
                let mut item = export.fields.clone();
                item["customer"] = json!(customer);
                self.post(&["v1", "invoiceitems"], &item, attempt.key("")).await.map(drop)
            }
        };
        match sent {
            Ok(()) => (ExportStatus::Delivered, None),
            Err(Failure::NotProcessed(reason)) => (ExportStatus::Pending, Some(reason)),
            Err(Failure::Unanswered(reason)) => {
                export.unanswered_since = export.unanswered_since.or(Some(now));
                (ExportStatus::Pending, Some(reason))
            }
            Err(Failure::Refused(reason) | Failure::NotFound(reason))
                if export.unanswered_since.is_some() =>
            {
                (ExportStatus::Uncertain, Some(reason))
            }
            Err(Failure::Refused(reason) | Failure::NotFound(reason)) => {
                (ExportStatus::Refused, Some(reason))
            }
        }
    }
}
