//! Making statements final. A tenant is locked while that is done, and all of it is one
//! transaction, so any number of workers may, and may die at any point.

use std::time::Instant;

use kontingent_catalog::tenants;
use kontingent_domain::{Duration, TenantId, Time, TooLarge};
use kontingent_ledger::USAGE_AFTER_DELETION;
use kontingent_store::{Store, json};
use kontingent_webhooks::events::{self, Event, EventType};
use serde_json::json;
use sqlx::{Connection, PgConnection};

use super::{
    billing_state::{Books, Made, Reach},
    late_usage,
};
use crate::stripe;

const TENANTS_PER_TRANSACTION: i64 = 20;
/// Until a tenant whose statement cannot be made is tried again.
const RETRY: Duration = Duration(300_000);

#[derive(Debug, thiserror::Error)]
enum Unclosed {
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error(transparent)]
    Postgres(#[from] sqlx::Error),
}

/// A statement is due `grace` after its period's end, so that usage on its way is in it.
pub async fn close_due(store: &Store, grace: Duration) -> sqlx::Result<()> {
    loop {
        let (began, now) = (Instant::now(), store.clock.now());
        late_usage::raise_threshold(&store.postgres.pool, now).await?;
        let begin = "begin; set local idle_in_transaction_session_timeout = '30s';
            set local enable_seqscan = off; set local plan_cache_mode = auto";
        let mut tx = store.postgres.pool.begin_with(begin).await?;
        let due = sqlx::query_scalar!(
            r#"select id as "id: TenantId" from tenants where close_at <= $1 order by close_at limit $2
               for no key update skip locked"#,
            now,
            TENANTS_PER_TRANSACTION,
        );
        let due = due.fetch_all(&mut *tx).await?;
        if due.is_empty() {
            return tx.commit().await;
        }
        for tenant in due {
            let mut savepoint = tx.begin().await?;
            match close(&mut savepoint, tenant, now, grace).await {
                Ok(()) => savepoint.commit().await?,
                Err(failure) => {
                    savepoint.rollback().await?;
                    report(&mut tx, tenant, &failure, now).await?;
                }
            }
        }
        tx.commit().await?;
        // Checks and postings share Postgres and the cores with this.
        tokio::time::sleep(began.elapsed()).await;
    }
}

async fn close(
    connection: &mut PgConnection,
    tenant: TenantId,
    now: Time,
    grace: Duration,
) -> Result<(), Unclosed> {
    let mut books = Books::load(connection, tenant, Reach::Changes).await?;
    let due_at = |books: &Books| match books.next_cut() {
        cut if !cut.closes_period() => cut.at,
        cut => cut.at + grace,
    };
    let mut has_billed_usage = false;
    while due_at(&books) <= now {
        has_billed_usage |= books.next_cut().closes_period();
        for made in books.advance()? {
            finalize(connection, &books, &made, now).await?;
        }
    }
    if has_billed_usage {
        books.late.delete(connection, tenant).await?;
    }
    stripe::queue_usage(connection, &books.tenant, &books.ledger, now).await?;
    let is_over = books
        .tenant
        .deleted_at
        .is_some_and(|deleted| deleted + USAGE_AFTER_DELETION < books.book.closed_until);
    tenants::set_close_at(connection, tenant, (!is_over).then(|| due_at(&books))).await?;
    sqlx::query!(
        "insert into books (tenant_id, last_cut, closed_until, old_step_rule_until) values ($1, $2, $3, 'epoch')
         on conflict (tenant_id) do update set last_cut = $2, closed_until = $3, failure = null",
        tenant.0,
        books.last_cut.as_ref().map(json),
        books.book.closed_until,
    )
    .execute(connection)
    .await?;
    Ok(())
}

async fn finalize(
    connection: &mut PgConnection,
    books: &Books,
    made: &Made,
    now: Time,
) -> sqlx::Result<()> {
    let (tenant, draft) = (&books.tenant, &made.draft);
    let number = sqlx::query_scalar!(
        "with next as (update statement_numbers set last = last + 1 returning last),
              adjusted as (update adjustments set statement_id = $1 where tenant_id = $2 and id = any($12))
         insert into statements (id, number, tenant_id, billing_reference, period_start, period_end, currency,
             total, lines, usage, basis, finalized_at)
         select $1, last, $2, $3, $4, $5, $6, $7::text::numeric, $8, $9, $10, $11 from next
         returning number",
        made.id,
        tenant.id.0,
        tenant.billing_reference.as_deref(),
        draft.period.start,
        draft.period.end,
        draft.currency.map(|currency| currency.code()),
        draft.total().to_string(),
        json(&made.lines()),
        json(&draft.usage),
        json(&made.basis()),
        now,
        &made.adjustments,
    )
    .fetch_one(&mut *connection)
    .await?;
    stripe::queue_statement(connection, tenant, &made.id, number, draft, now).await?;
    let data = json!({
        "statement_id": made.id, "number": number, "billing_reference": tenant.billing_reference,
        "period_start": draft.period.start, "period_end": draft.period.end, "currency": draft.currency, "total": draft.total(),
    });
    events::publish(
        connection,
        &[Event { kind: EventType::StatementFinalized, tenant: tenant.id, data }],
        now,
    )
    .await
}

async fn report(
    connection: &mut PgConnection,
    tenant: TenantId,
    failure: &Unclosed,
    now: Time,
) -> sqlx::Result<()> {
    tracing::error!(%failure, tenant_id = tenant.0, "cannot close a tenant's statement; `kontingent verify` names it");
    tenants::set_close_at(connection, tenant, Some(now + RETRY)).await?;
    sqlx::query!(
        "insert into books (tenant_id, closed_until, failure, old_step_rule_until) values ($1, 'epoch', $2, 'epoch')
         on conflict (tenant_id) do update set failure = $2",
        tenant.0,
        failure.to_string(),
    )
    .execute(connection)
    .await
    .map(drop)
}
