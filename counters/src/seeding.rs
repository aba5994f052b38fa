//! Starts missing counters from the ledger, so that no tenant's counters hold up another's.
//!
//! A counter is first tried in the quick lane, where one query serves many tenants, a few counters
//! of each, and gives up on any that has many lines. Those go on to the slow lane, where each query
//! is for one tenant. In both lanes tenants take turns.

use std::{sync::Arc, time::Instant};

use foldhash::HashMap;
use kontingent_catalog::is_timeout;
use kontingent_domain::{TenantId, rule::State};
use kontingent_ledger::figures::Figure;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::{Check, Counters, Error, Quota, Say, reply::Ruling, turns::Turns};

const MAX_WAITING: usize = 65_536;
const MAX_WAITING_OF_TENANT: usize = 4096;
const COUNTERS_PER_TURN: usize = 16;
/// For one query of the quick lane: how many counters, and how many lines of each.
const QUICK_COUNTERS: usize = 256;
const QUICK_LINES: i64 = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lane {
    Quick,
    Slow,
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
    wanted: HashMap<Quota, Wanted>,
    lanes: [Turns<Quota>; 2],
}

struct Wanted {
    /// The latest that Redis gave when it found the counter missing; 0 if Redis is away.
    token: i64,
    answer: watch::Sender<Option<Result<Figure, Unseeded>>>,
}

/// What one query is for.
#[derive(Default)]
struct Round {
    tenants: Vec<TenantId>,
    quotas: Vec<Quota>,
    tokens: Vec<i64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Unseeded {
    LedgerAway,
    Failed,
}

impl Seeding {
    fn want(
        &self,
        quota: Quota,
        token: i64,
    ) -> Option<watch::Receiver<Option<Result<Figure, Unseeded>>>> {
        let Waiting { wanted, lanes } = &mut *self.waiting.lock();
        if !wanted.contains_key(&quota) {
            let tenant = quota.filter.tenant_id;
            let of_tenant: usize = lanes.iter().map(|lane| lane.waiting_of(tenant)).sum();
            if wanted.len() >= MAX_WAITING || of_tenant >= MAX_WAITING_OF_TENANT {
                return None;
            }
            lanes[Lane::Quick as usize].push(tenant, quota.clone());
            self.arrivals[Lane::Quick as usize].notify_one();
        }
        let own =
            wanted.entry(quota).or_insert_with(|| Wanted { token, answer: Default::default() });
        own.token = own.token.max(token);
        Some(own.answer.subscribe())
    }

    fn begin_round(&self, lane: Lane) -> Round {
        let Waiting { wanted, lanes } = &mut *self.waiting.lock();
        let (mut round, most) =
            (Round::default(), if lane == Lane::Quick { QUICK_COUNTERS } else { 1 });
        while round.quotas.len() < most
            && let Some((tenant, quotas)) = lanes[lane as usize].begin(COUNTERS_PER_TURN)
        {
            round.tenants.push(tenant);
            for quota in quotas {
                // A slow one may outlast every check that waits, and is then there for the next.
                match wanted.get(&quota).filter(|own| lane == Lane::Slow || !own.answer.is_closed())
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

    /// A counter without a figure goes on to the slow lane.
    fn end_round(&self, lane: Lane, round: Round, figures: Result<Vec<Option<Figure>>, Unseeded>) {
        let Waiting { wanted, lanes } = &mut *self.waiting.lock();
        for (index, quota) in round.quotas.into_iter().enumerate() {
            match figures.as_ref().map(|figures| figures[index]).map_err(|why| *why).transpose() {
                Some(figure) => _ = wanted.remove(&quota).map(|own| own.answer.send(Some(figure))),
                None => {
                    lanes[Lane::Slow as usize].push(quota.filter.tenant_id, quota);
                    self.arrivals[Lane::Slow as usize].notify_one();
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
            let missing =
                claims.filter(|(claim, [.., token])| claim.say != Say::None && *token != 0);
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
    pub(crate) async fn seed(&self, quotas: Vec<(Quota, i64)>) -> Result<Vec<Figure>, Unseeded> {
        let answers = quotas.into_iter().map(|(quota, token)| self.seeding.want(quota, token));
        let mut figures = Vec::new();
        for mut answer in answers.collect::<Option<Vec<_>>>().ok_or(Unseeded::Failed)? {
            let figure = answer.wait_for(Option::is_some).await.ok().and_then(|figure| *figure);
            figures.push(figure.unwrap_or(Err(Unseeded::Failed))?);
        }
        Ok(figures)
    }

    /// Two for the slow lane, so that even there no one tenant keeps the others waiting.
    pub(crate) fn spawn_seeders(self: &Arc<Self>) {
        for lane in [Lane::Quick, Lane::Slow, Lane::Slow] {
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
            let figures =
                self.read_and_land(&round, (lane == Lane::Quick).then_some(QUICK_LINES)).await;
            self.seeding.end_round(lane, round, figures.map_err(|error| self.explain(error)));
        }
    }

    async fn read_and_land(
        self: &Arc<Self>,
        Round { quotas, tokens, .. }: &Round,
        most_lines: Option<i64>,
    ) -> Result<Vec<Option<Figure>>, Error> {
        if quotas.is_empty() {
            return Ok(Vec::new());
        }
        let read = self.figures_within(quotas, most_lines).await?;
        let found = quotas.iter().zip(&read.figures).zip(tokens);
        let found = found.filter_map(|((quota, figure), token)| Some((quota, (*figure)?, *token)));
        self.land(found.clone().filter(|(.., token)| *token != 0), &read.ended, &[]).await?;
        // Other enforcers may have had usage that was not posted yet.
        self.raise_later(&found.map(|(quota, ..)| quota.clone()).collect::<Vec<_>>());
        Ok(read.figures)
    }

    /// Only a ledger that is away lets a counter start from zero. One that is slow does not.
    fn explain(&self, error: Error) -> Unseeded {
        let Error::Postgres(error) = error else { return Unseeded::Failed };
        if self.postgres.is_away() {
            return Unseeded::LedgerAway;
        }
        tracing::warn!(%error, "cannot read a quota's usage from the ledger");
        let is_slow = is_timeout(&error) || matches!(error, sqlx::Error::PoolTimedOut);
        if is_slow { Unseeded::Failed } else { Unseeded::LedgerAway }
    }
}
