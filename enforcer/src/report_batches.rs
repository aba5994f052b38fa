//! Records together the reports that arrive together.
//!
//! As with checks, no timer forms a batch: it is whatever arrived during the one before. A second batch
//! starts only if the first is slow, and never has a tenant of the first. A batch that Postgres
//! turns down is split up, so that one locked tenant or one bad report fails alone.

use std::{sync::Arc, time::Duration};

use foldhash::HashSet;
use kontingent_domain::TenantId;
use kontingent_http::Problem;
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep_until},
};

use crate::{
    Enforcer,
    ledger_access::MAX_CONCURRENT,
    report_queue::{Company, Queued},
};

/// A batch takes no further report once it has this many events and ends.
const FULL_BATCH: usize = 1000;
const SLOW_BATCH: Duration = Duration::from_millis(50);

/// Takes the oldest report that `is_free`, and those that can go with it.
fn take_batch(waiting: &mut Vec<Queued>, is_free: impl Fn(&Queued) -> bool) -> Vec<Queued> {
    let Some(position) = waiting.iter().position(&is_free) else { return Vec::new() };
    let first = waiting.remove(position);
    let mut size = first.tenants().count();
    let others = waiting.extract_if(.., |other| {
        let joins = size < FULL_BATCH && is_free(other) && other.goes_with(&first);
        size += if joins { other.tenants().count() } else { 0 };
        joins
    });
    let mut batch: Vec<_> = others.collect();
    batch.insert(0, first);
    batch
}

impl Enforcer {
    pub(crate) async fn keep_recording(
        self: Arc<Self>,
        mut arrivals: mpsc::UnboundedReceiver<Queued>,
    ) {
        let (mut waiting, mut running) = (Vec::<Queued>::new(), JoinSet::new());
        let (mut busy, mut last_start) = (HashSet::default(), Instant::now());
        loop {
            let is_free = |queued: &Queued| queued.tenants().all(|tenant| !busy.contains(&tenant));
            let earliest =
                last_start + if running.is_empty() { Duration::ZERO } else { SLOW_BATCH };
            let due = || {
                waiting.iter().filter(|queued| is_free(queued)).map(|queued| queued.due_at).min()
            };
            // While a batch is young, arrivals need not wake this task.
            let is_held_back = earliest > Instant::now();
            let next = if is_held_back {
                Some(earliest)
            } else {
                due().filter(|_| running.len() < MAX_CONCURRENT)
            };
            if next.is_some_and(|at| at <= Instant::now()) {
                waiting.retain(|queued| !queued.reply.is_closed());
                let batch = take_batch(&mut waiting, is_free);
                let tenants: HashSet<_> = batch.iter().flat_map(Queued::tenants).collect();
                busy.extend(&tenants);
                running.spawn(self.clone().record_or_split(batch, tenants));
                last_start = Instant::now();
                continue;
            }
            tokio::select! {
                Some(queued) = arrivals.recv(), if !is_held_back => waiting.push(queued),
                Some(done) = running.join_next() => match done {
                    Ok((tenants, again)) => {
                        busy.retain(|tenant| !tenants.contains(tenant));
                        waiting.splice(..0, again);
                    }
                    Err(_) => busy.clear(),
                },
                () = sleep_until(next.unwrap_or(earliest)), if next.is_some() => {}
            }
            waiting.extend(std::iter::from_fn(|| arrivals.try_recv().ok()));
        }
    }

    /// Gives `tenants` back, with the reports that must be tried again in smaller batches.
    async fn record_or_split(
        self: Arc<Self>,
        mut batch: Vec<Queued>,
        tenants: HashSet<TenantId>,
    ) -> (HashSet<TenantId>, Vec<Queued>) {
        let is_mixed = batch.len() > 1 && tenants.len() > 1 && batch[0].company == Company::Any;
        let all: Vec<_> = batch.iter().map(|queued| &queued.pending).collect();
        match self.record_together(&all, is_mixed).await {
            Ok((recorded, freed)) => {
                batch
                    .drain(..)
                    .zip(recorded)
                    .for_each(|(queued, own)| _ = queued.reply.send(Ok(own)));
                self.mark_freed(&freed).await;
            }
            Err(sqlx::Error::Database(_)) if batch.len() > 1 => {
                let company = if is_mixed { Company::OwnTenant } else { Company::None };
                batch.iter_mut().for_each(|queued| queued.company = company);
            }
            Err(error) => {
                let unavailable = || Err(Problem::unavailable("Postgres", &error));
                batch.drain(..).for_each(|queued| _ = queued.reply.send(unavailable()));
            }
        }
        (tenants, batch)
    }
}
