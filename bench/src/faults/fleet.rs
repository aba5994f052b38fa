//! The running enforcers and workers, the proxies through which they reach the stores, and what
//! they have not posted yet.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Result, ensure};
use kontingent_servers::Proxy;
use rustix::process::Signal;
use tokio::time::sleep;

use super::{
    clients::Clients,
    history::{Death, History, Loss},
    homes::Homes,
    parameters::RESERVE_MS,
};
use crate::testbed::{Server, Testbed};

pub const ENFORCERS: usize = 3;
/// Slack for an answer to reach its client, and for clocks that are read one after another.
const MARGIN: Duration = Duration::from_millis(100);
/// The enforcers' deadline, and the second for which a segment is open.
const LONGEST_SEGMENT: Duration = Duration::from_millis(1250);

struct Enforcer {
    number: usize,
    region: usize,
    server: Server,
}

pub struct Fleet {
    enforcers: Vec<Enforcer>,
    workers: Vec<Server>,
    workers_started: usize,
    /// By region, for its own processes.
    pub to_redis: Vec<Proxy>,
    pub to_postgres: Proxy,
    pub testbed: Testbed,
    clients: Arc<Clients>,
    pub history: History,
}

impl Fleet {
    pub fn start(mut testbed: Testbed, clients: Arc<Clients>) -> Result<Self> {
        let ports = (0..testbed.regions.len().max(1)).map(|region| testbed.redis_of(region).port);
        let to_redis = ports.map(Proxy::start).collect::<Result<Vec<_>>>()?;
        for (region, proxy) in testbed.regions.iter_mut().zip(&to_redis) {
            region.near_url = proxy.in_url(&region.near_url);
        }
        let mut fleet = Self {
            enforcers: Vec::new(),
            workers: Vec::new(),
            workers_started: 0,
            to_redis,
            to_postgres: Proxy::start(testbed.postgres.port)?,
            testbed,
            clients,
            history: History::default(),
        };
        fleet.restaff()?;
        Ok(fleet)
    }

    /// Replaces the processes that were killed, and tells the clients of all enforcers.
    pub fn restaff(&mut self) -> Result<()> {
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
            self.workers_started += 1;
            let name = format!("worker{}", self.workers_started);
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

    /// The clients stay away from it until the next `restaff`.
    pub async fn pause_enforcer(&self, victim: usize, pause: Duration) -> Result<()> {
        let process = &self.enforcers[victim].server.process;
        process.signal(Signal::STOP)?;
        self.publish(Some(victim));
        sleep(pause).await;
        process.signal(Signal::CONT)
    }

    pub fn kill_workers(&mut self) -> Result<()> {
        self.workers.drain(..).try_for_each(|worker| worker.process.signal(Signal::KILL))
    }

    pub async fn kill_enforcer(&mut self, victim: usize) -> Result<()> {
        let posted_until = self.posted_until(&self.enforcers[victim]).await?;
        self.enforcers[victim].server.process.signal(Signal::KILL)?;
        self.history.deaths[self.enforcers.remove(victim).number] =
            Some(Death { at: Instant::now(), posted_until });
        self.publish(None);
        Ok(())
    }

    /// What would be in danger if the region's Redis were lost now.
    pub async fn at_stake(&mut self, region: usize, homes: &Homes) -> Result<Loss> {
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
        Ok(Loss { tenants: homes.ever_in(region), began, ended: began, posted_until, holds_from })
    }

    /// Stops the enforcers gently, and waits until the workers have nothing left to do.
    pub async fn settle(mut self) -> Result<(History, Testbed, Vec<Server>)> {
        for enforcer in &mut self.enforcers {
            ensure!(enforcer.server.process.stop()?.success(), "{}", enforcer.server.process.log());
        }
        // A new worker reconciles all counters, and is rid of the proxies.
        self.workers = vec![self.testbed.serve(
            "last worker",
            &["--roles=worker", "--statement-grace=0s", "--reconcile-every=2s"],
        )?];
        let has = |set| -> Result<bool> {
            let mut all = self.testbed.other_redis.iter().chain([&self.testbed.redis]);
            all.try_fold(false, |has, redis| {
                Ok(has || !redis.cli(&format!("KEYS *:{set}"))?.is_empty())
            })
        };
        once_workers_are_done(|| {
            ensure!(!has("segments")? && !has("holds")?, "segments or holds remain");
            Ok(())
        })
        .await?;
        Ok((self.history, self.testbed, self.workers))
    }
}

/// Tries again until the workers have had time enough to make it succeed.
pub async fn once_workers_are_done<T>(attempt: impl Fn() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        let result = attempt();
        if result.is_ok() || began.elapsed() > Duration::from_secs(90) {
            return result;
        }
        sleep(Duration::from_millis(500)).await;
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
