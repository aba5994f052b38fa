//! Computes and caches the figures about all tenants: those of the overview, and the lists behind it.
//!
//! With many tenants they take seconds, and no page waits for that. It shows the last figures with
//! their time, or says that there are none yet, while new ones are computed in the background.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use kontingent_billing::overview::{Overview, TenantFigures};
use kontingent_catalog::tenants;
use kontingent_domain::{Counter, TenantId, Time};
use kontingent_enforcer::{Enforcer, QuotaLevel};
use kontingent_identity::Actor;
use kontingent_store::Store;

use crate::Result;

/// With no more tenants than this, each visit computes afresh, unless that was `SLOW` the last time.
const FEW_TENANTS: i64 = 100;
const SLOW: Duration = Duration::from_secs(2);
/// Otherwise a visit starts a refresh once the figures are this many times older than they took.
const REFRESH_AGE_FACTOR: u32 = 10;
/// Older figures are not shown.
const MAX_AGE: kontingent_domain::Duration = kontingent_domain::Duration::QUARTER_HOUR;

pub struct OverviewCache {
    store: Store,
    enforcer: Arc<Enforcer>,
    latest: Mutex<Option<Arc<Computed>>>,
    /// Held by the computation in the background, of which there is one at a time.
    refreshing: Arc<tokio::sync::Mutex<()>>,
}

struct Computed {
    totals: Overview,
    /// Each tenant's fullest quota, the fullest first.
    levels: Vec<QuotaLevel>,
    as_of: Time,
    finished: Instant,
    took: Duration,
}

/// The figures, less the tenants that have been deleted since.
pub struct Figures {
    computed: Arc<Computed>,
    deleted: BTreeSet<TenantId>,
}

impl Figures {
    pub fn as_of(&self) -> Time {
        self.computed.as_of
    }

    pub fn totals(&self) -> &Overview {
        &self.computed.totals
    }

    /// The most units first.
    pub fn tenants(&self) -> impl Iterator<Item = &TenantFigures> {
        self.computed.totals.tenants.iter().filter(|tenant| !self.deleted.contains(&tenant.id))
    }

    /// The fullest quota of each tenant that has used at least this much of one, the fullest first.
    pub fn near_limit(&self, percent: i64) -> impl Iterator<Item = &QuotaLevel> {
        let levels =
            self.computed.levels.iter().filter(|level| !self.deleted.contains(&level.tenant_id));
        levels.take_while(move |level| level.percent_used() >= percent.into())
    }
}

impl OverviewCache {
    pub fn new(store: Store, enforcer: Arc<Enforcer>) -> Self {
        Self { store, enforcer, latest: Mutex::default(), refreshing: Arc::default() }
    }

    /// `None` while the first figures are being computed.
    pub async fn get(self: &Arc<Self>, actor: &Actor) -> Result<Option<Figures>> {
        let (latest, now) =
            (self.latest.lock().ok().and_then(|latest| latest.clone()), self.store.clock.now());
        let is_quick = latest.as_ref().is_none_or(|latest| latest.took < SLOW)
            && tenants::count_up_to(&self.store, FEW_TENANTS + 1).await? <= FEW_TENANTS;
        let computed = if is_quick {
            self.compute(actor).await?
        } else {
            let recent = latest.filter(|latest| (now.0 - latest.as_of.0).abs() < MAX_AGE.0);
            if recent
                .as_ref()
                .is_none_or(|recent| recent.finished.elapsed() > recent.took * REFRESH_AGE_FACTOR)
            {
                self.refresh(actor.clone());
            }
            let Some(recent) = recent else { return Ok(None) };
            recent
        };
        let deleted = tenants::deleted_since(&self.store, computed.as_of).await?;
        Ok(Some(Figures { computed, deleted: deleted.into_iter().collect() }))
    }

    fn refresh(self: &Arc<Self>, actor: Actor) {
        let Ok(turn) = self.refreshing.clone().try_lock_owned() else { return };
        let cache = self.clone();
        tokio::spawn(async move {
            // A failure is logged when it is made, and the next visit tries again.
            let _ = cache.compute(&actor).await;
            drop(turn);
        });
    }

    async fn compute(&self, actor: &Actor) -> Result<Arc<Computed>> {
        let (began, as_of) = (Instant::now(), self.store.clock.now());
        let totals = Overview::read(&self.store, actor).await?;
        let ids: Vec<_> = totals.tenants.iter().map(|tenant| tenant.id).collect();
        let mut levels = self.enforcer.quota_levels(&self.store, &ids, Counter::is_visible).await?;
        let mut seen = BTreeSet::new();
        levels.retain(|level| seen.insert(level.tenant_id));
        let computed = Arc::new(Computed {
            totals,
            levels,
            as_of,
            finished: Instant::now(),
            took: began.elapsed(),
        });
        if let Ok(mut latest) = self.latest.lock() {
            *latest = Some(computed.clone());
        }
        Ok(computed)
    }
}
