//! Loads missing quota counters: reads their ledger totals, and raises them in Redis.
//! `load_queue.rs` decides the order.

use std::sync::Arc;

use kontingent_ledger::totals::LedgerTotal;
use kontingent_store::is_timeout;

use crate::{
    Error, QuotaCounter, RegionCounters,
    load_queue::{LoadError, QueryKind, Round},
};

/// A shared query skips any counter that has more lines than this.
const MAX_LINES_IN_SHARED_QUERY: i64 = 500;

impl RegionCounters {
    /// Loads counters of one tenant, and returns their ledger totals. Each comes with its load
    /// stamp. With a stamp of 0, the total is read but the counter is not loaded.
    pub(crate) async fn load(
        &self,
        quotas: Vec<(QuotaCounter, i64)>,
    ) -> Result<Vec<LedgerTotal>, LoadError> {
        let mut totals = Vec::new();
        for mut answer in self.load_queue.request(quotas).ok_or(LoadError::Failed)? {
            let total = answer.wait_for(Option::is_some).await.ok().and_then(|total| *total);
            totals.push(total.unwrap_or(Err(LoadError::Failed))?);
        }
        Ok(totals)
    }

    /// Two tasks make single-tenant queries, so that one large tenant cannot keep the others
    /// waiting.
    pub(crate) fn spawn_loaders(self: &Arc<Self>) {
        for kind in [QueryKind::Shared, QueryKind::SingleTenant, QueryKind::SingleTenant] {
            tokio::spawn(self.clone().keep_loading(kind));
        }
    }

    async fn keep_loading(self: Arc<Self>, kind: QueryKind) {
        loop {
            let round = self.load_queue.begin_round(kind);
            if round.tenants.is_empty() {
                self.load_queue.wait_for_request(kind).await;
                continue;
            }
            let totals = self
                .read_and_raise(
                    &round,
                    (kind == QueryKind::Shared).then_some(MAX_LINES_IN_SHARED_QUERY),
                )
                .await;
            self.load_queue.end_round(kind, round, totals.map_err(|error| self.classify(error)));
        }
    }

    async fn read_and_raise(
        self: &Arc<Self>,
        Round { quotas, load_stamps, .. }: &Round,
        most_lines: Option<i64>,
    ) -> Result<Vec<Option<LedgerTotal>>, Error> {
        if quotas.is_empty() {
            return Ok(Vec::new());
        }
        let read = self.ledger_totals_within(quotas, most_lines).await?;
        let found = quotas.iter().zip(&read.totals).zip(load_stamps);
        let found =
            found.filter_map(|((quota, total), load_stamp)| Some((quota, (*total)?, *load_stamp)));
        self.run_raise_script(
            found.clone().filter(|(.., load_stamp)| *load_stamp != 0),
            &read.ended_reservations,
            &[],
        )
        .await?;
        // Other enforcers may have had usage that was not posted yet.
        self.raise_later(&found.map(|(quota, ..)| quota.clone()).collect::<Vec<_>>());
        Ok(read.totals)
    }

    /// A counter may start from zero only if the ledger is down, and not if it is merely slow.
    fn classify(&self, error: Error) -> LoadError {
        let Error::Postgres(error) = error else { return LoadError::Failed };
        if self.postgres.is_down() {
            return LoadError::LedgerDown;
        }
        tracing::warn!(%error, "cannot read a quota's usage from the ledger");
        let is_slow = is_timeout(&error) || matches!(error, sqlx::Error::PoolTimedOut);
        if is_slow { LoadError::Failed } else { LoadError::LedgerDown }
    }
}
