//! Changes rate limits outside a check. It corrects those that have `settles`, once a reservation's
//! real size is known, and clears a backoff.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use kontingent_domain::{
    MAX_COUNT, Rule, TenantId, Time,
    rule::{MAX_EXACT, Rate},
};

use crate::{
    Claim, RedisError, RegionCounters,
    msgpack::pack,
    script_layout::*,
    scripts::{CLEAR, CORRECT},
};

pub struct Correction {
    pub tenant: TenantId,
    /// Its `n` is the settlement less the estimate.
    pub claim: Claim,
    pub admitted_at: Time,
}

/// A rule of `lua/correct.lua`, and its parameters. A window's second is the most that it counts.
fn parameters(rule: Rule) -> Option<[i64; 3]> {
    let bucket = |Rate { weight, drain, .. }| [RULE_BUCKET, weight, drain];
    Some(match rule {
        Rule::TokenBucket(own) => bucket(own.rate),
        Rule::LeakyBucket(own) => bucket(own.rate),
        Rule::FixedWindow(own) => [RULE_SLIDING_WINDOW, own.window.0, MAX_COUNT],
        Rule::SlidingWindow(own) => [RULE_SLIDING_WINDOW, own.window.0, MAX_EXACT / own.window.0],
        Rule::SlidingLog(own) => [RULE_SLIDING_LOG, own.window.0, own.max + 1],
        _ => return None,
    })
}

impl RegionCounters {
    pub(crate) async fn correct(&self, corrections: &[&Correction]) -> Result<(), RedisError> {
        let mut by_lane = BTreeMap::<_, (Vec<_>, Vec<_>, Vec<_>)>::new();
        for Correction { tenant, claim, admitted_at } in corrections {
            let Some([rule, first, second]) = parameters(claim.counter.limit.rule) else {
                continue;
            };
            let (subjects, logs, all) = by_lane
                .entry(self.redis_keys.partition(*tenant) % self.connections.lane_count())
                .or_default();
            subjects.push(self.redis_keys.subject(*tenant, claim.scope));
            logs.extend(claim.side_key(&self.redis_keys, *tenant));
            all.push([rule, claim.cell(), claim.n, admitted_at.0, first, second]);
        }
        let calls = by_lane.into_iter().map(|(lane, (subjects, logs, all))| async move {
            let keys = [subjects, logs].concat();
            let arguments = (self.clock.now().0, self.min_ttl().0, pack(&all));
            self.connections.run_with_timeout::<()>(lane, &CORRECT, &keys, &arguments).await
        });
        try_join_all(calls).await.map(drop)
    }

    pub(crate) async fn clear(&self, tenant: TenantId, claims: &[Claim]) -> Result<(), RedisError> {
        if claims.is_empty() {
            return Ok(());
        }
        self.fallback.lock().clear(tenant, claims);
        let keys: Vec<_> =
            claims.iter().map(|claim| self.redis_keys.subject(tenant, claim.scope)).collect();
        let cells: Vec<_> = claims.iter().map(Claim::cell).collect();
        self.connections
            .run_with_timeout(self.redis_keys.partition(tenant), &CLEAR, &keys, &cells)
            .await
    }
}
