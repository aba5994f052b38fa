//! Raises quota counters to their ledger totals, at once or a little later. A raise takes the
//! larger value, so raises can repeat and arrive in any order.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use kontingent_domain::TenantId;
use kontingent_ledger::totals::{LedgerTotal, LedgerTotals};

use crate::{
    Error, QuotaCounter, RedisError, RegionCounters, msgpack::pack, redis_keys::hold_label,
    region_counters::PendingRaise, scripts::RAISE,
};

/// After this long, every healthy enforcer has posted what it had admitted.
pub const POSTING_DELAY: Duration = Duration::from_millis(1500);
/// Any beyond these are left to reconciliation.
const MAX_PENDING_RAISES: usize = 200_000;

/// A quota counter in Redis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterState {
    /// Its own checked, reported and refunded. Of an allowance, only `reported` means anything.
    pub parts: LedgerTotal,
    /// Whether it has ever been loaded from the ledger. Until then it decides nothing.
    pub is_loaded: bool,
}

impl RegionCounters {
    /// Raises those counters that exist, and frees `ended_holds`, in one step for each tenant.
    /// Returns the counters as they were before.
    pub async fn raise(
        &self,
        quotas: &[QuotaCounter],
        totals: &LedgerTotals,
        ended_holds: &[(TenantId, u128)],
    ) -> Result<Vec<Option<CounterState>>, RedisError> {
        self.raise_some(quotas, totals, ended_holds, |_| true).await
    }

    /// Like `raise`, for the tenants that are `wanted`.
    pub(crate) async fn raise_some(
        &self,
        quotas: &[QuotaCounter],
        totals: &LedgerTotals,
        ended_holds: &[(TenantId, u128)],
        wanted: impl Fn(TenantId) -> bool,
    ) -> Result<Vec<Option<CounterState>>, RedisError> {
        let ended = Vec::from_iter(ended_holds.iter().copied().filter(|hold| wanted(hold.0)));
        ended.iter().for_each(|(_, id)| self.fallback.lock().free(*id));
        let raises = quotas.iter().zip(&totals.totals).map(|(quota, total)| (quota, *total, 0));
        let raises = Vec::from_iter(raises.filter(|(quota, ..)| wanted(quota.filter.tenant_id)));
        self.run_raise_script(raises.into_iter(), &totals.ended_reservations, &ended).await
    }

    /// Each counter as it is, or `None` if Redis does not have it.
    pub async fn read(
        &self,
        quotas: &[QuotaCounter],
    ) -> Result<Vec<Option<CounterState>>, RedisError> {
        self.run_raise_script(
            quotas.iter().map(|quota| (quota, LedgerTotal::default(), 0)),
            &[],
            &[],
        )
        .await
    }

    /// A meter may have gained a subscription since this was asked for, and then these totals lack its
    /// refunds. So only allowances are replaced.
    async fn raise_to_ledger(self: &Arc<Self>, quotas: &[QuotaCounter]) -> Result<(), Error> {
        let mut totals = self.ledger_totals(quotas).await?;
        for (quota, total) in quotas.iter().zip(&mut totals.totals) {
            total.replaces_at.take_if(|_| quota.filter.measure.allowance().is_none());
        }
        Ok(self.raise(quotas, &totals, &[]).await.map(drop)?)
    }

    pub(crate) fn raise_later(&self, quotas: &[QuotaCounter]) {
        let mut pending_raises = self.pending_raises.lock();
        for quota in quotas.iter().take(MAX_PENDING_RAISES.saturating_sub(pending_raises.len())) {
            let now = Instant::now();
            let new = PendingRaise { first_requested: now, last_requested: now };
            pending_raises.entry(quota.clone()).or_insert(new).last_requested = now;
        }
    }

    pub(crate) async fn keep_raising(self: Arc<Self>) {
        loop {
            tokio::time::sleep(POSTING_DELAY / 6).await;
            if self.ledger_is_down() || !self.connections.is_up() {
                continue;
            }
            let (now, mut due) = (Instant::now(), Vec::new());
            for (quota, pending) in self.pending_raises.lock().iter() {
                due.extend((pending.first_requested + POSTING_DELAY < now).then(|| quota.clone()));
            }
            for quotas in due.chunks(500) {
                if self.raise_to_ledger(quotas).await.is_ok() {
                    self.mark_raised(quotas, now);
                } else {
                    tokio::time::sleep(POSTING_DELAY).await;
                    break;
                }
            }
        }
    }

