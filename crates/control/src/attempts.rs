//! Slows the guessing of members' passwords, with the same kinds of limit that a catalog's guards
//! use.

use std::{
    net::IpAddr,
    ops::RangeTo,
    sync::{Arc, LazyLock},
};

use kontingent_counters::{Check, Claim, Claims, Counters, Verdict};
use kontingent_domain::{Amount, Attributes, Counter, Duration, Name, OnOutage, rule::Fit};
use kontingent_ledger::Item;
use serde_json::json;

/// The limits on attempts. A stranger's failures delay only that stranger's address. Many addresses
/// together can use up the limit of an account, which is why a known device is exempt from it.
static GUARDS: LazyLock<[Arc<Counter>; 3]> = LazyLock::new(|| {
    [
        ("guess", json!({"type": "backoff", "free_attempts": 5, "delay": "1s", "max_delay": "15m", "per": ["user", "ip"]})),
        ("address", json!({"type": "token_bucket", "max": 60, "window": "1m", "per": "ip"})),
        ("account", json!({"type": "token_bucket", "max": 100, "window": "1h", "per": "user"})),
    ]
    .map(|(name, limit)| {
        let limit = serde_json::from_value(limit).expect("these are limits");
        // Padded to a length that no guard of the catalog can have, so that no counter is shared.
        Arc::new(Counter::new(Name::convert(&format!("{name:-<64}")).of_part("key"), limit, |_| None))
    })
});
/// The backoff's place in `GUARDS`, and so among an attempt's claims.
const BACKOFF_ONLY: RangeTo<usize> = ..1;

pub(crate) enum Attempt<'a> {
    Stranger {
        email: &'a str,
        address: IpAddr,
    },
    /// From a device or a signed-in member, by its id. Either has given the right password before.
    Known(&'a str),
}

impl Attempt<'_> {
    fn claims(&self) -> Vec<Claim> {
        let (guards, user, ip) = match *self {
            Self::Stranger { email, address } => (&GUARDS[..], email, Some(address)),
            Self::Known(device) => (&GUARDS[BACKOFF_ONLY], device, None),
        };
        let items = [Item {
            operation: Claims::NO_OPERATION,
            amount: Amount { requests: 1, quantity: 1, units: 1 },
        }];
        let mut claims = Claims::new(
            &items,
            Attributes { user: Some(user), ip, anonymous: true, ..Attributes::default() },
            false,
        );
        claims.add_guards(guards);
        claims.into_vec()
    }

    /// Counts the attempt, or says how long it has to wait. Without Redis, this process counts
    /// alone.
    pub async fn admit(&self, counters: &Counters) -> Result<(), Duration> {
        let check = Arc::new(Check {
            claims: self.claims(),
            on_outage: OnOutage::Allow,
            ..Check::default()
        });
        let outcome = counters.decide(&check).await;
        let waits = outcome.claim_results.iter().filter_map(|finding| match finding.fit {
            Fit::NotYet { wait_ms } => Some(Duration(wait_ms)),
            _ => None,
        });
        (outcome.verdict == Verdict::Admitted)
            .then_some(())
            .ok_or(waits.max().unwrap_or(Duration::SECOND))
    }

    /// For after an attempt that succeeded.
    pub async fn clear_backoff(&self, counters: &Counters) {
        let _ = counters.clear(None, &self.claims()[BACKOFF_ONLY]).await;
    }
}
