//! The quota counters that wait to be loaded, arranged so that no tenant holds up another.
//!
//! A counter first waits for a *shared* query, which serves many tenants and skips any counter that
//! has many lines. Those counters then wait for a *single-tenant* query. So do the counters of a
//! tenant that already has several waiting. For both kinds of query, tenants take turns.

use foldhash::HashMap;
use kontingent_domain::TenantId;
use kontingent_ledger::totals::LedgerTotal;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::{QuotaCounter, turns::Turns};

const MAX_WAITING: usize = 65_536;
const MAX_WAITING_PER_TENANT: usize = 4096;
const COUNTERS_PER_TURN: usize = 32;
/// A tenant with this many counters waiting leaves the shared queries to others.
const MAX_SHARED_PER_TENANT: usize = 4;
const COUNTERS_PER_SHARED_QUERY: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueryKind {
    Shared,
    SingleTenant,
}

#[derive(Default)]
pub(crate) struct LoadQueue {
    inner: Mutex<Inner>,
    /// Indexed by `QueryKind`.
    arrivals: [Notify; 2],
}

#[derive(Default)]
struct Inner {
    /// Each counter that is waiting or being read. All checks that need it share one query.
    requests: HashMap<QuotaCounter, Request>,
    /// Indexed by `QueryKind`.
    turns: [Turns<QuotaCounter>; 2],
}

struct Request {
    /// The latest that Redis gave when it found the counter missing, or 0 if Redis is down.
    load_stamp: i64,
    has_many_lines: bool,
    answer: watch::Sender<Answer>,
}

type Answer = Option<Result<LedgerTotal, LoadError>>;

/// The counters that one query reads.
#[derive(Default)]
pub(crate) struct Round {
    pub tenants: Vec<TenantId>,
    pub quotas: Vec<QuotaCounter>,
    pub load_stamps: Vec<i64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum LoadError {
    LedgerDown,
    Failed,
}

impl LoadQueue {
    /// Queues counters of one tenant, each with its load stamp. `None` if too many are waiting.
    pub fn request(
        &self,
        quotas: Vec<(QuotaCounter, i64)>,
    ) -> Option<Vec<watch::Receiver<Answer>>> {
        let Inner { requests, turns } = &mut *self.inner.lock();
        let Some(tenant) = quotas.first().map(|(quota, _)| quota.filter.tenant_id) else {
            return Some(Vec::new());
        };
        let [shared, single_tenant] = turns.each_ref().map(|turns| turns.waiting_of(tenant));
        if requests.len() >= MAX_WAITING || shared + single_tenant >= MAX_WAITING_PER_TENANT {
            return None;
        }
        let is_busy =
            shared >= MAX_SHARED_PER_TENANT || turns[QueryKind::SingleTenant as usize].has(tenant);
        let kind = if is_busy { QueryKind::SingleTenant } else { QueryKind::Shared } as usize;
        let add = |(quota, load_stamp): (QuotaCounter, i64)| {
            let request = requests.entry(quota).or_insert_with_key(|quota| {
                turns[kind].push(tenant, quota.clone());
                self.arrivals[kind].notify_one();
                Request { load_stamp, has_many_lines: false, answer: Default::default() }
            });
            request.load_stamp = request.load_stamp.max(load_stamp);
            request.answer.subscribe()
        };
        Some(quotas.into_iter().map(add).collect())
    }

    pub async fn wait_for_request(&self, kind: QueryKind) {
        self.arrivals[kind as usize].notified().await
    }

    pub fn begin_round(&self, kind: QueryKind) -> Round {
        let Inner { requests, turns } = &mut *self.inner.lock();
        let (mut round, max_counters) = (
            Round::default(),
            if kind == QueryKind::Shared { COUNTERS_PER_SHARED_QUERY } else { 1 },
        );
        while round.quotas.len() < max_counters
            && let Some((tenant, quotas)) = turns[kind as usize].begin(COUNTERS_PER_TURN)
        {
            round.tenants.push(tenant);
            for quota in quotas {
                // Skip a counter that no check waits for, unless it is large. Loading a large one
                // may outlast every waiting check, but then it is ready for the next.
                match requests
                    .get(&quota)
                    .filter(|request| request.has_many_lines || !request.answer.is_closed())
                {
                    Some(request) => {
                        round.load_stamps.push(request.load_stamp);
                        round.quotas.push(quota);
                    }
                    None => drop(requests.remove(&quota)),
                }
            }
        }
        round
    }

    /// Answers the requests. A counter that was skipped is queued for a single-tenant query.
    pub fn end_round(
        &self,
        kind: QueryKind,
        round: Round,
        totals: Result<Vec<Option<LedgerTotal>>, LoadError>,
    ) {
        let Inner { requests, turns } = &mut *self.inner.lock();
        for (index, quota) in round.quotas.into_iter().enumerate() {
            match totals.as_ref().map(|totals| totals[index]).map_err(|error| *error).transpose() {
                Some(total) => {
                    _ = requests.remove(&quota).map(|request| request.answer.send(Some(total)))
                }
                None => {
                    requests
                        .entry(quota.clone())
                        .and_modify(|request| request.has_many_lines = true);
                    turns[QueryKind::SingleTenant as usize].push(quota.filter.tenant_id, quota);
                    self.arrivals[QueryKind::SingleTenant as usize].notify_one();
                }
            }
        }
        round.tenants.into_iter().for_each(|tenant| turns[kind as usize].end(tenant));
    }
}
