//! An issuer's public keys: fixed, or fetched and kept up to date.

use std::{
    error::Error,
    sync::{Arc, Weak},
    time::Duration,
};

use foldhash::HashMap;
use jsonwebtoken::{
    DecodingKey,
    jwk::{Jwk, PublicKeyUse},
};
use kontingent_catalog::issuer;
use kontingent_domain::{
    self as domain, Issuer, Name, Rule, Time,
    rule::{Rate, State, TokenBucket},
};
use kontingent_store::{Clock, SecretHash};
use parking_lot::{Mutex, RwLock};
use serde::Deserialize;
use tokio::sync::watch;

use super::identity::Identity;

/// Keys are fetched again this often, so that one that was withdrawn stops working.
const REFRESH_INTERVAL: domain::Duration = domain::Duration(300_000);
/// Beyond a burst of three, unknown key ids cause one fetch in this time.
const FETCH_COOLDOWN: domain::Duration = domain::Duration(5000);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 1024 * 1024;
const MAX_KEYS: usize = 100;

pub(super) struct IssuerKeys {
    name: Name,
    pub issuer: Issuer,
    clock: Clock,
    current: RwLock<Option<Arc<KeySet>>>,
    schedule: Mutex<Schedule>,
    fetching: watch::Sender<bool>,
}

struct Schedule {
    /// The token bucket that limits fetches.
    bucket: State,
    next_fetch: Time,
}

pub(super) struct KeySet {
    keys: Vec<(Option<String>, DecodingKey)>,
    /// The JWTs that these keys have verified. The cache is replaced with the keys, so a withdrawn
    /// key's JWTs stop working.
    pub verified: Mutex<HashMap<SecretHash, Arc<Identity>>>,
}

impl KeySet {
    fn new(keys: Vec<(Option<String>, DecodingKey)>) -> Arc<Self> {
        Arc::new(Self { keys, verified: Mutex::default() })
    }

    pub fn matching(&self, wanted: Option<&str>) -> impl Iterator<Item = &DecodingKey> {
        let matches =
            move |id: &Option<String>| id.is_none() || wanted.is_none() || id.as_deref() == wanted;
        self.keys.iter().filter(move |(id, _)| matches(id)).map(|(_, key)| key)
    }
}

impl IssuerKeys {
    pub fn start(name: Name, issuer: Issuer, clock: Clock) -> Arc<Self> {
        let fixed = issuer::parse_public_key(&issuer)
            .ok()
            .flatten()
            .map(|key| KeySet::new(vec![(None, key)]));
        let schedule = Mutex::new(Schedule { bucket: State::default(), next_fetch: Time::EPOCH });
        let keys = Arc::new(Self {
            name,
            issuer,
            clock,
            current: RwLock::new(fixed),
            schedule,
            fetching: watch::Sender::new(false),
        });
        tokio::spawn(keep_fresh(Arc::downgrade(&keys)));
        keys
    }

    pub fn current(&self) -> Option<Arc<KeySet>> {
        self.current.read().clone()
    }

    /// Returns once the key is known, or a fetch that could have brought it is over.
    pub async fn fetch_if_unknown(self: &Arc<Self>, key_id: Option<&str>) {
        if self.current().is_none_or(|set| set.matching(key_id).next().is_none()) {
            self.fetch_if_allowed();
            let _ = self.fetching.subscribe().wait_for(|fetching| !fetching).await;
        }
    }

    /// A time that advances with real time, and also jumps when a test clock is moved.
    fn now(&self) -> Time {
        Time(self.clock.real().0 + if self.clock.is_test() { self.clock.now().0 } else { 0 })
    }

    fn fetch_if_allowed(self: &Arc<Self>) {
        let Some(url) = self.issuer.jwks_url.clone() else { return };
        let bucket =
            Rule::TokenBucket(TokenBucket { rate: Rate::new(1, FETCH_COOLDOWN), burst: 3 });
        let (mut schedule, now) = (self.schedule.lock(), self.now());
        if *self.fetching.borrow() || !bucket.fit(schedule.bucket, now, 1).is_yes() {
            return;
        }
        schedule.bucket = bucket.charge(schedule.bucket, now, 1);
        schedule.next_fetch = now + FETCH_COOLDOWN;
        self.fetching.send_replace(true);
        let keys = self.clone();
        tokio::spawn(async move {
            match fetch(&url).await {
                Ok(set) => {
                    *keys.current.write() = Some(set);
                    keys.schedule.lock().next_fetch = now + REFRESH_INTERVAL;
                }
                Err(error) => tracing::warn!(
                    issuer = &*keys.name,
                    error,
                    "cannot fetch an issuer's keys; any it had stay in use"
                ),
            }
            keys.fetching.send_replace(false);
        });
    }
}

async fn keep_fresh(keys: Weak<IssuerKeys>) {
    while let Some(keys) = keys.upgrade() {
        if keys.schedule.lock().next_fetch <= keys.now() {
            keys.fetch_if_allowed();
        }
        drop(keys);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn fetch(url: &str) -> Result<Arc<KeySet>, Box<dyn Error + Send + Sync>> {
    #[derive(Deserialize)]
    struct Document {
        keys: Vec<serde_json::Value>,
    }
    // Building a client reads the system's certificates, which is slow and blocks.
    let builder = reqwest::Client::builder()
        .timeout(FETCH_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none());
    let builder = if url.starts_with("http:") { builder.tls_certs_only([]) } else { builder };
    let client = tokio::task::spawn_blocking(|| builder.build()).await??;
    let mut response = client.get(url).send().await?.error_for_status()?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        if body.len() > MAX_BYTES {
            return Err("the document is larger than 1 MiB".into());
        }
    }
    // A key of a kind that we do not know must not spoil the others.
    let usable = |key| {
        let jwk: Jwk = serde_json::from_value(key).ok()?;
        let signs = matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
        Some((jwk.common.key_id.clone(), DecodingKey::from_jwk(&jwk).ok().filter(|_| signs)?))
    };
    let keys = serde_json::from_slice::<Document>(&body)?.keys.into_iter().filter_map(usable);
    Ok(KeySet::new(keys.take(MAX_KEYS).collect()))
}
