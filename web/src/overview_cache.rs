//! Computes and caches the numbers on the console's home page.
//!
//! With many tenants they take seconds. The page then shows the cached ones, with their time, while
//! new ones are computed in the background.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use kontingent_billing::overview::Overview;
use kontingent_domain::Time;
use kontingent_enforcer::{Enforcer, QuotaLevel};
use kontingent_http::Problem;
use kontingent_identity::Actor;
use kontingent_store::Store;

use crate::Result;

/// If computing takes no longer than this, every visit computes afresh.
const QUICK: Duration = Duration::from_millis(100);
/// Otherwise a visit starts a refresh once the data is this many times older than it took to compute.
const MAX_AGE_FACTOR: u32 = 10;
/// For each of the page's tables.
pub const MAX_ROWS: usize = 8;
/// A tenant is near a limit once it has used this much of a quota.
pub const NEAR_PERCENT: i128 = 80;

pub struct OverviewCache {
    store: Store,
    enforcer: Arc<Enforcer>,
    latest: Mutex<Option<Arc<OverviewData>>>,
    /// Lets only one computation run at a time.
    computing: tokio::sync::Mutex<()>,
}

pub struct OverviewData {
    pub totals: Overview,
    /// The most used first.
    pub near_limit: Vec<QuotaLevel>,
    pub as_of: Time,
    computed_at: Instant,
    took: Duration,
}

impl OverviewCache {
    pub fn new(store: Store, enforcer: Arc<Enforcer>) -> Self {
        Self { store, enforcer, latest: Mutex::default(), computing: Default::default() }
    }

    pub async fn get(self: &Arc<Self>, actor: &Actor) -> Result<Arc<OverviewData>> {
        let refresh = || tokio::spawn(self.clone().compute(actor.clone()));
        match self.latest() {
            Some(cached) if cached.took > QUICK => {
                if cached.computed_at.elapsed() > cached.took * MAX_AGE_FACTOR {
                    refresh();
                }
                Ok(cached)
            }
            _ => refresh().await.map_err(Problem::internal)?,
        }
    }

    fn latest(&self) -> Option<Arc<OverviewData>> {
        self.latest.lock().ok()?.clone()
    }

    async fn compute(self: Arc<Self>, actor: Actor) -> Result<Arc<OverviewData>> {
        let asked_at = Instant::now();
        let _computing = self.computing.lock().await;
        // Another visit may have computed it while this one waited.
        if let Some(data) = self.latest().filter(|data| data.computed_at > asked_at) {
            return Ok(data);
        }
        let (began, as_of) = (Instant::now(), self.store.clock.now());
        let mut totals = Overview::read(&self.store, &actor).await?;
        let tenant_ids: Vec<_> = totals.busy.iter().map(|(id, ..)| *id).collect();
        let mut near_limit = self.enforcer.quota_levels(&actor, &tenant_ids).await?;
        near_limit.retain(|level| level.used > 0 && percent_used(level) >= NEAR_PERCENT);
        near_limit.sort_by_key(|level| -percent_used(level));
        totals.busy.truncate(MAX_ROWS);
        let (computed_at, took) = (Instant::now(), began.elapsed());
        let data = Arc::new(OverviewData { totals, near_limit, as_of, computed_at, took });
        if let Ok(mut latest) = self.latest.lock() {
            *latest = Some(data.clone());
        }
        Ok(data)
    }
}

pub fn percent_used(level: &QuotaLevel) -> i128 {
    i128::from(level.used) * 100 / i128::from(level.max.max(1))
}
