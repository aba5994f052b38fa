//! Injects faults into the enforcers and the stores, and records each in the `History`.

use std::{
    collections::BTreeMap,
    fs,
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
    parameters::RESERVE_MS,
    periods::Periods,
};
use crate::testbed::{Server, Testbed};

const ENFORCERS: usize = 3;
/// Slack for an answer to reach its client, and for clocks that are read one after another.
const MARGIN: Duration = Duration::from_millis(100);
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

struct Enforcer {
    number: usize,
    server: Server,
}

pub struct Injector {
    enforcers: Vec<Enforcer>,
    workers: Vec<Server>,
    to_redis: Proxy,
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
    pub fn new(testbed: Testbed, clients: Arc<Clients>, seed: u64) -> Result<Self> {
        let mut injector = Self {
            enforcers: Vec::new(),
            workers: Vec::new(),
            to_redis: Proxy::start(testbed.redis.port)?,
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
                self.lose_redis(fault).await?
            }
            Fault::StopPostgres if self.postgres_stopped.is_some() => {}
            Fault::StopPostgres => {
                // An immediate shutdown, which is a crash as far as its clients and its disk can tell.
                self.testbed.postgres.process.signal(Signal::QUIT)?;
                self.testbed.postgres.process.wait()?;
                self.postgres_stopped = Some(began);
            }
            Fault::DropRedisReply => drop_reply(&self.to_redis, "Checked").await,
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
        let through = |flag, url: String, port, proxy: &Proxy| {
            format!("{flag}={}", url.replace(&format!(":{port}"), &format!(":{}", proxy.port)))
        };
        let redis = through(
            "--redis-url",
            self.testbed.redis.url(),
            self.testbed.redis.port,
            &self.to_redis,
        );
        let postgres = through(
            "--database-url",
            self.testbed.postgres.url("postgres"),
            self.testbed.postgres.port,
            &self.to_postgres,
        );
        while self.enforcers.len() < ENFORCERS {
            let number = self.history.deaths.len();
            let server = self.testbed.serve(
                &format!("enforcer{number}"),
                &["--roles=enforcer", &format!("--threads={}", number % 2 + 1), &redis, &postgres],
            )?;
            self.enforcers.push(Enforcer { number, server });
            self.history.deaths.push(None);
        }
        while self.workers.len() < 2 {
            let name = format!("worker{}-{}", self.struck(), self.workers.len());
            self.workers.push(
                self.testbed
                    .serve(&name, &["--roles=worker", "--statement-grace=0s", &redis, &postgres])?,
            );
        }
        self.publish(None);
        Ok(())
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

    async fn lose_redis(&mut self, fault: Fault) -> Result<()> {
        let snapshot = self.testbed.scratch.join("redis/dump.rdb");
        let mut began = Instant::now();
        let (segments_from, holds_from) = (
            self.oldest("segments")? - LONGEST_SEGMENT,
            self.oldest("expiries")? - Duration::from_millis(RESERVE_MS),
        );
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
        if fault == Fault::FlushRedis {
            began = Instant::now();
            self.testbed.redis.cli("FLUSHALL")?;
        } else {
            if fault == Fault::FailOverRedis {
                // What comes back is a copy that has fallen behind, as a replica may have.
                self.testbed.redis.cli("SAVE")?;
                sleep(Duration::from_millis(self.random.random_range(0..1500))).await;
            }
            self.testbed.redis.process.signal(Signal::KILL)?;
            self.testbed.redis.process.wait()?;
            sleep(Duration::from_millis(self.random.random_range(0..800))).await;
            self.testbed.redis.resume()?;
            let _ = fs::remove_file(snapshot);
        }
        self.history.losses.push(Loss { began, ended: Instant::now(), posted_until, holds_from });
        Ok(())
    }

    /// The earliest time in any partition's sorted set of this name; or, with none, the far future.
    fn oldest(&self, set: &str) -> Result<Instant> {
        let mut redis = redis::Client::open(self.testbed.redis.url())?.get_connection()?;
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
        let has =
            |set| self.testbed.redis.cli(&format!("KEYS *:{set}")).map(|keys| !keys.is_empty());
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
