//! Whether Postgres is down, read-only or locked, as the catalog's feed last found when it polled.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

/// While Postgres is read-only, a connection is replaced at this age.
const READ_ONLY_CONNECTION_LIFE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Health {
    pub(super) is_down: watch::Sender<bool>,
    last_poll: Mutex<LastPoll>,
}

#[derive(Default)]
struct LastPoll {
    is_read_only: bool,
    last_read_only: Option<Instant>,
    catalog_locked_for: Duration,
}

impl Health {
    /// Returns whether the state changed.
    pub fn set_down(&self, is_down: bool) -> bool {
        self.is_down.send_if_modified(|known| std::mem::replace(known, is_down) != is_down)
    }

    pub fn record_poll(&self, is_read_only: bool, catalog_locked_for: Duration) {
        let mut last_poll = self.last_poll.lock();
        match (last_poll.is_read_only, is_read_only) {
            (false, true) => tracing::warn!("Postgres is read-only; usage is kept until it is not"),
            (true, false) => tracing::info!("Postgres takes writes again"),
            _ => {}
        }
        let last_read_only = is_read_only.then(Instant::now).or(last_poll.last_read_only);
        *last_poll = LastPoll { is_read_only, last_read_only, catalog_locked_for };
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.last_poll.lock().is_read_only
    }

    pub(super) fn catalog_locked_for(&self) -> Duration {
        self.last_poll.lock().catalog_locked_for
    }

    /// Whether to discard a connection of this age. A session stays read-only after the database
    /// takes writes again, or after a failover has moved the host name to another server. So a
    /// connection that was open when Postgres was last found read-only is not reused, except
    /// briefly while Postgres still is.
    pub(super) fn may_be_read_only(&self, age: Duration) -> bool {
        let last_poll = self.last_poll.lock();
        last_poll.last_read_only.is_some_and(|at| at.elapsed() < age)
            && (age > READ_ONLY_CONNECTION_LIFE || !last_poll.is_read_only)
    }
}
