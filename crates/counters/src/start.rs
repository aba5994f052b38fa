//! Connects to each region's Redis, sees that it is the right one, and starts the background tasks.

use std::{
    slice,
    sync::{Arc, OnceLock},
};

use futures_util::future::join_all;
use kontingent_catalog::regions::{self, Regions};
use kontingent_domain::{Duration, Name};
use kontingent_store::{Clock, Installation, Store};
use parking_lot::RwLock;
use tokio::{runtime::Handle, time::sleep};

use crate::{
    Counters, RedisSettings, RegionCounters, RegionId, Unreachable, connections::Connections,
    counters::Region, homes::Homes, queue::Queue, redis_keys::RedisKeys,
    region_counters::AllRegions, unposted::UnpostedSegments,
};

const RETRY_PAUSE: std::time::Duration = std::time::Duration::from_secs(1);

#[derive(Clone)]
pub struct RegionSettings {
    /// `None` if the process is given no region. It is then in the installation's first.
    pub name: Option<Name>,
    pub redis: RedisSettings,
}

/// What a process does about regions that the installation does not know yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnknownRegions {
    /// It adds them, and marks each region's Redis as that region's.
    Add,
    Leave,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Redis(#[from] Unreachable),
    #[error(transparent)]
    Store(#[from] kontingent_store::Error),
    #[error(
        "this installation has run without regions, and none of these Redis servers is the one that it used; \
        give that one with --redis-url or --remote-redis, or if it is gone, serve once without --region"
    )]
    LacksFirstRedis,
}

impl From<sqlx::Error> for StartError {
    fn from(error: sqlx::Error) -> Self {
        Self::Store(error.into())
    }
}

/// What it takes to start a region, now or once its Redis answers.
#[derive(Clone)]
struct Starter {
    store: Store,
    installation: Installation,
    deadline: Duration,
    check_runtime: Handle,
    unknown: UnknownRegions,
    all_regions: AllRegions,
}

impl Counters {
    /// The process's own region comes first in `regions`, and only that must answer.
    ///
    /// The connections and the batching run on `check_runtime`, where the checks come from, so that
    /// no check crosses threads. The work with Postgres runs on the current runtime.
    pub async fn start(
        store: &Store,
        regions: Vec<RegionSettings>,
        unknown: UnknownRegions,
        deadline: Duration,
        check_runtime: &Handle,
    ) -> Result<Arc<Self>, StartError> {
        let starter = Starter {
            installation: Installation::load(&store.postgres.pool).await?,
            store: store.clone(),
            check_runtime: check_runtime.clone(),
            all_regions: AllRegions::default(),
            deadline,
            unknown,
        };
        let connecting = regions.iter().enumerate();
        let connecting =
            connecting.map(|(id, region)| starter.connect(RegionId(id), &region.redis));
        let mut reached = Vec::new();
        for (region, connected) in regions.iter().zip(join_all(connecting).await) {
            reached.push(match (connected, &region.name) {
                (Err(error @ Unreachable::Server { .. }), Some(name)) if !reached.is_empty() => {
                    tracing::warn!("{error}; the region {name} is tried again every second");
                    None
                }
                (connected, _) => Some(connected?),
            });
        }
        let marks = starter.find_marks(&regions, &reached).await?;

        let mut all = Vec::new();
        for (id, connections) in reached.into_iter().enumerate() {
            let (redis_keys, counters) = (starter.redis_keys(), OnceLock::new());
            if let Some(connections) = connections {
                connections.keep_to(&marks[id], unknown == UnknownRegions::Add).await?;
                counters.get_or_init(|| starter.start(connections, redis_keys.clone()));
            }
            all.push(Region { name: regions[id].name.clone(), redis_keys, counters });
        }
        let counters = Arc::new(Self {
            regions: all,
            stand_in: starter.start(Connections::none(), starter.redis_keys()),
            homes: RwLock::new(Homes::new(marks.clone())),
        });
        for (id, (region, mark)) in regions.into_iter().zip(marks).enumerate() {
            if counters.regions[id].counters.get().is_none() {
                let (starter, counters) = (starter.clone(), counters.clone());
                tokio::spawn(starter.start_when_reached(
                    counters,
                    RegionId(id),
                    region.redis,
                    mark,
                ));
            }
        }
        Ok(counters)
    }
}

impl Starter {
    fn redis_keys(&self) -> RedisKeys {
        RedisKeys::new(&self.installation.id, self.installation.partitions)
    }

    async fn connect(
        &self,
        id: RegionId,
        redis: &RedisSettings,
    ) -> Result<Arc<Connections>, Unreachable> {
        // The process follows the clock of its own region alone.
        let clock = if id == RegionId::OWN { self.store.clock.clone() } else { Clock::new(None) };
        let prefixes = self.redis_keys().prefixes();
        let connecting = Connections::connect(redis.clone(), prefixes, clock, self.deadline.into());
        self.check_runtime.spawn(connecting).await.expect("connecting does not panic")
    }

