//! Three regions on loopback, 80 ms apart.

mod deciding;
mod moving;
mod settings;

use std::time::Duration;

use kontingent_servers::{REGION_NAMES, Redis, Region};

use crate::world::*;

const EU: usize = 0;
const US: usize = 1;
const ASIA: usize = 2;

/// Commands run in `eu`, which is the first region.
struct Globe {
    world: World,
    regions: Vec<Region>,
    /// Those of `us` and `asia`.
    other_redis: [Redis; 2],
}

impl Globe {
    async fn new(catalog: &str) -> Self {
        let mut stores = Stores::new().await;
        let other_redis = ["us", "asia"].map(|name| stores.another_redis(name));
        let all = REGION_NAMES.into_iter().zip([&stores.redis].into_iter().chain(&other_redis));
        let round_trip = Duration::from_millis(80);
        let regions =
            Vec::from_iter(all.map(|(name, redis)| Region::new(name, redis, round_trip).unwrap()));
        stores.set("REGION", "eu");
        stores.set(
            "REMOTE_REDIS",
            &format!("us={},asia={}", regions[US].far_url, regions[ASIA].far_url),
        );
        Self { world: World::on(stores, catalog).await, regions, other_redis }
    }

    fn serve(&self, region: usize, flags: &[&str]) -> Server {
        let own = self.regions[region].flags(&self.regions);
        self.world
            .serve(&Vec::from_iter(own.iter().map(String::as_str).chain(flags.iter().copied())))
    }

    fn redis(&self, region: usize) -> &Redis {
        region.checked_sub(1).map_or(&self.world.redis, |other| &self.other_redis[other])
    }

    /// The regions whose Redis has a key of this pattern.
    fn having(&self, pattern: &str) -> Vec<&str> {
        let has = |region: &usize| {
            !self.redis(*region).cli(&format!("KEYS {pattern}")).unwrap().is_empty()
        };
        (0..3).filter(has).map(|region| REGION_NAMES[region]).collect()
    }

    async fn move_acme(&self, to: &str) {
        self.world.apply(&format!("tenants: {{acme: {{region: {to}}}}}")).await;
    }
}

/// `acme` is at home in `us`, and `globex` in the first region.
fn two_tenants(limits: &str) -> String {
    plan(limits).replace("{plan: basic}", "{plan: basic, region: us}") + "  globex: {plan: basic}\n"
}

fn with_quota(max: i64) -> String {
    two_tenants(&format!("daily: {{type: quota, max: {max}, period: day}}"))
}

async fn sees_region(server: &Server, region: &str, is_up: bool) {
    eventually(&format!("{region} was {is_up}"), async || {
        server.get("/readyz").await.body["regions"][region] == is_up
    })
    .await;
}
