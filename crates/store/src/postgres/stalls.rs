use super::Postgres;

impl Postgres {
    /// Ends each of our own sessions that keeps another waiting for a lock, while it has itself
    /// waited five seconds for its process, which must be paused or cut off. Postgres's own limits
    /// do not reach a session that is in the middle of a message.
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