    /// Each region's mark (see `connections/mark.rs`). An unknown region is added only if its Redis
    /// answers and no Redis has another mark, so that a mistake in the settings leaves nothing behind.
    async fn find_marks(
        &self,
        regions: &[RegionSettings],
        reached: &[Option<Arc<Connections>>],
    ) -> Result<Vec<Option<Name>>, StartError> {
        let pool = &self.store.postgres.pool;
        let connected = regions.iter().zip(reached);
        let mut connected =
            Vec::from_iter(connected.filter_map(|(own, to)| Some((&own.name, to.as_ref()?))));
        // If the installation has run without regions, the first is the one that has its Redis.
        connected.sort_by_key(|(_, to)| !to.is_of_first_region());
        let names = Vec::from_iter(connected.iter().filter_map(|(name, _)| (*name).clone()));
        let stored = Regions::load(pool).await?;
        let mut all = stored.with(&names);
        let has_first_redis = connected.iter().any(|(_, to)| to.is_of_first_region());
        if all.first != stored.first && self.installation.has_served && !has_first_redis {
            return Err(StartError::LacksFirstRedis);
        }
        for (name, connections) in connected {
            connections.check_mark(&all.unless_first(name.as_ref()))?;
            let known = name.as_ref().filter(|name| stored.names.contains(name));
            if let Some(name) = known.filter(|_| !connections.is_marked()) {
                tracing::warn!(
                    "the Redis given for the region {name} is new or was flushed; if other processes use another for it, both count"
                );
            }
        }
        if self.unknown == UnknownRegions::Add {
            if all != stored {
                all = regions::add(&self.store, &names).await?;
            } else if names.is_empty() && !self.installation.has_served {
                Installation::set_served(pool).await?;
            }
        }
        Ok(regions.iter().map(|region| all.unless_first(region.name.as_ref())).collect())
    }

    async fn add_if_unknown(&self, name: &Name) -> Result<(), StartError> {
        if self.unknown == UnknownRegions::Add
            && !Regions::load(&self.store.postgres.pool).await?.names.contains(name)
        {
            regions::add(&self.store, slice::from_ref(name)).await?;
        }
        Ok(())
    }

    async fn start_when_reached(
        self,
        counters: Arc<Counters>,
        id: RegionId,
        redis: RedisSettings,
        mark: Option<Name>,
    ) {
        let connections = loop {
            sleep(RETRY_PAUSE).await;
            if let Ok(connections) = self.connect(id, &redis).await {
                break connections;
            }
        };
        let region = &counters.regions[id.0];
        if let Err(error) = connections.keep_to(&mark, self.unknown == UnknownRegions::Add).await {
            return tracing::error!("{error}");
        }
        region.counters.get_or_init(|| self.start(connections, region.redis_keys.clone()));
        tracing::info!(region = region.name.as_deref(), "a region has been reached");
        let Some(name) = &region.name else { return };
        while let Err(error) = self.add_if_unknown(name).await {
            tracing::warn!(%error, "the region {name} cannot be added yet");
            sleep(RETRY_PAUSE).await;
        }
    }

    fn start(&self, connections: Arc<Connections>, redis_keys: RedisKeys) -> Arc<RegionCounters> {
        let Store { postgres, clock, .. } = self.store.clone();
        let (lane_count, mut all_regions) = (connections.lane_count(), self.all_regions.write());
        let counters = Arc::new(RegionCounters {
            all_regions: self.all_regions.clone(),
            is_remote: !all_regions.is_empty(),
            queues: (0..lane_count).map(|_| Queue::new()).collect(),
            unposted: UnpostedSegments::new(clock.clone(), lane_count, self.deadline),
            postgres,
            clock,
            redis_keys,
            connections,
            deadline: self.deadline.into(),
            leased_tokens: Default::default(),
            load_queue: Default::default(),
            pending_raises: Default::default(),
            has_room: true.into(),
            has_room_for_ids: true.into(),
            posting_lock: Default::default(),
            posting_fails: false.into(),
            discarding: Default::default(),
            fallback: Default::default(),
            outage: Default::default(),
        });
        all_regions.push(counters.clone());
        for lane in 0..lane_count {
            counters.spawn_batching(lane, &self.check_runtime);
        }
        counters.spawn_loaders();
        tokio::spawn(counters.clone().keep_posting());
        tokio::spawn(counters.clone().keep_raising());
        tokio::spawn(counters.clone().keep_pruning_fallback());
        counters
    }
}
