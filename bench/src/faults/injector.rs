//! Injects faults into the enforcers and the stores, and records each in the `History`.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use kontingent_servers::{Hold, Proxy};
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::SliceRandom};
use rustix::process::Signal;
use tokio::time::sleep;

use super::{
    clients::Clients,
    fleet::{ENFORCERS, Fleet},
    history::{History, Loss},
    homes::Homes,
    periods::Periods,
};
use crate::testbed::{Server, Testbed};

/// For a change of the catalog to reach every enforcer.
const CATALOG_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillEnforcer,
    PauseEnforcer,
    KillWorker,
    FlushRedis,
    RestartRedis,
    FailOverRedis,
    StopPostgres,
    DropRedisReply,
    DropCommitReply,
    CutOffRegion,
    MoveTenant,
    LeaveRegion,
}

/// Every kind comes up in each round, in a seeded order.
const ROUND: [Fault; 12] = {
    use Fault::*;
    [
        KillEnforcer,
        KillEnforcer,
        PauseEnforcer,
        KillWorker,
        FlushRedis,
        RestartRedis,
        FailOverRedis,
        StopPostgres,
        DropRedisReply,
        DropRedisReply,
        DropCommitReply,
        DropCommitReply,
    ]
};

const ROUND_OF_REGIONS: [Fault; 4] =
    [Fault::CutOffRegion, Fault::MoveTenant, Fault::MoveTenant, Fault::LeaveRegion];

pub struct Injector {
    fleet: Fleet,
    homes: Homes,
    clients: Arc<Clients>,
    random: SmallRng,
    round: Vec<Fault>,
    struck: BTreeMap<Fault, u64>,
    /// Since when Postgres has been stopped. It stays so during the next fault.
    postgres_stopped: Option<Instant>,
    periods: Periods,
}

impl Injector {
    pub fn new(testbed: Testbed, homes: Homes, clients: Arc<Clients>, seed: u64) -> Result<Self> {
        Ok(Self {
            fleet: Fleet::start(testbed, clients.clone())?,
            homes,
            clients,
            random: SmallRng::seed_from_u64(seed),
            round: Vec::new(),
            struck: BTreeMap::new(),
            postgres_stopped: None,
            periods: Periods::default(),
        })
    }

    pub fn struck(&self) -> u64 {
        self.struck.values().sum()
    }

    pub fn summary(&self) -> String {
        format!("{:?}", self.struck)
    }

    pub async fn strike(&mut self) -> Result<()> {
        if self.round.is_empty() {
            self.round = ROUND.into();
            self.round
                .extend(ROUND_OF_REGIONS.iter().filter(|_| !self.fleet.testbed.regions.is_empty()));
            self.round.shuffle(&mut self.random);
        }
        let fault = self.round.remove(0);
        if self.postgres_stopped.is_none() {
            let after = kontingent_domain::Duration(self.random.random_range(0..1000));
            self.periods
                .cut(&self.fleet.testbed.store, &format!("t{}", self.clients.tenant()), after)
                .await?;
        }
        // Now and then there is a spell without faults, in which no overshoot is allowed.
        let calm =
            if self.random.random_ratio(1, 6) { 3000 } else { self.random.random_range(50..900) };
        sleep(Duration::from_millis(calm)).await;
        let (began, victim) = (Instant::now(), self.random.random_range(0..ENFORCERS));
        let home = self.homes.of(self.clients.tenant());
        match fault {
            Fault::KillEnforcer => self.fleet.kill_enforcer(victim).await?,
            Fault::PauseEnforcer => {
                // Long enough, at times, for a worker to take its segments.
                let pause = Duration::from_millis(self.random.random_range(300..5000));
                self.fleet.pause_enforcer(victim, pause).await?;
            }
            Fault::KillWorker => {
                if self.postgres_stopped.is_none() {
                    self.periods.fall_behind(&self.fleet.testbed.store).await?;
                }
                self.fleet.kill_workers()?;
            }
            Fault::FlushRedis | Fault::RestartRedis | Fault::FailOverRedis => {
                self.lose_redis(fault, home).await?
            }
            Fault::StopPostgres if self.postgres_stopped.is_some() => {}
            Fault::StopPostgres => {
                // An immediate shutdown, which is a crash as far as its clients and its disk can tell.
                self.fleet.testbed.postgres.process.signal(Signal::QUIT)?;
                self.fleet.testbed.postgres.process.wait()?;
                self.postgres_stopped = Some(began);
            }
            Fault::DropRedisReply => {
                let far = self.fleet.testbed.regions.get(home).filter(|_| self.random.random());
                drop_reply(far.map_or(&self.fleet.to_redis[home], |region| &region.far), "Checked")
                    .await
            }
            Fault::CutOffRegion => {
                self.fleet.testbed.regions[home].far.cut();
                sleep(Duration::from_millis(self.random.random_range(300..3000))).await;
                self.fleet.testbed.regions[home].far.restore();
            }
            Fault::MoveTenant | Fault::LeaveRegion => self.move_tenants(fault).await?,
            Fault::DropCommitReply => drop_reply(&self.fleet.to_postgres, "COMMIT").await,
        }
        *self.struck.entry(fault).or_default() += 1;
        if !matches!(fault, Fault::KillEnforcer | Fault::KillWorker) {
            self.fleet.history.troubles.push((began, Instant::now()));
        }
        if fault != Fault::StopPostgres {
            self.heal().await?;
        }
        Ok(())
    }

