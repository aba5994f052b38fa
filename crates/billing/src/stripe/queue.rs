//! Queues exports to Stripe. A monthly period is exported either as invoice items or as meter
//! events, never both, so that nothing is billed twice.

use kontingent_catalog::tenants::TenantRecord;
use kontingent_domain::{
    Currency, Duration, Money, StripeExport, TenantId, Time, Versions,
    bill::{DailyUsage, Draft},
};
use kontingent_store::{Store, new_id};
use serde_json::{Value, json};
use sqlx::PgConnection;

use super::ExportStatus;

/// The decimals of a currency's smallest unit in Stripe, which are not always those of ISO 4217.
fn stripe_decimals(currency: Currency) -> u32 {
    match currency.code() {
        "BIF" | "CLP" | "DJF" | "GNF" | "JPY" | "KMF" | "KRW" | "MGA" | "PYG" | "RWF" | "VND"
        | "VUV" | "XAF" | "XOF" | "XPF" => 0,
        "BHD" | "JOD" | "KWD" | "OMR" | "TND" => 3,
        _ => 2,
    }
}

/// Queues an invoice item for each line of a final statement that has an amount.
pub(crate) async fn queue_statement(
    connection: &mut PgConnection,
    tenant: &TenantRecord,
    statement_id: &str,
    number: i64,
    draft: &Draft,
    now: Time,
) -> sqlx::Result<()> {
    let Some(currency) = draft.currency else { return Ok(()) };
    let export_mode = |at| tenant.stripe.at(at).or(tenant.stripe.at(draft.period.start));
    let lines = draft.lines.iter().map(|(_, line)| line);
    let to_send = lines.filter(|line| {
        line.amount != Money::ZERO
            && export_mode(line.period_start) == Some(StripeExport::InvoiceItems)
    });
    let rows = to_send.map(|line| {
        let (export_id, amount) =
            (new_id("exp"), line.amount.in_units_of(stripe_decimals(currency)));
        let count = line.count.zip(line.counts);
        let count = count.map(|(count, counts)| format!(" ({count} {})", counts.as_str()));
        let fields = json!({
            "amount": amount.map_or(line.amount.to_string(), |amount| amount.to_string()),
            "currency": currency.code().to_lowercase(),
            "description": format!("{:.450}{}", line.description, count.unwrap_or_default()),
            "period[start]": line.period_start.0 / 1000,
            // Stripe's end is inclusive.
            "period[end]": (line.period_end.0 / 1000 - 1).max(line.period_start.0 / 1000),
            "metadata[kontingent_statement]": number,
            "metadata[kontingent_export]": export_id,
        });
        let (status, error) = match amount {
            Some(_) => (ExportStatus::Pending, None),
            None => {
                (ExportStatus::Refused, Some("Stripe has no unit as small as this amount needs"))
            }
        };
        json!({
            "id": export_id,
            "statement_id": statement_id,
            "period_start": draft.period.start,
            "fields": fields,
            "status": status,
            "last_error": error,
        })
    });
    insert(connection, tenant.id, rows.collect(), now).await
}

/// Queues a meter event for the units that each period has gained since its last one. A refund is
/// not sent: instead, the same amount of the period's later usage is held back. The tenant must be
/// locked.
pub(crate) async fn queue_usage(
    connection: &mut PgConnection,
    tenant: &TenantRecord,
    usage: &DailyUsage,
    now: Time,
) -> sqlx::Result<()> {
    if tenant.stripe == Default::default() {
        return Ok(());
    }
    let versions = Versions::default();
    let contract = tenant.contract(&versions);
    let billed = usage.billed_units(&contract);
    let sent = sqlx::query!(
        r#"select period_start, sum(units)::bigint as "units!" from stripe_exports
           where tenant_id = $1 and period_start >= $2 and units is not null group by 1"#,
        tenant.id.0,
        billed.keys().next().copied().unwrap_or(Time::END),
    );
    let sent = sent.fetch_all(&mut *connection).await?;
    let rows = billed.into_iter().filter_map(|(start, units)| {
        let sent = sent.iter().find(|sent| sent.period_start == start).map_or(0, |sent| sent.units);
        let is_metered = tenant.stripe.at(start) == Some(StripeExport::MeterEvents);
        (units > sent && start <= now && is_metered).then(|| {
            json!({
                "id": new_id("exp"),
                "period_start": start,
                "units": units - sent,
                "happened_at": now.min(contract.month(start).end - Duration::SECOND),
                "fields": {},
                "status": ExportStatus::Pending,
            })
        })
    });
    insert(connection, tenant.id, rows.collect(), now).await
}

/// Queues meter events for the current period and the one before. Older periods are handled when a
/// statement is closed.
pub async fn queue_recent_usage(store: &Store) -> sqlx::Result<()> {
    let (pool, now) = (&store.postgres.pool, store.clock.now());
    let metered = sqlx::query_scalar!(
        r#"select id from tenants where close_at is not null and stripe @> '[["meter_events"]]'"#
    );
    for id in metered.fetch_all(pool).await? {
        let mut tx = kontingent_ledger::begin(pool).await?;
        sqlx::query!("select from tenants where id = $1 for no key update", id)
            .execute(&mut *tx)
            .await?;
        let tenant = TenantRecord::load(&mut *tx, TenantId(id)).await?;
        let month = |at| tenant.calendars.period(kontingent_domain::Period::Month, at).start;
        let usage =
            crate::daily_usage::read(&mut tx, &tenant, month(month(now) - Duration::SECOND))
                .await?;
        queue_usage(&mut tx, &tenant, &usage, now).await?;
        tx.commit().await?;
    }
    Ok(())
}

async fn insert(
    connection: &mut PgConnection,
    tenant: TenantId,
    rows: Vec<Value>,
    now: Time,
) -> sqlx::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    sqlx::query!(
        "insert into stripe_exports (id, tenant_id, statement_id, period_start, units, happened_at, fields, status, last_error,
                                     created_at, due_at)
         select id, $2, statement_id, period_start, units, happened_at, fields, status, last_error, $3, $3
         from jsonb_populate_recordset(null::stripe_exports, $1)",
        Value::from(rows),
        tenant.0,
        now,
    )
    .execute(connection)
    .await
    .map(drop)
}
