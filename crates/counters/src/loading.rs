//! Starts missing counters from the ledger, so that no tenant's counters hold up another's.
//!
//! In the shared lane one query serves many tenants, and gives up on any counter that has many
//! lines. Those go on to the other lane, where each query is for one tenant; and so do the counters
//! of a tenant that has several waiting already. In both lanes tenants take turns.

use std::{sync::Arc, time::Instant};

use foldhash::HashMap;
use kontingent_domain::{TenantId, rule::State};
use kontingent_ledger::totals::LedgerTotal;
use kontingent_store::is_timeout;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::{Check, Counters, Enforcement, Error, QuotaCounter, reply::Ruling, turns::Turns};

const MAX_WAITING: usize = 65_536;
const MAX_WAITING_OF_TENANT: usize = 4096;
const COUNTERS_PER_TURN: usize = 32;
/// A tenant with this many counters waiting leaves the shared lane to others.
const SEVERAL: usize = 4;
/// For one query of the shared lane: how many counters, and how many lines of each.
const SHARED_COUNTERS: usize = 256;
const SHARED_LINES: i64 = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lane {
    Shared,
    Alone,
}

#[derive(Default)]
pub(crate) struct Seeding {
    waiting: Mutex<Waiting>,
    /// By lane.
    arrivals: [Notify; 2],
}

#[derive(Default)]
struct Waiting {
    /// Each counter that is in a lane or being read. All who want it share the one reading.
    wanted: HashMap<QuotaCounter, Wanted>,
    lanes: [Turns<QuotaCounter>; 2],
}

struct Wanted {
    /// The latest that Redis gave when it found the counter missing; 0 if Redis is away.
    token: i64,
    has_many_lines: bool,
    answer: watch::Sender<Answer>,
}

type Answer = Option<Result<LedgerTotal, Unseeded>>;

/// What one query is for.
#[derive(Default)]
struct Round {
    tenants: Vec<TenantId>,
    quotas: Vec<QuotaCounter>,
    tokens: Vec<i64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Unseeded {
    LedgerAway,
    Failed,
}

impl Seeding {
    /// For counters of one tenant. `None` if too many are waiting.
    fn want(&self, quotas: Vec<(QuotaCounter, i64)>) -> Option<Vec<watch::Receiver<Answer>>> {
        let Waiting { wanted, lanes } = &mut *self.waiting.lock();
        let Some(tenant) = quotas.first().map(|(quota, _)| quota.filter.tenant_id) else {
            return Some(Vec::new());
        };
        let [shared, alone] = lanes.each_ref().map(|lane| lane.waiting_of(tenant));
        if wanted.len() >= MAX_WAITING || shared + alone >= MAX_WAITING_OF_TENANT {
            return None;
        }
        let is_busy = shared >= SEVERAL || lanes[Lane::Alone as usize].has(tenant);
        let lane = if is_busy { Lane::Alone } else { Lane::Shared } as usize;
        let want = |(quota, token): (QuotaCounter, i64)| {
            let own = wanted.entry(quota).or_insert_with_key(|quota| {
                lanes[lane].push(tenant, quota.clone());
                self.arrivals[lane].notify_one();
                Wanted { token, has_many_lines: false, answer: Default::default() }
            });
            own.token = own.token.max(token);
            own.answer.subscribe()
        };
        Some(quotas.into_iter().map(want).collect())
    }

    fn begin_round(&self, lane: Lane) -> Round {
        let Waiting { wanted, lanes } = &mut *self.waiting.lock();
        let (mut round, most) =
            (Round::default(), if lane == Lane::Shared { SHARED_COUNTERS } else { 1 });
        while round.quotas.len() < most
            && let Some((tenant, quotas)) = lanes[lane as usize].begin(COUNTERS_PER_TURN)
        {
            round.tenants.push(tenant);
            for quota in quotas {
                // A large one may outlast every check that waits, and is then there for the next.
                match wanted.get(&quota).filter(|own| own.has_many_lines || !own.answer.is_closed())
                {
                    Some(own) => {
                        round.tokens.push(own.token);
                        round.quotas.push(quota);
                    }
                    None => drop(wanted.remove(&quota)),
                }
            }
        }
        round
    }

