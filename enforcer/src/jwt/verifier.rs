//! Verifying a JWT against the issuer that it names.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jsonwebtoken::{Validation, dangerous::insecure_decode};
use kontingent_catalog::issuer;
use kontingent_domain::{Issuer, Name, Time};
use kontingent_store::{Clock, SecretHash};
use parking_lot::RwLock;
use serde_json::{Map, Value};
use tokio::time::timeout;

use super::{
    identity::Identity,
    keys::{IssuerKeys, KeySet},
};

const MAX_BYTES: usize = 16 * 1024;
/// How long before its `nbf` a JWT is accepted, in case the issuer's clock is ahead. There is no
/// leeway on expiry.
const NOT_BEFORE_LEEWAY_MS: i64 = 60_000;
/// Verified JWTs are cached for each issuer, so that a signature is not checked on every request.
const MAX_CACHED: usize = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unverified {
    Invalid,
    /// The issuer's keys have never been fetched, so the JWT may well be valid.
    NoKeys,
}

pub(crate) struct Verifier {
    clock: Clock,
    issuers: RwLock<Vec<Arc<IssuerKeys>>>,
}

/// Whether a credential at a gateway is meant as a JWT: `{"` in base64, and three parts.
pub(crate) fn looks_like_jwt(credential: &[u8]) -> bool {
    credential.starts_with(b"ey") && credential.iter().filter(|byte| **byte == b'.').count() == 2
}

impl Verifier {
    pub fn new(clock: Clock) -> Self {
        Self { clock, issuers: RwLock::default() }
    }

    /// An issuer that has not changed keeps its keys.
    pub fn set_issuers(&self, issuers: &BTreeMap<Name, Issuer>) {
        let mut known = self.issuers.write();
        let keys = |(name, issuer): (&Name, &Issuer)| {
            let same = known.iter().find(|keys| keys.issuer == *issuer).cloned();
            same.unwrap_or_else(|| {
                IssuerKeys::start(name.clone(), issuer.clone(), self.clock.clone())
            })
        };
        *known = issuers.iter().map(keys).collect();
    }

    pub async fn verify(
        &self,
        jwt: &[u8],
        fetch_timeout: Duration,
    ) -> Result<Arc<Identity>, Unverified> {
        let unchecked =
            (jwt.len() <= MAX_BYTES).then(|| insecure_decode::<Map<String, Value>>(jwt).ok());
        let unchecked = unchecked.flatten().ok_or(Unverified::Invalid)?;
        let is_named = |keys: &&Arc<IssuerKeys>| {
            unchecked.claims.get("iss").and_then(Value::as_str) == Some(&keys.issuer.issuer)
        };
        let allows_algorithm = |keys: &&Arc<IssuerKeys>| {
            issuer::algorithms(&keys.issuer).contains(&unchecked.header.alg)
        };
        let candidates: Vec<_> =
            self.issuers.read().iter().filter(is_named).filter(allows_algorithm).cloned().collect();

        let mut failure = Unverified::Invalid;
        for keys in candidates {
            let key_id = unchecked.header.kid.as_deref();
            let _ = timeout(fetch_timeout, keys.fetch_if_unknown(key_id)).await;
            let Some(set) = keys.current() else {
                failure = Unverified::NoKeys;
                continue;
            };
            let now = self.clock.now();
            let identity = verify_with(&set, &keys.issuer, jwt, &unchecked.header);
            if let Some(identity) =
                identity.filter(|identity| identity.valid_from <= now && now < identity.expires_at)
            {
                return Ok(identity);
            }
        }
        Err(failure)
    }
}

/// Checks everything but `nbf` and `exp`. The caller compares those with our own clock, which tests
/// can move.
fn verify_with(
    set: &KeySet,
    issuer: &Issuer,
    jwt: &[u8],
    header: &jsonwebtoken::Header,
) -> Option<Arc<Identity>> {
    let hash = SecretHash::of(jwt);
    if let Some(identity) = set.verified.lock().get(&hash) {
        return Some(identity.clone());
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
    let identity = Arc::new(Identity {
        tenant: text(&issuer.tenant_claim)?,
        project: match issuer.project_claim.as_deref() {
            // A claim of the wrong type must not free its bearer from the project's limits.
            Some(name) if claims.get(name).is_some_and(|claim| !claim.is_null()) => {
                Some(text(name)?)
            }
            _ => None,
        },
        user: text(issuer.user_claim.as_deref().unwrap_or("sub"))
            .map(|user| user.parse())
            .transpose()
            .ok()?,
        valid_from: Time(claims.get("nbf").map_or(Some(0), ms)? - NOT_BEFORE_LEEWAY_MS),
        expires_at: Time(ms(claims.get("exp")?)?),
    });
    let mut verified = set.verified.lock();
    if verified.len() >= MAX_CACHED {
        verified.clear();
    }
    verified.insert(hash, identity.clone());
    Some(identity)
}
