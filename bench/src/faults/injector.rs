//! Injects faults into the enforcers and the stores, and records each in the `History`.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    sync::Arc,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Result, ensure};
use kontingent_servers::{Hold, Proxy};
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::SliceRandom};
use rustix::process::Signal;
use tokio::time::sleep;

use super::{
    clients::Clients,
    history::{Death, History, Loss},
    homes::Homes,
    parameters::RESERVE_MS,
    periods::Periods,
};
use crate::testbed::{Server, Testbed};

const ENFORCERS: usize = 3;
/// Slack for an answer to reach its client, and for clocks that are read one after another.
const MARGIN: Duration = Duration::from_millis(100);
/// For a change of the catalog to reach every enforcer.
const CATALOG_DELAY: Duration = Duration::from_secs(1);
/// The enforcers' deadline, and the second for which a segment is open.
const LONGEST_SEGMENT: Duration = Duration::from_millis(1250);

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

struct Enforcer {
    number: usize,
    region: usize,
    server: Server,
}

pub struct Injector {
    enforcers: Vec<Enforcer>,
    workers: Vec<Server>,
    /// By region, for its own processes.
    to_redis: Vec<Proxy>,
    homes: Homes,
    to_postgres: Proxy,
    testbed: Testbed,
    clients: Arc<Clients>,
    random: SmallRng,
    round: Vec<Fault>,
    struck: BTreeMap<Fault, u64>,
    /// Since when Postgres has been stopped. It stays so during the next fault.
    postgres_stopped: Option<Instant>,
    history: History,
    periods: Periods,
}

