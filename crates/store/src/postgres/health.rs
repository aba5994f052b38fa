//! What the catalog's feed last saw of Postgres.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

/// While Postgres is read-only, a connection is used for this long.
const RENEWAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Health {
    pub(super) away: watch::Sender<bool>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    is_read_only: bool,
    last_read_only: Option<Instant>,
    catalog_locked_for: Duration,
}

impl Health {
    /// Returns whether that is news.
    pub fn set_down(&self, away: bool) -> bool {
        self.away.send_if_modified(|known| std::mem::replace(known, away) != away)
    }

    pub fn note(&self, is_read_only: bool, catalog_locked_for: Duration) {
        let mut seen = self.seen.lock();
        match (seen.is_read_only, is_read_only) {
            (false, true) => tracing::warn!("Postgres is read-only; usage is kept until it is not"),
            (true, false) => tracing::info!("Postgres takes writes again"),
            _ => {}
        }
        let last_read_only = is_read_only.then(Instant::now).or(seen.last_read_only);
        *seen = Seen { is_read_only, last_read_only, catalog_locked_for };
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.seen.lock().is_read_only
    }

    pub(super) fn catalog_locked_for(&self) -> Duration {
        self.seen.lock().catalog_locked_for
    }

    /// A session stays read-only after the database no longer is, or after its name has come to
    /// mean another server. So one that is as old as the last such sighting is not used again.
    pub(super) fn may_be_read_only(&self, age: Duration) -> bool {
        let seen = self.seen.lock();
        seen.last_read_only.is_some_and(|at| at.elapsed() < age)
            && (age > RENEWAL || !seen.is_read_only)
    }
}
