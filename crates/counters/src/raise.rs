//! Raising quota counters to the ledger's figures.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use futures_util::future::join_all;
use kontingent_domain::TenantId;
use kontingent_ledger::totals::{self, LedgerTotal, LedgerTotals, Unposted};

use crate::{Counters, Error, QuotaCounter, RedisError, redis_keys::hold_label, scripts::RAISE};

/// By then every healthy enforcer has posted what it had admitted.
const LATER: Duration = Duration::from_millis(1500);
/// Any beyond these are left to reconciliation.
const MAX_OWED: usize = 200_000;

/// A quota counter in Redis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterState {
    pub parts: LedgerTotal,
    pub held: i64,
    /// Whether it has ever been raised to the ledger. One that has not decides nothing.
    pub is_loaded: bool,
}

impl Counters {
    /// The ledger's figures, with all of this process's own admissions in them.
    pub async fn ledger_totals(
        self: &Arc<Self>,
        quotas: &[QuotaCounter],
    ) -> sqlx::Result<LedgerTotals> {
        let LedgerTotals { totals, ended } = self.ledger_totals_within(quotas, None).await?;
        Ok(LedgerTotals { totals: totals.into_iter().flatten().collect(), ended })
    }

    /// Likewise, but `None` for a counter that has more than `most_lines` to add up.
    pub(crate) async fn ledger_totals_within(
        self: &Arc<Self>,
        quotas: &[QuotaCounter],
        most_lines: Option<i64>,
    ) -> sqlx::Result<LedgerTotals<Option<LedgerTotal>>> {
        let filters: Vec<_> = quotas.iter().map(|quota| quota.filter.clone()).collect();
        let cannot_post = self.journal.has_usage_for(&filters)
            && (self.ledger_is_down() || self.flush().await.is_err());
        let unposted =
            if cannot_post { self.journal.unposted(&filters) } else { Unposted::default() };
        self.postgres
            .unless_down(totals::read(&self.postgres.pool, &filters, &unposted, most_lines))
            .await
    }

    /// Raises those counters that exist, and frees the holds of the reservations that are `over`,
    /// in one step for each tenant. Returns the counters as they were.
    pub async fn raise(
        &self,
        quotas: &[QuotaCounter],
        totals: &LedgerTotals,
        over: &[(TenantId, u128)],
    ) -> Result<Vec<Option<CounterState>>, RedisError> {
        over.iter().for_each(|(_, id)| self.local.lock().free(*id));
        let landings = quotas.iter().zip(&totals.totals).map(|(quota, total)| (quota, *total, 0));
        self.land(landings, &totals.ended, over).await
    }

    /// The counters as they are, for those that exist.
    pub async fn read(
        &self,
        quotas: &[QuotaCounter],
    ) -> Result<Vec<Option<CounterState>>, RedisError> {
        self.land(quotas.iter().map(|quota| (quota, LedgerTotal::default(), 0)), &[], &[]).await
    }

    pub async fn raise_to_ledger(self: &Arc<Self>, quotas: &[QuotaCounter]) -> Result<(), Error> {
        let totals = self.ledger_totals(quotas).await?;
        Ok(self.raise(quotas, &totals, &[]).await.map(drop)?)
    }

    /// For counters that are known to be behind: raises them soon, or when the stores are back.
    pub fn raise_later(&self, quotas: &[QuotaCounter]) {
        let mut owed = self.owed.lock();
        for quota in quotas.iter().take(MAX_OWED.saturating_sub(owed.len())) {
            let now = Instant::now();
            owed.entry(quota.clone()).or_insert((now, now)).1 = now;
        }
    }

    pub(crate) async fn keep_raising(self: Arc<Self>) {
        loop {
            tokio::time::sleep(LATER / 6).await;
            if self.ledger_is_down() || !self.link.is_up() {
                continue;
            }
            let (now, mut due) = (Instant::now(), Vec::new());
            for (quota, (first, _)) in self.owed.lock().iter() {
                due.extend((*first + LATER < now).then(|| quota.clone()));
            }
            for quotas in due.chunks(500) {
                if self.raise_to_ledger(quotas).await.is_ok() {
                    self.cross_off(quotas, now);
                } else {
                    tokio::time::sleep(LATER).await;
                    break;
                }
            }
        }
    }

    /// One that was asked for again lately is raised once more.
    fn cross_off(&self, quotas: &[QuotaCounter], raised_at: Instant) {
        let mut owed = self.owed.lock();
        for quota in quotas {
            match owed.get_mut(quota) {
                Some((first, last)) if *last + LATER >= raised_at => *first = *last,
                _ => drop(owed.remove(quota)),
            }
        }
    }

    /// How many counters this process has yet to raise.
    pub fn owed(&self) -> usize {
        self.owed.lock().len()
    }

    /// A figure with a token also ends its counter's being missing.
    pub(crate) async fn land(
        &self,
        landings: impl Iterator<Item = (&QuotaCounter, LedgerTotal, i64)>,
        included: &[(TenantId, u128)],
        over: &[(TenantId, u128)],
    ) -> Result<Vec<Option<CounterState>>, RedisError> {
        let names = &self.names;
        let lane = |tenant| names.partition(tenant) % self.link.lanes();
        let home = |tenant| names.home(names.partition(tenant));
        let mut holds = HashMap::<_, Vec<_>>::default();
        for (tenant, id) in included {
            holds.entry(*tenant).or_default().push(hold_label(*id));
        }

        let mut calls = BTreeMap::<usize, (Vec<_>, Vec<_>, Vec<_>)>::new();
        let mut counts = Vec::new();
        for (quota, LedgerTotal { checked, reported, refunded }, token) in landings {
            let tenant = quota.filter.tenant_id;
            let (positions, totals, _) = calls.entry(lane(tenant)).or_default();
            let ended = holds.get(&tenant).map_or(&[][..], Vec::as_slice);
            let subject = names.subject(tenant, quota.scope);
            totals.push((
                subject,
                quota.cell,
                quota.first_cell,
                token,
                [checked, reported, refunded],
                home(tenant),
                ended,
            ));
            positions.push(counts.len());
            counts.push(None);
        }
        for (tenant, id) in over {
            calls.entry(lane(*tenant)).or_default().2.push((home(*tenant), hold_label(*id)));
        }

        let replies = join_all(calls.iter().map(|(lane, (_, totals, over))| async move {
            let keys: Vec<_> = totals.iter().map(|total| total.0.clone()).collect();
            let arguments = [crate::pack(totals), crate::pack(over)];
            self.link.script::<Vec<Vec<i64>>>(*lane, &RAISE, &keys, &arguments.as_slice()).await
        }));
        for ((positions, ..), reply) in calls.values().zip(replies.await) {
            for (position, before) in positions.iter().zip(reply?) {
                if let [checked, reported, refunded, held, since] = before[..] {
                    counts[*position] = Some(CounterState {
                        parts: LedgerTotal { checked, reported, refunded },
                        held,
                        is_loaded: since > 0,
                    });
                }
            }
        }
        Ok(counts)
    }
}
