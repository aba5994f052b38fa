//! Counts the work that is waiting for a worker or for a person, across all crates' tables.

use kontingent_domain::Time;
use sqlx::PgPool;

#[derive(Debug)]
pub struct Backlog {
    /// Whether anything has ever been posted.
    pub has_usage: bool,
    /// Ledger lines that Postgres rejected.
    pub set_aside_lines: i64,
    /// Tenants whose statement failed to close.
    pub unclosable_tenants: i64,
    /// When the most overdue statement should have been closed.
    pub closing_due_since: Option<Time>,
    pub pending_deliveries: i64,
    pub pending_stripe_exports: i64,
    /// Exports that Stripe refused, that are too old to send, or whose outcome is unknown.
    pub stuck_stripe_exports: i64,
}

impl Backlog {
    pub async fn read(pool: &PgPool, now: Time) -> sqlx::Result<Self> {
        sqlx::query_as!(
            Self,
            r#"select exists (select from usage) as "has_usage!",
                   (select count(*) from set_aside) as "set_aside_lines!",
                   (select count(*) from books where failure is not null) as "unclosable_tenants!",
                   (select min(close_at) from tenants where close_at <= $1) as closing_due_since,
                   (select count(*) from deliveries where status = 'pending') as "pending_deliveries!",
                   count(*) filter (where status = 'pending') as "pending_stripe_exports!",
                   count(*) filter (where status not in ('pending', 'dismissed')) as "stuck_stripe_exports!"
               from stripe_exports where status <> 'delivered'"#,
            now
        )
        .fetch_one(pool)
        .await
    }
}
