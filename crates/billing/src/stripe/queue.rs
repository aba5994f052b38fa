//! What is to be sent. A monthly period goes one way only, as invoice items or as meter events.

use kontingent_catalog::tenants::TenantRecord;
use kontingent_domain::{
    Currency, Duration, Money, StripeExport, TenantId, Time, Versions,
    bill::{DailyUsage, Draft},
};
use kontingent_store::{Store, new_id};
use serde_json::{Value, json};
use sqlx::PgConnection;

/// Stripe's own minor units, which are not always those of ISO 4217.
fn decimals(currency: Currency) -> u32 {
    match currency.code() {
        "BIF" | "CLP" | "DJF" | "GNF" | "JPY" | "KMF" | "KRW" | "MGA" | "PYG" | "RWF" | "VND"
        | "VUV" | "XAF" | "XOF" | "XPF" => 0,
        "BHD" | "JOD" | "KWD" | "OMR" | "TND" => 3,
        _ => 2,
    }
}

/// An invoice item for each line that has an amount.
pub(crate) async fn queue_statement(
    connection: &mut PgConnection,
    tenant: &TenantRecord,
    id: &str,
    number: i64,
    draft: &Draft,
    now: Time,
) -> sqlx::Result<()> {
    let Some(currency) = draft.currency else { return Ok(()) };
    let way = |at| tenant.stripe.at(at).or(tenant.stripe.at(draft.period.start));
    let lines = draft.lines.iter().map(|(_, line)| line);
    let sent = lines.filter(|line| {
        line.amount != Money::ZERO && way(line.period_start) == Some(StripeExport::InvoiceItems)
    });
    let rows = sent.map(|line| {
        let (export, amount) = (new_id("exp"), line.amount.in_units_of(decimals(currency)));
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
            "metadata[kontingent_export]": export,
        });
        let (status, error) = match amount {
            Some(_) => ("pending", None),
            None => ("refused", Some("Stripe has no unit as small as this amount needs")),
        };
        json!({
            "id": export,
            "statement_id": id,
            "period_start": draft.period.start,
            "fields": fields,
            "status": status,
            "last_error": error,
        })
    });
    insert(connection, tenant.id, rows.collect(), now).await
}

/// A meter event for what each period has gained since the last. A refund is not sent: it holds
/// back as much of the period's later usage. The tenant must be locked.
pub(crate) async fn queue_usage(
    connection: &mut PgConnection,
    tenant: &TenantRecord,
    ledger: &DailyUsage,
    now: Time,
) -> sqlx::Result<()> {
    if tenant.stripe == Default::default() {
        return Ok(());
    }
    let versions = Versions::default();
    let contract = tenant.contract(&versions);
    let billed = ledger.billed_units(&contract);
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
                "status": "pending",
            })
        })
    });
    insert(connection, tenant.id, rows.collect(), now).await
}

/// For the current period and the one before. Closing a statement looks at all others.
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
        let ledger =
            crate::daily_usage::read(&mut tx, &tenant, month(month(now) - Duration::SECOND))
                .await?;
        queue_usage(&mut tx, &tenant, &ledger, now).await?;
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