    /// A counter whose raise was requested again lately stays pending, and is raised once more.
    fn mark_raised(&self, quotas: &[QuotaCounter], raised_at: Instant) {
        let mut pending_raises = self.pending_raises.lock();
        for quota in quotas {
            match pending_raises.get_mut(quota) {
                Some(pending) if pending.last_requested + POSTING_DELAY >= raised_at => {
                    pending.first_requested = pending.last_requested
                }
                _ => drop(pending_raises.remove(quota)),
            }
        }
    }

    /// Calls `lua/raise.lua` once for each lane. A total with a load stamp other than 0 also makes
    /// its counter trusted. `included_holds` are freed only in the raised counters whose totals
    /// are not partial. `ended_holds` are removed altogether.
    pub(crate) async fn run_raise_script(
        &self,
        raises: impl Iterator<Item = (&QuotaCounter, LedgerTotal, i64)>,
        included_holds: &[(TenantId, u128)],
        ended_holds: &[(TenantId, u128)],
    ) -> Result<Vec<Option<CounterState>>, RedisError> {
        let redis_keys = &self.redis_keys;
        let lane = |tenant| redis_keys.partition(tenant) % self.connections.lane_count();
        let prefix = |tenant| redis_keys.prefix(redis_keys.partition(tenant));
        let mut holds = HashMap::<_, Vec<_>>::default();
        let ended: HashSet<_> = ended_holds.iter().collect();
        for (tenant, id) in included_holds.iter().filter(|hold| !ended.contains(hold)) {
            holds.entry(*tenant).or_default().push(hold_label(*id));
        }

        // For each lane: where its counters go in `states`, and the script's two arguments.
        let mut calls = BTreeMap::<usize, (Vec<_>, Vec<_>, Vec<_>)>::new();
        let mut states = Vec::new();
        for (quota, total, load_stamp) in raises {
            let LedgerTotal { checked, reported, refunded, replaces_at, is_partial } = total;
            let tenant = quota.filter.tenant_id;
            let (positions, totals, _) = calls.entry(lane(tenant)).or_default();
            let included =
                holds.get(&tenant).filter(|_| !is_partial).map_or(&[][..], Vec::as_slice);
            let subject = redis_keys.subject(tenant, quota.scope);
            totals.push((
                subject,
                quota.cell,
                quota.first_cell,
                load_stamp,
                [checked, reported, refunded],
                prefix(tenant),
                included,
                replaces_at.unwrap_or(0),
                quota.filter.measure.allowance().is_some(),
            ));
            positions.push(states.len());
            states.push(None);
        }
        for (tenant, id) in ended_holds {
            calls.entry(lane(*tenant)).or_default().2.push((prefix(*tenant), hold_label(*id)));
        }

        let holders = included_holds.iter().chain(ended_holds);
        let with_holds =
            &BTreeSet::from_iter(holders.map(|(tenant, _)| redis_keys.partition(*tenant)));
        let replies = join_all(calls.iter().map(|(lane, (_, totals, ended_holds))| async move {
            let mut keys: Vec<_> = totals.iter().map(|total| total.0.clone()).collect();
            let in_lane =
                with_holds.iter().filter(|own| *own % self.connections.lane_count() == *lane);
            keys.extend(in_lane.flat_map(|partition| redis_keys.holds(*partition)));
            let arguments = [pack(totals), pack(ended_holds)];
            self.connections
                .run_with_timeout::<Vec<u8>>(*lane, &RAISE, &keys, &arguments.as_slice())
                .await
        }));
        for ((positions, ..), reply) in calls.values().zip(replies.await) {
            let all: Vec<Vec<i64>> =
                rmp_serde::from_slice(&reply?).map_err(|_| RedisError::Unreadable)?;
            for (position, before) in positions.iter().zip(all) {
                if let [checked, reported, refunded, _held, loaded_at] = before[..] {
                    states[*position] = Some(CounterState {
                        parts: LedgerTotal {
                            checked,
                            reported,
                            refunded,
                            ..LedgerTotal::default()
                        },
                        is_loaded: loaded_at > 0,
                    });
                }
            }
        }
        Ok(states)
    }
}
