//! Keeps a paused process from blocking all others with the locks that it holds.

use super::Postgres;

impl Postgres {
    /// Ends each of Kontingent's sessions that blocks another, and whose client has been silent for
    /// five seconds, so must be paused or cut off. Postgres's own timeouts do not apply to a
    /// session that is in the middle of a protocol message.
    pub async fn end_stalled_sessions(&self) -> sqlx::Result<()> {
        let ended = sqlx::query_scalar!(
            r#"select count(pg_terminate_backend(pid)) as "count!" from pg_stat_activity
               where pid = any(array(select unnest(pg_blocking_pids(pid)) from pg_stat_activity where wait_event_type = 'Lock'))
                   and (datname, usename, application_name) = (current_database(), current_user, current_setting('application_name'))
                   and wait_event_type = 'Client' and state_change < now() - interval '5 seconds'"#
        );
        if ended.fetch_one(&self.pool).await? > 0 {
            tracing::warn!(
                "rolled back the transaction of a stalled process, which held others up"
            );
        }
        Ok(())
    }
}
