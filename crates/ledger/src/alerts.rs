//! Publishes each quota alert once per mark (such as 80%) and period, however many enforcers see
//! the quota reach that mark.

use kontingent_domain::Time;
use kontingent_store::Store;
use kontingent_webhooks::events::{self, Event};

pub struct Alert {
    /// Identifies the counter, its period and the mark.
    pub mark_hash: u128,
    pub period_end: Time,
    pub event: Event,
}

/// Publishes the webhook event of each alert that has not been published before.
pub async fn publish(store: &Store, alerts: Vec<Alert>) -> sqlx::Result<()> {
    let mut tx = crate::begin(&store.postgres.pool).await?;
    let mark_hash = |alert: &Alert| alert.mark_hash.to_be_bytes().to_vec();
    let new = sqlx::query!(
        "insert into quota_alerts (tenant_id, mark_hash, period_end)
         select * from unnest($1::bigint[], $2::bytea[], $3::timestamptz[]) order by 1, 2
         on conflict do nothing returning tenant_id, mark_hash",
        &alerts.iter().map(|alert| alert.event.tenant.0).collect::<Vec<_>>(),
        &alerts.iter().map(mark_hash).collect::<Vec<_>>(),
        alerts.iter().map(|alert| alert.period_end).collect::<Vec<_>>() as _,
    );
    let mut new: foldhash::HashSet<_> = new
        .fetch_all(&mut *tx)
        .await?
        .into_iter()
        .map(|row| (row.tenant_id, row.mark_hash))
        .collect();
    let events: Vec<_> = alerts
        .into_iter()
        .filter(|alert| new.remove(&(alert.event.tenant.0, mark_hash(alert))))
        .map(|alert| alert.event)
        .collect();
    events::publish(&mut tx, &events, store.clock.now()).await?;
    tx.commit().await
}
