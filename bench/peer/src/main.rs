//! `kontingent-peer MODE MAX REDIS_URL` serves `/v1/forward-auth` with three limits for each key: a
//! second's, a day's of `MAX`, and a month's. `MODE` is `redis`, `cached` or `memory`.

use std::collections::HashMap;

use anyhow::{Result, bail};
use axum::{
    http::{HeaderMap, StatusCode},
    routing::get,
};
use limitador::{
    AsyncRateLimiter, RateLimiter,
    limit::{Limit, Namespace},
    storage::redis::{AsyncRedisStorage, CachedRedisStorageBuilder},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Room for all of the spread load's.
const COUNTERS: usize = 100_000;

enum Limiter {
    Shared(AsyncRateLimiter),
    Alone(RateLimiter),
}

async fn check(
    limiter: &Limiter,
    namespace: &Namespace,
    request: HeaderMap,
) -> (StatusCode, HeaderMap) {
    let key = request.get("x-api-key").and_then(|key| key.to_str().ok()).unwrap_or_default();
    let context = HashMap::from([("key".to_owned(), key.to_owned())]).into();
    let result = match limiter {
        Limiter::Shared(limiter) => {
            limiter.check_rate_limited_and_update(namespace, &context, 1).await
        }
        Limiter::Alone(limiter) => limiter.check_rate_limited_and_update(namespace, &context, 1),
    };
    let Ok(mut result) = result else { return (StatusCode::SERVICE_UNAVAILABLE, HeaderMap::new()) };
    let status = if result.limited { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK };
    (status, (&result.response_header()).try_into().unwrap_or_default())
}

#[tokio::main]
async fn main() -> Result<()> {
    let [_, mode, max, redis] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("give MODE MAX REDIS_URL")
    };
    let limiter = match &**mode {
        "redis" => Limiter::Shared(AsyncRateLimiter::new_with_storage(Box::new(
            AsyncRedisStorage::new(redis).await?,
        ))),
        "cached" => {
            let storage =
                CachedRedisStorageBuilder::new(redis).max_cached_counters(COUNTERS).build().await?;
            Limiter::Shared(AsyncRateLimiter::new_with_storage(Box::new(storage)))
        }
        _ => Limiter::Alone(RateLimiter::new(COUNTERS as u64)),
    };
    for (max, seconds) in
        [(10_000_000, 1), (max.parse()?, 86_400), (1_000_000_000_000, 30 * 86_400)]
    {
        let limit = Limit::new(&**mode, max, seconds, [], ["key".try_into()?]);
        match &limiter {
            Limiter::Shared(limiter) => limiter.add_limit(limit),
            Limiter::Alone(limiter) => limiter.add_limit(limit),
        };
    }
    let (limiter, namespace) = &*Box::leak(Box::new((limiter, Namespace::from(&**mode))));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("serving http://{}", listener.local_addr()?);
    let router = axum::Router::new()
        .route("/v1/forward-auth", get(|headers| check(limiter, namespace, headers)));
    Ok(axum::serve(listener, router).await?)
}
