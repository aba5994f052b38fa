//! The rules of docs/how-it-works/guarantees.md, each under the order of events that it is there for.

mod counters;
mod plan_changes;
mod retries;
mod segments;

use kontingent_servers::{Hold, Proxy, Trap};
use serde_json::{Value, json};

use crate::world::*;

/// A deadline after which a segment soon counts as abandoned, and one that never passes.
const SHORT: &str = "6s";
const LONG: &str = "30s";

/// An enforcer without a worker, whose connections to both stores can be tampered with.
struct Exposed {
    server: Server,
    redis: Proxy,
    postgres: Proxy,
}

impl std::ops::Deref for Exposed {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

async fn sprung(trap: &Trap) {
    eventually("the trap sprang", async || trap.has_sprung()).await;
}

impl Exposed {
    /// With a warm counter.
    async fn start(world: &World, deadline: &str) -> Self {
        let ((redis, to_redis), (postgres, to_postgres)) =
            (world.redis_proxy(), world.postgres_proxy());
        let exposed = Self {
            server: world.enforcer(&[&to_redis, &to_postgres, "--deadline", deadline]),
            redis,
            postgres,
        };
        exposed.decides_again().await;
        exposed
    }

    async fn decides_again(&self) {
        eventually("it decided", async || {
            self.code(json!({"dry_run": true})).await != "unavailable"
        })
        .await;
    }

    /// Redis admits the check, but its reply is lost.
    async fn check_unheard(&self, world: &World, mut body: Value) -> Value {
        body["user"] = "bait".into();
        let reserves = body.get("reserve").is_some();
        let bait = if reserves { "rsv1_" } else { "bait" };
        let decision = self.losing_reply(world, bait, self.check(body)).await;
        self.decides_again().await;
        decision
    }

    /// Redis runs the call that has `bait` in it, but its reply is lost.
    async fn losing_reply<T>(&self, world: &World, bait: &str, work: impl Future<Output = T>) -> T {
        let (trap, before) = (self.redis.trap(bait, Hold::Reply), writes(world));
        let (result, ()) = tokio::join!(work, async {
            sprung(&trap).await;
            eventually("Redis ran it", async || writes(world) != before).await;
            trap.lose();
        });
        result
    }

    async fn lose_postgres(&self) {
        self.postgres.cut();
        self.sees("postgres", false).await;
    }

    async fn regain_postgres(&self) {
        self.postgres.restore();
        self.sees("postgres", true).await;
    }

    /// Holds back a figure that has been read from the ledger, while `meanwhile` happens.
    async fn used_with_a_figure_from_before(
        &self,
        world: &World,
        meanwhile: impl Future<Output = ()>,
    ) -> i64 {
        world.redis.cli("FLUSHALL").unwrap();
        let trap = self.postgres.trap("COMMIT", Hold::Reply);
        let held_back = async {
            sprung(&trap).await;
            meanwhile.await;
            drop(trap);
        };
        tokio::join!(self.used(), held_back).0
    }
}

/// How often Redis has added to a segment, or taken a hold.
fn writes(world: &World) -> Vec<String> {
    let statistics = world.redis.cli("INFO commandstats").unwrap();
    let is_write =
        |line: &&str| line.starts_with("cmdstat_append") || line.starts_with("cmdstat_hset");
    statistics.lines().filter(is_write).map(Into::into).collect()
}

/// Lets a worker take all that is in Redis, and returns the ledger's units then.
async fn recover(world: &World) -> i64 {
    let _worker = world.worker(&[]);
    world.until_redis_has_no("*:segment*").await;
    world.units().await
}

async fn spend_elsewhere(world: &World, quantity: i64) {
    let mut other = world.enforcer(&[]);
    other.spend(quantity).await;
    other.process.stop().unwrap();
}

fn restart_from_last_save(world: &World) -> kontingent_servers::Redis {
    let stale = world.scratch.join("stale");
    std::fs::create_dir(&stale).unwrap();
    for file in ["dump.rdb", "password"] {
        std::fs::copy(world.scratch.join("redis").join(file), stale.join(file)).unwrap();
    }
    kontingent_servers::Redis::start(&stale, kontingent_servers::Durability::Disposable).unwrap()
}

async fn fail_over(enforcer: &Exposed, to: &kontingent_servers::Redis) {
    enforcer.redis.cut();
    enforcer.sees("redis", false).await;
    enforcer.redis.redirect(to.port);
    enforcer.redis.restore();
    enforcer.sees("redis", true).await;
}
