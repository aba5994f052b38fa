//! Callers who present a JWT from one of the catalog's issuers.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jsonwebtoken::{Validation, dangerous::insecure_decode};
use kontingent_catalog::issuer;
use kontingent_domain::{Issuer, Name, Text, Time};
use kontingent_store::{Clock, SecretHash};
use parking_lot::RwLock;
use serde_json::{Map, Value};
use tokio::time::timeout;

use super::keys::{KeySet, Keys};

const MAX_BYTES: usize = 16 * 1024;
/// For an issuer whose clock is ahead. Expiry has none.
const LEEWAY_MS: i64 = 60_000;
/// Per issuer, so that a signature is verified once and not on every request.
const MAX_REMEMBERED: usize = 50_000;

pub(crate) struct Identity {
    pub tenant: String,
    pub user: Option<Text>,
    valid_from: Time,
    expires_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unverified {
    Invalid,
    /// The issuer's keys have never been fetched, so there is no telling.
    NoKeys,
}

pub(crate) struct Verifier {
    clock: Clock,
    issuers: RwLock<Vec<Arc<Keys>>>,
}

/// Whether a credential at a gateway is meant as a JWT: `{"` in base64, and three parts.
pub(crate) fn looks_like_one(credential: &[u8]) -> bool {
    credential.starts_with(b"ey") && credential.iter().filter(|byte| **byte == b'.').count() == 2
}

impl Verifier {
    pub fn new(clock: Clock) -> Self {
        Self { clock, issuers: RwLock::default() }
    }

    /// An issuer that has not changed keeps its keys.
    pub fn follow(&self, issuers: &BTreeMap<Name, Issuer>) {
        let mut known = self.issuers.write();
        let keys = |(name, issuer): (&Name, &Issuer)| {
            let same = known.iter().find(|keys| keys.issuer == *issuer).cloned();
            same.unwrap_or_else(|| Keys::start(name.clone(), issuer.clone(), self.clock.clone()))
        };
        *known = issuers.iter().map(keys).collect();
    }

    pub async fn verify(
        &self,
        jwt: &[u8],
        patience: Duration,
    ) -> Result<Arc<Identity>, Unverified> {
        let unchecked =
            (jwt.len() <= MAX_BYTES).then(|| insecure_decode::<Map<String, Value>>(jwt).ok());
        let unchecked = unchecked.flatten().ok_or(Unverified::Invalid)?;
        let named = |keys: &&Arc<Keys>| {
            unchecked.claims.get("iss").and_then(Value::as_str) == Some(&keys.issuer.issuer)
        };
        let pins =
            |keys: &&Arc<Keys>| issuer::algorithms(&keys.issuer).contains(&unchecked.header.alg);
        let candidates: Vec<_> =
            self.issuers.read().iter().filter(named).filter(pins).cloned().collect();

        let mut failure = Unverified::Invalid;
        for keys in candidates {
            let key_id = unchecked.header.kid.as_deref();
            let _ = timeout(patience, keys.look_for(key_id)).await;
            let Some(set) = keys.current() else {
                failure = Unverified::NoKeys;
                continue;
            };
            let now = self.clock.now();
            let caller = verify_with(&set, &keys.issuer, jwt, &unchecked.header);
            if let Some(caller) =
                caller.filter(|caller| caller.valid_from <= now && now < caller.expires_at)
            {
                return Ok(caller);
            }
        }
        Err(failure)
    }
}

/// Checks everything but the time, which goes by the business clock.
fn verify_with(
    set: &KeySet,
    issuer: &Issuer,
    jwt: &[u8],
    header: &jsonwebtoken::Header,
) -> Option<Arc<Identity>> {
    let hash = SecretHash::of(jwt);
    if let Some(caller) = set.verified.lock().get(&hash) {
        return Some(caller.clone());
    }
    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[&issuer.issuer]);
    validation.set_audience(&[&issuer.audience]);
    validation.set_required_spec_claims(&["iss", "aud"]);
    validation.validate_exp = false;
    let decode = |key| jsonwebtoken::decode::<Map<String, Value>>(jwt, key, &validation).ok();
    let claims = set.matching(header.kid.as_deref()).find_map(decode)?.claims;

    let text = |name: &str| match claims.get(name)? {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let ms = |seconds: &Value| Some((seconds.as_f64()?.max(0.0) * 1000.0) as i64);
    let caller = Arc::new(Identity {
        tenant: text(&issuer.tenant_claim)?,
        user: text(issuer.user_claim.as_deref().unwrap_or("sub"))
            .map(|user| user.parse())
            .transpose()
            .ok()?,
        valid_from: Time(claims.get("nbf").map_or(Some(0), ms)? - LEEWAY_MS),
        expires_at: Time(ms(claims.get("exp")?)?),
    });
    let mut verified = set.verified.lock();
    if verified.len() >= MAX_REMEMBERED {
        verified.clear();
    }
    verified.insert(hash, caller.clone());
    Some(caller)
}
