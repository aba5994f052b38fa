//! Starts missing counters from the ledger. Requests that wait travel together, as checks do.

use std::{sync::Arc, time::Instant};

use foldhash::HashMap;
use kontingent_domain::rule::State;
use kontingent_ledger::figures::Figure;
use tokio::sync::{mpsc, oneshot};

use crate::{Check, Counters, Error, Quota, Say, reply::Ruling};

pub(crate) const MAX_WAITING: usize = 16_384;
const PER_ROUND: usize = 512;

pub(crate) struct Request {
    /// Each with the token that Redis left when it found the counter missing; 0 if Redis is away.
    quotas: Vec<(Quota, i64)>,
    answer: oneshot::Sender<Result<Vec<Figure>, Unseeded>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Unseeded {
    LedgerAway,
    Failed,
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

    pub(crate) async fn seed(&self, quotas: Vec<(Quota, i64)>) -> Result<Vec<Figure>, Unseeded> {
        let (answer, answered) = oneshot::channel();
        self.seeding.try_send(Request { quotas, answer }).map_err(|_| Unseeded::Failed)?;
        answered.await.unwrap_or(Err(Unseeded::Failed))
    }

    pub(crate) async fn keep_seeding(self: Arc<Self>, mut queue: mpsc::Receiver<Request>) {
        let mut requests = Vec::new();
        while queue.recv_many(&mut requests, PER_ROUND).await > 0 {
            let mut tokens = HashMap::default();
            for (quota, token) in requests.iter().flat_map(|request| &request.quotas) {
                let latest = tokens.entry(quota.clone()).or_insert(0);
                *latest = (*token).max(*latest);
            }
            let (quotas, tokens): (Vec<_>, Vec<_>) = tokens.into_iter().unzip();
            let figures = match self.read_and_land(&quotas, &tokens).await {
                Ok(figures) => Ok(quotas.into_iter().zip(figures).collect::<HashMap<_, _>>()),
                Err(Error::Postgres(error)) => {
                    if !self.ledger_is_away() {
                        tracing::warn!(%error, "cannot read a quota's usage from the ledger");
                    }
                    Err(Unseeded::LedgerAway)
                }
                Err(Error::Redis(_)) => Err(Unseeded::Failed),
            };
            for Request { quotas, answer } in requests.drain(..) {
                let own =
                    |all: &HashMap<_, _>| quotas.iter().map(|(quota, _)| all[quota]).collect();
                let _ = answer.send(figures.as_ref().map(own).map_err(|unseeded| *unseeded));
            }
        }
    }

    async fn read_and_land(
        self: &Arc<Self>,
        quotas: &[Quota],
        tokens: &[i64],
    ) -> Result<Vec<Figure>, Error> {
        let figures = self.figures(quotas).await?;
        let wanted =
            quotas.iter().zip(&figures.figures).zip(tokens).filter(|(_, token)| **token != 0);
        let landings = wanted.map(|((quota, figure), token)| (quota, *figure, *token));
        self.land(landings, &figures.ended, &[]).await?;
        // Other enforcers may have had usage that was not posted yet.
        self.raise_later(quotas);
        Ok(figures.figures)
    }
}