    /// Starts whatever is stopped.
    pub async fn heal(&mut self) -> Result<()> {
        if let Some(since) = self.postgres_stopped.take() {
            sleep(Duration::from_millis(self.random.random_range(0..2000))).await;
            self.fleet.testbed.postgres.resume()?;
            self.fleet.history.troubles.push((since, Instant::now()));
        }
        self.fleet.restaff()
    }

    async fn lose_redis(&mut self, fault: Fault, region: usize) -> Result<()> {
        let loss = self.fleet.at_stake(region, &self.homes).await?;
        let redis = self.fleet.testbed.redis_of(region);
        if fault == Fault::FlushRedis {
            redis.cli("FLUSHALL")?;
        } else {
            let directory = redis.cli("CONFIG GET dir")?;
            if fault == Fault::FailOverRedis {
                // What comes back is a copy that has fallen behind, as a replica may have.
                redis.cli("SAVE")?;
                sleep(Duration::from_millis(self.random.random_range(0..1500))).await;
            }
            redis.process.signal(Signal::KILL)?;
            redis.process.wait()?;
            sleep(Duration::from_millis(self.random.random_range(0..800))).await;
            redis.resume()?;
            let _ = fs::remove_file(
                Path::new(directory.lines().last().unwrap_or_default()).join("dump.rdb"),
            );
        }
        self.fleet.history.losses.push(Loss { ended: Instant::now(), ..loss });
        Ok(())
    }

    /// Moves the busy tenant, or all of its region while nobody can reach that.
    async fn move_tenants(&mut self, fault: Fault) -> Result<()> {
        self.heal().await?;
        let (tenant, store) = (self.clients.tenant(), self.fleet.testbed.store.clone());
        let from = self.homes.of(tenant);
        let (to, loss) = (
            (from + self.random.random_range(1..3)) % 3,
            self.fleet.at_stake(from, &self.homes).await?,
        );
        let tenants = if fault == Fault::MoveTenant {
            self.homes.move_tenant(&store, tenant, to).await?
        } else {
            let proxies = [&self.fleet.testbed.regions[from].far, &self.fleet.to_redis[from]];
            proxies.into_iter().for_each(Proxy::cut);
            sleep(Duration::from_millis(self.random.random_range(0..500))).await;
            let moved = self.homes.leave(&store, from, to).await?;
            sleep(Duration::from_millis(self.random.random_range(0..1500))).await;
            proxies.into_iter().for_each(Proxy::restore);
            moved
        };
        self.fleet.history.moves.push(Loss {
            tenants,
            ended: Instant::now() + CATALOG_DELAY,
            ..loss
        });
        Ok(())
    }

    pub async fn settle(self) -> Result<(History, Periods, Testbed, Vec<Server>)> {
        let (history, testbed, workers) = self.fleet.settle().await?;
        Ok((history, self.periods, testbed, workers))
    }
}

/// Lets a request with these bytes through, and cuts its connection before the reply.
async fn drop_reply(proxy: &Proxy, bait: &str) {
    let trap = proxy.trap(bait, Hold::Reply);
    for _ in 0..100 {
        sleep(Duration::from_millis(20)).await;
        if trap.has_sprung() {
            break;
        }
    }
    trap.lose();
}