impl Injector {
    pub fn new(
        mut testbed: Testbed,
        homes: Homes,
        clients: Arc<Clients>,
        seed: u64,
    ) -> Result<Self> {
        let ports = (0..testbed.regions.len().max(1)).map(|region| testbed.redis_of(region).port);
        let to_redis = ports.map(Proxy::start).collect::<Result<Vec<_>>>()?;
        for (region, proxy) in testbed.regions.iter_mut().zip(&to_redis) {
            region.near_url = proxy.in_url(&region.near_url);
        }
        let mut injector = Self {
            enforcers: Vec::new(),
            workers: Vec::new(),
            to_redis,
            homes,
            to_postgres: Proxy::start(testbed.postgres.port)?,
            testbed,
            clients,
            random: SmallRng::seed_from_u64(seed),
            round: Vec::new(),
            struck: BTreeMap::new(),
            postgres_stopped: None,
            history: History::default(),
            periods: Periods::default(),
        };
        injector.restaff()?;
        Ok(injector)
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
            self.round.extend(ROUND_OF_REGIONS.iter().filter(|_| !self.testbed.regions.is_empty()));
            self.round.shuffle(&mut self.random);
        }
        let fault = self.round.remove(0);
        if self.postgres_stopped.is_none() {
            let after = kontingent_domain::Duration(self.random.random_range(0..1000));
            self.periods
                .cut(&self.testbed.store, &format!("t{}", self.clients.tenant()), after)
                .await?;
        }
        // Now and then there is a spell without faults, in which no overshoot is allowed.
        let calm =
            if self.random.random_ratio(1, 6) { 3000 } else { self.random.random_range(50..900) };
        sleep(Duration::from_millis(calm)).await;
        let (began, victim) = (Instant::now(), self.random.random_range(0..self.enforcers.len()));
        let home = self.homes.of(self.clients.tenant());
        match fault {
            Fault::KillEnforcer => self.kill(victim).await?,
            Fault::PauseEnforcer => {
                // Long enough, at times, for a worker to take its segments.
                self.enforcers[victim].server.process.signal(Signal::STOP)?;
                self.publish(Some(victim));
                sleep(Duration::from_millis(self.random.random_range(300..5000))).await;
                self.enforcers[victim].server.process.signal(Signal::CONT)?;
            }
            Fault::KillWorker => {
                if self.postgres_stopped.is_none() {
                    self.periods.fall_behind(&self.testbed.store).await?;
                }
                self.workers
                    .drain(..)
                    .try_for_each(|worker| worker.process.signal(Signal::KILL))?;
            }
            Fault::FlushRedis | Fault::RestartRedis | Fault::FailOverRedis => {
                self.lose_redis(fault, home).await?
            }
            Fault::StopPostgres if self.postgres_stopped.is_some() => {}
            Fault::StopPostgres => {
                // An immediate shutdown, which is a crash as far as its clients and its disk can tell.
                self.testbed.postgres.process.signal(Signal::QUIT)?;
                self.testbed.postgres.process.wait()?;
                self.postgres_stopped = Some(began);
            }
            Fault::DropRedisReply => {
                let far = self.testbed.regions.get(home).filter(|_| self.random.random());
                drop_reply(far.map_or(&self.to_redis[home], |region| &region.far), "Checked").await
            }
            Fault::CutOffRegion => {
                self.testbed.regions[home].far.cut();
                sleep(Duration::from_millis(self.random.random_range(300..3000))).await;
                self.testbed.regions[home].far.restore();
            }
            Fault::MoveTenant | Fault::LeaveRegion => self.move_tenants(fault).await?,
            Fault::DropCommitReply => drop_reply(&self.to_postgres, "COMMIT").await,
        }
        *self.struck.entry(fault).or_default() += 1;
        if !matches!(fault, Fault::KillEnforcer | Fault::KillWorker) {
            self.history.troubles.push((began, Instant::now()));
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
            self.testbed.postgres.resume()?;
            self.history.troubles.push((since, Instant::now()));
        }
        self.restaff()
    }

    fn restaff(&mut self) -> Result<()> {
        while self.enforcers.len() < ENFORCERS {
            let number = self.history.deaths.len();
            let is_free = |region: &usize| self.enforcers.iter().all(|own| own.region != *region);
            let region = (0..ENFORCERS).find(is_free).unwrap_or_default();
            let flags = ["--roles=enforcer", &format!("--threads={}", number % 2 + 1)];
            let server = self.serve(&format!("enforcer{number}"), region, flags)?;
            self.enforcers.push(Enforcer { number, region, server });
            self.history.deaths.push(None);
        }
        while self.workers.len() < 2 {
            let name = format!("worker{}-{}", self.struck(), self.workers.len());
            let flags = ["--roles=worker", "--statement-grace=0s"];
            self.workers.push(self.serve(&name, self.workers.len(), flags)?);
        }
        self.publish(None);
        Ok(())
    }

    /// A server that reaches the stores through the proxies.
    fn serve(&self, name: &str, region: usize, own_flags: [&str; 2]) -> Result<Server> {
        let Testbed { regions, redis, postgres, .. } = &self.testbed;
        let mut flags = match regions.get(region) {
            Some(own) => own.flags(regions),
            None => vec![format!("--redis-url={}", self.to_redis[0].in_url(&redis.url()))],
        };
        flags
            .push(format!("--database-url={}", self.to_postgres.in_url(&postgres.url("postgres"))));
        let flags = flags.iter().map(String::as_str).chain(own_flags).chain(["--deadline=250ms"]);
        self.testbed.serve(name, &Vec::from_iter(flags))
    }

    /// Tells the clients where to go, as a load balancer would.
    fn publish(&self, without: Option<usize>) {
        let serving =
            self.enforcers.iter().enumerate().filter(|(index, _)| Some(*index) != without);
        *self.clients.enforcers.write() =
            serving.map(|(_, enforcer)| (enforcer.number, enforcer.server.url.clone())).collect();
    }

    async fn posted_until(&self, enforcer: &Enforcer) -> Result<Instant> {
        let asked = Instant::now();
        let age = self.testbed.metric(&enforcer.server, "own_unposted_usage_age_seconds").await?;
        Ok(asked - Duration::from_secs_f64(age) - MARGIN)
    }

    async fn kill(&mut self, victim: usize) -> Result<()> {
        let posted_until = self.posted_until(&self.enforcers[victim]).await?;
        self.enforcers[victim].server.process.signal(Signal::KILL)?;
        self.history.deaths[self.enforcers.remove(victim).number] =
            Some(Death { at: Instant::now(), posted_until });
        self.publish(None);
        Ok(())
    }

    /// What would be in danger if the region's Redis were lost now.
    async fn at_stake(&mut self, region: usize) -> Result<Loss> {
        let (began, url) = (Instant::now(), self.testbed.redis_of(region).url());
        let segments_from = oldest(&url, "segments")? - LONGEST_SEGMENT;
        let holds_from = oldest(&url, "expiries")? - Duration::from_millis(RESERVE_MS);
        let mut posted_until = Vec::new();
        for (number, death) in self.history.deaths.iter().enumerate() {
            posted_until.push(
                match (death, self.enforcers.iter().find(|enforcer| enforcer.number == number)) {
                    (Some(death), _) if death.at < segments_from => death.at + MARGIN,
                    (Some(death), _) => death.posted_until,
                    (None, Some(enforcer)) => self.posted_until(enforcer).await?,
                    (None, None) => began,
                },
            );
        }
        Ok(Loss {
            tenants: self.homes.ever_in(region),
            began,
            ended: began,
            posted_until,
            holds_from,
        })
    }

    async fn lose_redis(&mut self, fault: Fault, region: usize) -> Result<()> {
        let mut loss = self.at_stake(region).await?;
        let redis = self.testbed.redis_of(region);
        if fault == Fault::FlushRedis {
            loss.began = Instant::now();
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
        self.history.losses.push(Loss { ended: Instant::now(), ..loss });
        Ok(())
    }

    /// Moves the busy tenant, or all of its region while nobody can reach that.
    async fn move_tenants(&mut self, fault: Fault) -> Result<()> {
        self.heal().await?;
        let (tenant, store) = (self.clients.tenant(), self.testbed.store.clone());
        let from = self.homes.of(tenant);
        let (to, loss) = ((from + self.random.random_range(1..3)) % 3, self.at_stake(from).await?);
        let tenants = if fault == Fault::MoveTenant {
            self.homes.move_tenant(&store, tenant, to).await?
        } else {
            let proxies = [&self.testbed.regions[from].far, &self.to_redis[from]];
            proxies.into_iter().for_each(Proxy::cut);
            sleep(Duration::from_millis(self.random.random_range(0..500))).await;
            let moved = self.homes.leave(&store, from, to).await?;
            sleep(Duration::from_millis(self.random.random_range(0..1500))).await;
            proxies.into_iter().for_each(Proxy::restore);
            moved
        };
        self.history.moves.push(Loss { tenants, ended: Instant::now() + CATALOG_DELAY, ..loss });
        Ok(())
    }

    /// Stops the enforcers gently, and waits until the workers have nothing left to do.
    pub async fn settle(mut self) -> Result<(History, Periods, Testbed, Vec<Server>)> {
        for enforcer in &mut self.enforcers {
            ensure!(enforcer.server.process.stop()?.success(), "{}", enforcer.server.process.log());
        }
        // A new worker reconciles all counters, and is rid of the proxies.
        self.workers = vec![self.testbed.serve(
            "last worker",
            &["--roles=worker", "--statement-grace=0s", "--reconcile-every=2s"],
        )?];
        let began = Instant::now();
        let has = |set| -> Result<bool> {
            let mut all = self.testbed.other_redis.iter().chain([&self.testbed.redis]);
            all.try_fold(false, |has, redis| {
                Ok(has || !redis.cli(&format!("KEYS *:{set}"))?.is_empty())
            })
        };
        while has("segments")? || has("holds")? || self.testbed.run(&["verify"]).is_err() {
            ensure!(
                began.elapsed() < Duration::from_secs(90),
                "segments, holds or low counters remain: {:?}",
                self.testbed.run(&["verify"]).err()
            );
            sleep(Duration::from_millis(500)).await;
        }
        Ok((self.history, self.periods, self.testbed, self.workers))
    }
}

/// The earliest time in any partition's sorted set of this name; or, with none, the far future.
fn oldest(redis_url: &str, set: &str) -> Result<Instant> {
    let mut redis = redis::Client::open(redis_url)?.get_connection()?;
    let keys: Vec<String> = redis::cmd("KEYS").arg(format!("*:{set}")).query(&mut redis)?;
    let mut oldest = Instant::now() + Duration::from_secs(3600);
    for key in keys {
        let first: Vec<(String, u64)> =
            redis::cmd("ZRANGE").arg((key, 0, 0, "WITHSCORES")).query(&mut redis)?;
        for (_, ms) in first {
            let time = Instant::now() + Duration::from_millis(ms)
                - SystemTime::now().duration_since(UNIX_EPOCH)?;
            oldest = oldest.min(time - MARGIN);
        }
    }
    Ok(oldest)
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
