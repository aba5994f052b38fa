//! Records each batch that leaves `report_queue.rs`, and answers its reports. A batch that Postgres turns
//! down is split up, so that one locked tenant or one bad report fails alone.

use std::{sync::Arc, time::Duration};

use kontingent_http::Problem;
use kontingent_ledger::reports::{Recorded, Sharing};

use crate::{
    Enforcer,
    report_queue::{Company, Pending, Queued, Turn},
};

impl Enforcer {
    /// Returns once the report is in Postgres and the counters have followed. It may wait for
    /// `patience`, so that it shares a batch with others.
    pub(crate) async fn record(
        &self,
        pending: Pending,
        patience: Duration,
    ) -> Result<Recorded, Problem> {
        let home = pending.report.tenants().next().map(|tenant| self.counters.home(tenant));
        self.reports.record(pending, home, patience).await
    }

    pub(crate) async fn keep_recording(self: Arc<Self>) {
        loop {
            let (batch, turn) = self.reports.next_batch().await;
            if !batch.is_empty() {
                tokio::spawn(self.clone().record_or_split(batch, turn));
            }
        }
    }

    async fn record_or_split(self: Arc<Self>, mut batch: Vec<Queued>, turn: Turn) {
        let sharing = match &batch[..] {
            [_] => Sharing::Whole,
            [first, ..] if first.company == Company::Any && turn.tenants.len() > 1 => {
                Sharing::OfTenants
            }
            _ => Sharing::OfReports,
        };
        let all: Vec<_> = batch.iter().map(|queued| &queued.pending).collect();
        match self.write_reports(&all, sharing).await {
            Ok(written) => {
                drop(turn);
                let freed = self.follow_in_counters(&all, &written).await;
                for (queued, own) in batch.into_iter().zip(written.recorded) {
                    let _ = queued.reply.send(Ok(own));
                }
                self.mark_freed(&freed).await;
            }
            Err(sqlx::Error::Database(_)) if sharing != Sharing::Whole => {
                let company =
                    if sharing == Sharing::OfTenants { Company::OwnTenant } else { Company::None };
                batch.iter_mut().for_each(|queued| queued.company = company);
                self.reports.put_back(batch);
            }
            Err(error) => {
                let unavailable = || Err(Problem::unavailable("Postgres", &error));
                batch.into_iter().for_each(|queued| _ = queued.reply.send(unavailable()));
            }
        }
    }
}