    /// A counter without a figure goes on to be read alone.
    fn end_round(
        &self,
        lane: Lane,
        round: Round,
        totals: Result<Vec<Option<LedgerTotal>>, Unseeded>,
    ) {
        let Waiting { wanted, lanes } = &mut *self.waiting.lock();
        for (index, quota) in round.quotas.into_iter().enumerate() {
            match totals.as_ref().map(|totals| totals[index]).map_err(|why| *why).transpose() {
                Some(total) => _ = wanted.remove(&quota).map(|own| own.answer.send(Some(total))),
                None => {
                    wanted.entry(quota.clone()).and_modify(|own| own.has_many_lines = true);
                    lanes[Lane::Alone as usize].push(quota.filter.tenant_id, quota);
                    self.arrivals[Lane::Alone as usize].notify_one();
                }
            }
        }
        round.tenants.into_iter().for_each(|tenant| lanes[lane as usize].end(tenant));
    }
}

impl Counters {
    /// Fetches what the script lacked: the ledger's figures, or a `service` guard's tokens.
    pub(crate) async fn supply(
        &self,
        check: &Check,
        ruling: &Ruling,
        readings: &[State],
        deadline: Instant,
    ) -> Result<(), Unseeded> {
        let claims = check.claims.iter().zip(readings);
        if let (Ruling::Missing, Some(account)) = (ruling, check.account()) {
            let missing = claims.filter(|(claim, [.., token])| {
                claim.enforcement != Enforcement::CountOnly && *token != 0
            });
            let quotas =
                missing.filter_map(|(claim, [.., token])| Some((claim.quota(account)?, *token)));
            return self.seed(quotas.collect()).await.map(drop);
        }
        for (claim, _) in
            claims.filter(|(claim, [had_tokens, ..])| claim.leased && *had_tokens == 0)
        {
            self.lease(claim, deadline).await.ok_or(Unseeded::Failed)?;
        }
        Ok(())
    }

    /// Each counter comes with its token.
    pub(crate) async fn seed(
        &self,
        quotas: Vec<(QuotaCounter, i64)>,
    ) -> Result<Vec<LedgerTotal>, Unseeded> {
        let mut totals = Vec::new();
        for mut answer in self.seeding.want(quotas).ok_or(Unseeded::Failed)? {
            let total = answer.wait_for(Option::is_some).await.ok().and_then(|total| *total);
            totals.push(total.unwrap_or(Err(Unseeded::Failed))?);
        }
        Ok(totals)
    }

    /// Two for tenants alone, so that even there no one tenant keeps the others waiting.
    pub(crate) fn spawn_seeders(self: &Arc<Self>) {
        for lane in [Lane::Shared, Lane::Alone, Lane::Alone] {
            tokio::spawn(self.clone().keep_seeding(lane));
        }
    }

    async fn keep_seeding(self: Arc<Self>, lane: Lane) {
        loop {
            let round = self.seeding.begin_round(lane);
            if round.tenants.is_empty() {
                self.seeding.arrivals[lane as usize].notified().await;
                continue;
            }
            let totals =
                self.read_and_land(&round, (lane == Lane::Shared).then_some(SHARED_LINES)).await;
            self.seeding.end_round(lane, round, totals.map_err(|error| self.explain(error)));
        }
    }

    async fn read_and_land(
        self: &Arc<Self>,
        Round { quotas, tokens, .. }: &Round,
        most_lines: Option<i64>,
    ) -> Result<Vec<Option<LedgerTotal>>, Error> {
        if quotas.is_empty() {
            return Ok(Vec::new());
        }
        let read = self.ledger_totals_within(quotas, most_lines).await?;
        let found = quotas.iter().zip(&read.totals).zip(tokens);
        let found = found.filter_map(|((quota, total), token)| Some((quota, (*total)?, *token)));
        self.land(found.clone().filter(|(.., token)| *token != 0), &read.ended, &[]).await?;
        // Other enforcers may have had usage that was not posted yet.
        self.raise_later(&found.map(|(quota, ..)| quota.clone()).collect::<Vec<_>>());
        Ok(read.totals)
    }

    /// Only a ledger that is away lets a counter start from zero. One that is slow does not.
    fn explain(&self, error: Error) -> Unseeded {
        let Error::Postgres(error) = error else { return Unseeded::Failed };
        if self.postgres.is_down() {
            return Unseeded::LedgerAway;
        }
        tracing::warn!(%error, "cannot read a quota's usage from the ledger");
        let is_slow = is_timeout(&error) || matches!(error, sqlx::Error::PoolTimedOut);
        if is_slow { Unseeded::Failed } else { Unseeded::LedgerAway }
    }
}
