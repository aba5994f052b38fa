//! Open reservations, and the other state that callers change without a check.

use futures_util::future::join_all;
use kontingent_domain::{TenantId, Time};

use crate::{
    Claim, Counters, RedisError,
    redis_keys::{GUARDS, hold_label},
    scripts::{CLEAR, EXTEND, HOLDS},
};

const EXPIRED_PER_PARTITION: usize = 200;

impl Counters {
    /// Returns whether the reservation was still open.
    pub async fn extend(
        &self,
        tenant: TenantId,
        id: u128,
        expires_at: Time,
    ) -> Result<bool, RedisError> {
        self.change_hold(tenant, id, Some(expires_at)).await
    }

    /// Whether Redis still counts it, expired or not.
    pub async fn is_held(&self, tenant: TenantId, id: u128) -> Result<bool, RedisError> {
        let partition = self.names.partition(tenant);
        let [holds, _] = self.names.holds(partition);
        self.link.query(partition, redis::cmd("HEXISTS").arg(holds).arg(hold_label(id))).await
    }

    /// Lets other work start, while the reservation's share of its quotas stays held.
    pub async fn free_slots(&self, tenant: TenantId, id: u128) -> Result<(), RedisError> {
        self.local.lock().free(id);
        self.change_hold(tenant, id, None).await.map(drop)
    }

    async fn change_hold(
        &self,
        tenant: TenantId,
        id: u128,
        expires_at: Option<Time>,
    ) -> Result<bool, RedisError> {
        let partition = self.names.partition(tenant);
        let arguments =
            (hold_label(id), self.clock.now().0, self.least_ttl().0, expires_at.map(|time| time.0));
        self.link.script(partition, &EXTEND, &self.names.holds(partition), &arguments).await
    }

    /// Some reservations that have expired, and those of `also` that Redis still holds, each with
    /// its id. Partitions that cannot be reached are left for next time, and so is their part of
    /// `also`.
    pub async fn due_holds(&self, also: &mut Vec<(TenantId, u128)>) -> Vec<(u128, String)> {
        let named = &*also;
        let replies = join_all((0..self.names.partitions()).map(|partition| async move {
            let own = named.iter().filter(|(tenant, _)| self.names.partition(*tenant) == partition);
            let ids: Vec<_> = own.map(|(_, id)| hold_label(*id)).collect();
            let (keys, arguments) =
                (self.names.holds(partition), (self.clock.now().0, EXPIRED_PER_PARTITION, ids));
            self.link.script::<Vec<(String, String)>>(partition, &HOLDS, &keys, &arguments).await
        }))
        .await;
        also.retain(|(tenant, _)| replies[self.names.partition(*tenant)].is_ok());
        let found = replies.into_iter().flatten().flatten();
        found
            .filter_map(|(id, reservation)| {
                Some((u128::from_str_radix(&id, 16).ok()?, reservation))
            })
            .collect()
    }

    /// Starts the claims' counts over: a tenant's, or else the guards'.
    pub async fn clear(
        &self,
        tenant: Option<TenantId>,
        claims: &[Claim],
    ) -> Result<(), RedisError> {
        let tenant = tenant.unwrap_or(GUARDS);
        self.local.lock().clear(tenant, claims);
        let keys: Vec<_> =
            claims.iter().map(|claim| self.names.subject(tenant, claim.scope)).collect();
        let cells: Vec<_> = claims.iter().map(Claim::cell).collect();
        self.link.script(self.names.partition(tenant), &CLEAR, &keys, &cells).await
    }
}
