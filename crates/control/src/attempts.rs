//! Slows the guessing of members' passwords, with the limits that guard any other login.

use std::{
    net::IpAddr,
    sync::{Arc, LazyLock},
};

use kontingent_counters::{Check, Claim, Claims, Counters, Verdict};
use kontingent_domain::{Amount, Attributes, Counter, Duration, Name, OnOutage, rule::Fit};
use kontingent_ledger::Item;
use serde_json::json;

/// A stranger's failures slow only the stranger's own address. Many addresses together can use up
/// the account's share, which is why a device that has signed in before needs none of it.
static GUARDS: LazyLock<[Arc<Counter>; 3]> = LazyLock::new(|| {
    [
        ("guess", json!({"type": "backoff", "free_attempts": 5, "delay": "1s", "max_delay": "15m", "per": ["user", "ip"]})),
        ("address", json!({"type": "token_bucket", "max": 60, "window": "1m", "per": "ip"})),
        ("account", json!({"type": "token_bucket", "max": 100, "window": "1h", "per": "user"})),
    ]
    .map(|(name, limit)| {
        let limit = serde_json::from_value(limit).expect("these are limits");
        // No guard of the catalog can have a name this long.
        Arc::new(Counter::new(Name::convert(&format!("{name:-<64}")).of_key(), limit, |_| None))
    })
});

pub(crate) enum Attempt<'a> {
    Stranger {
        email: &'a str,
        address: IpAddr,
    },
    /// From a device or a session that has shown the password before.
    Known(&'a str),
}

impl Attempt<'_> {
    fn claims(&self) -> Vec<Claim> {
        let (guards, user, ip) = match *self {
            Self::Stranger { email, address } => (&GUARDS[..], email, Some(address)),
            Self::Known(device) => (&GUARDS[..1], device, None),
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

    /// Counts the attempt, or says how long it has to wait. Without Redis, this process counts alone.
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

    /// Ends the backoff, after an attempt that was right.
    pub async fn forgive(&self, counters: &Counters) {
        let _ = counters.clear(None, &self.claims()[..1]).await;
    }
}
