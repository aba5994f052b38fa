//! Extends, frees and finds holds: Redis's records of open reservations.

use futures_util::future::join_all;
use kontingent_domain::{TenantId, Time};

use crate::{
    RedisError, RegionCounters,
    redis_keys::hold_label,
    scripts::{EXTEND, HOLDS},
};

const EXPIRED_PER_PARTITION: usize = 200;

impl RegionCounters {
    pub(crate) async fn extend(
        &self,
        tenant: TenantId,
        id: u128,
        expires_at: Time,
    ) -> Result<bool, RedisError> {
        self.change_hold(tenant, id, Some(expires_at)).await
    }

    /// Whether Redis still has the hold, expired or not.
    pub async fn is_held(&self, tenant: TenantId, id: u128) -> Result<bool, RedisError> {
        let partition = self.redis_keys.partition(tenant);
        let [holds, _] = self.redis_keys.holds(partition);
        self.connections
            .query(partition, redis::cmd("HEXISTS").arg(holds).arg(hold_label(id)))
            .await
    }

    /// Frees the reservation's concurrency slots. Its share of the quotas stays held.
    pub async fn free_slots(&self, tenant: TenantId, id: u128) -> Result<(), RedisError> {
        self.fallback.lock().free(id);
        self.change_hold(tenant, id, None).await.map(drop)
    }

    async fn change_hold(
        &self,
        tenant: TenantId,
        id: u128,
        expires_at: Option<Time>,
    ) -> Result<bool, RedisError> {
        let partition = self.redis_keys.partition(tenant);
        let arguments =
            (hold_label(id), self.clock.now().0, self.min_ttl().0, expires_at.map(|time| time.0));
        self.connections
            .run_with_timeout(partition, &EXTEND, &self.redis_keys.holds(partition), &arguments)
            .await
    }

    /// Returns some expired holds, and those of `also` that Redis still has: each hold's id, and
    /// its reservation's signed id. A partition that cannot be reached is skipped, and its holds
    /// are removed from `also`.
    pub async fn due_holds(&self, also: &mut Vec<(TenantId, u128)>) -> Vec<(u128, String)> {
        let requested = &*also;
        let replies = join_all((0..self.redis_keys.partitions()).map(|partition| async move {
            let in_partition = requested
                .iter()
                .filter(|(tenant, _)| self.redis_keys.partition(*tenant) == partition);
            let ids: Vec<_> = in_partition.map(|(_, id)| hold_label(*id)).collect();
            let (keys, arguments) = (
                self.redis_keys.holds(partition),
                (self.clock.now().0, EXPIRED_PER_PARTITION, ids),
            );
            self.connections
                .run_with_timeout::<Vec<(String, String)>>(partition, &HOLDS, &keys, &arguments)
                .await
        }))
        .await;
        also.retain(|(tenant, _)| replies[self.redis_keys.partition(*tenant)].is_ok());
        let found = replies.into_iter().flatten().flatten();
        found
            .filter_map(|(id, reservation)| {
                Some((u128::from_str_radix(&id, 16).ok()?, reservation))
            })
            .collect()
    }
}
