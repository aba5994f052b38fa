//! The worker's schedule. Every job is safe with any number of workers, and takes no lock.

use std::{fmt::Display, sync::Arc};

use clap::Args;
use kontingent_domain::{Duration, Time};
use kontingent_enforcer::Enforcer;
use kontingent_ledger::{MEMORY, rollup, segments};

use crate::serve::between;

const TICK: std::time::Duration = std::time::Duration::from_millis(500);

#[derive(Args, Clone, Copy)]
pub struct Worker {
    /// How often the quota counters in use are compared with the ledger
    #[arg(long, env = "KONTINGENT_RECONCILE_EVERY", default_value = "1m", value_name = "DURATION", value_parser = between("1s", "1d"))]
    reconcile_every: Duration,
    /// Usage older than this is kept by the day, and no longer by the quarter-hour
    #[arg(long, env = "KONTINGENT_KEEP_DETAIL", default_value = "90d", value_name = "DURATION", value_parser = between("2d", "3660d"))]
    keep_detail: Duration,
}

impl Worker {
    pub fn start(self, enforcer: &Arc<Enforcer>) {
        repeat(enforcer, "recover segments", Duration::SECOND, |enforcer| async move {
            enforcer.recover().await
        });
        repeat(enforcer, "expire reservations", Duration::SECOND, |enforcer| async move {
            enforcer.expire_holds().await
        });
        repeat(enforcer, "reconcile counters", self.reconcile_every, move |enforcer| async move {
            enforcer
                .reconcile(
                    enforcer.catalog.clock.now() - self.reconcile_every - Duration::QUARTER_HOUR,
                )
                .await
        });
        // A Redis that we meet anew may have lost anything, also of tenants who are idle now.
        repeat_on_change(
            enforcer,
            "reconcile all counters",
            |enforcer| enforcer.counters.connected_at_us(),
            |enforcer| async move { enforcer.reconcile(enforcer.catalog.clock.now() - MEMORY).await },
        );
        repeat(enforcer, "prepare the next day", Duration(240_000), |enforcer| async move {
            enforcer.prepare_next_day(enforcer.catalog.clock.now() - Duration::HOUR).await
        });
        repeat(enforcer, "tidy the ledger", Duration::HOUR, move |enforcer| async move {
            let (pool, clock) = (&enforcer.catalog.postgres.pool, &enforcer.catalog.clock);
            segments::forget(pool, clock.real(), clock.now()).await?;
            rollup::roll_up(pool, (clock.now() - self.keep_detail).max(Time::EPOCH)).await
        });
    }
}

/// Runs a job at once, and then whenever either clock has entered a new interval.
fn repeat<F, E: Display>(
    enforcer: &Arc<Enforcer>,
    name: &'static str,
    every: Duration,
    job: impl Fn(Arc<Enforcer>) -> F + Send + 'static,
) where
    F: Future<Output = Result<(), E>> + Send,
{
    let intervals = move |Enforcer { catalog, .. }: &Enforcer| {
        [catalog.clock.real(), catalog.clock.now()].map(|time| time.floor(every))
    };
    repeat_on_change(enforcer, name, intervals, job);
}

/// Runs a job until it has succeeded for the current value of `occasion`.
fn repeat_on_change<T: PartialEq + Send, F, E: Display>(
    enforcer: &Arc<Enforcer>,
    name: &'static str,
    occasion: impl Fn(&Enforcer) -> T + Send + 'static,
    job: impl Fn(Arc<Enforcer>) -> F + Send + 'static,
) where
    F: Future<Output = Result<(), E>> + Send,
{
    let enforcer = enforcer.clone();
    tokio::spawn(async move {
        let (mut done, mut failing) = (None, false);
        loop {
            let due = Some(occasion(&enforcer));
            if done != due && !enforcer.catalog.postgres.is_away() {
                match job(enforcer.clone()).await {
                    Ok(()) => (done, failing) = (due, false),
                    Err(error) if !std::mem::replace(&mut failing, true) => {
                        tracing::warn!(%error, "cannot {name}; trying again")
                    }
                    Err(_) => {}
                }
            }
            tokio::time::sleep(if failing { TICK * 4 } else { TICK }).await;
        }
    });
}
