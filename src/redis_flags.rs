//! The settings that say where Redis is: the process's own, and those of other regions.

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use kontingent_counters::{RedisSettings, RegionSettings};
use kontingent_domain::Name;

#[derive(Args, Default)]
pub struct RedisFlags {
    /// redis://:password@host:6379, or rediss:// for TLS; several, with commas, for a cluster or sentinels
    #[arg(
        long,
        global = true,
        env = "KONTINGENT_REDIS_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub redis_url: Option<String>,
    /// The primary's name, if the Redis URLs are those of sentinels
    #[arg(long, global = true, env = "KONTINGENT_REDIS_SENTINEL_PRIMARY", value_name = "NAME")]
    redis_sentinel_primary: Option<String>,
    /// The sentinels' own password
    #[arg(
        long,
        global = true,
        env = "KONTINGENT_REDIS_SENTINEL_PASSWORD",
        hide_env_values = true,
        value_name = "TEXT"
    )]
    redis_sentinel_password: Option<String>,
    /// The region of --redis-url, and of this process [default: the installation's first]
    #[arg(long, global = true, env = "KONTINGENT_REGION", value_name = "NAME")]
    pub region: Option<Name>,
    /// Another region's Redis, as us=redis://…; repeat it, or put commas between regions
    #[arg(
        long,
        global = true,
        env = "KONTINGENT_REMOTE_REDIS",
        hide_env_values = true,
        value_name = "NAME=URL"
    )]
    remote_redis: Vec<String>,
}

impl RedisFlags {
    pub fn only(url: String) -> Self {
        Self { redis_url: Some(url), ..Self::default() }
    }

    pub fn has_regions(&self) -> bool {
        self.region.is_some() || self.remote_redis.iter().any(|remote| !remote.is_empty())
    }

    /// The process's own region, and then the remote ones. No error quotes a URL, which may
    /// hold a password.
    pub fn regions(&self) -> Result<Vec<RegionSettings>> {
        let own = self.redis_url.as_deref();
        let own = own.context("no Redis: set --redis-url or KONTINGENT_REDIS_URL")?;
        let mut all = vec![self.region(self.region.clone(), split_urls(own))];
        for remote in self.remote_redis.iter().filter(|remote| !remote.is_empty()) {
            ensure!(self.region.is_some(), "--remote-redis needs --region, for this process's own");
            for (index, part) in split_urls(remote).into_iter().enumerate() {
                match (named_url(&part), all.last_mut()) {
                    (Some((name, url)), _) => all.push(self.region(Some(name), vec![url.into()])),
                    (None, Some(last)) if index > 0 => last.redis.urls.push(part),
                    _ => bail!("--remote-redis is not like us=redis://:password@host:6379"),
                }
            }
        }
        for (index, RegionSettings { name, redis }) in all.iter().enumerate() {
            let (earlier, label) = (&all[..index], name.as_deref().unwrap_or_default());
            ensure!(
                earlier.iter().all(|own| own.name != *name),
                "the region {label} is given twice"
            );
            ensure!(
                earlier.iter().all(|own| own.redis.urls != redis.urls),
                "the region {label} has another region's URL, but each needs a Redis of its own"
            );
        }
        Ok(all)
    }

    fn region(&self, name: Option<Name>, urls: Vec<String>) -> RegionSettings {
        let sentinel_primary = self.redis_sentinel_primary.clone();
        let sentinel_password = self.redis_sentinel_password.clone();
        RegionSettings { name, redis: RedisSettings { urls, sentinel_primary, sentinel_password } }
    }
}

/// Splits only at a comma before a URL, with or without a name, as a password may contain commas.
fn split_urls(text: &str) -> Vec<String> {
    let mut urls = Vec::<String>::new();
    for part in text.split(',') {
        match urls.last_mut().filter(|_| !is_url(part.trim()) && named_url(part.trim()).is_none()) {
            Some(last) => last.extend([",", part]),
            None => urls.push(part.trim().into()),
        }
    }
    urls
}

fn is_url(text: &str) -> bool {
    text.starts_with("redis://") || text.starts_with("rediss://")
}

fn named_url(text: &str) -> Option<(Name, &str)> {
    let (name, url) = text.split_once('=').filter(|(_, url)| is_url(url))?;
    Some((name.parse().ok()?, url))
}
