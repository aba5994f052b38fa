//! The worker's background jobs, and how often each runs. Every job is safe with any number of workers.

use std::{fmt::Display, panic::AssertUnwindSafe, sync::Arc};

use anyhow::Result;
use clap::Args;
use futures_util::FutureExt;
use kontingent_billing::{statements, stripe};
use kontingent_catalog::{keys, tenants};
use kontingent_counters::RegionId;
use kontingent_domain::{Duration, Name, Time};
use kontingent_enforcer::Enforcer;
use kontingent_identity::members::drafts;
use kontingent_ledger::{DEDUPLICATION_WINDOW, rollup};
use kontingent_store::form_results;
use kontingent_webhooks::{TargetPolicy, WebhookSender};

use crate::{arguments::duration_between, stripe_flags::StripeFlags};

const TICK: std::time::Duration = std::time::Duration::from_millis(500);

#[derive(Args)]
pub struct Worker {
    /// How often the quota counters in use are compared with the ledger
    #[arg(long, env = "KONTINGENT_RECONCILE_EVERY", default_value = "1m", value_name = "DURATION", value_parser = duration_between("1s", "1d"))]
    reconcile_every: Duration,
    /// Usage older than this is kept by the day, and no longer by the quarter-hour
    #[arg(long, env = "KONTINGENT_KEEP_DETAIL", default_value = "90d", value_name = "DURATION", value_parser = duration_between("2d", "3660d"))]
    keep_detail: Duration,
    /// A statement becomes final this long after its period ends
    #[arg(long, env = "KONTINGENT_STATEMENT_GRACE", default_value = "1h", value_name = "DURATION", value_parser = duration_between("0s", "28d"))]
    statement_grace: Duration,
    #[command(flatten)]
    stripe: StripeFlags,
}

impl Worker {
    pub fn start(self, enforcer: &Arc<Enforcer>, targets: TargetPolicy) -> Result<()> {
        self.start_usage_jobs(enforcer);
        self.start_billing_jobs(enforcer, targets)
    }

    /// Statements, webhooks, Stripe and clean-ups. They have their own connection pool, so that
    /// closing a month's statements does not delay postings.
    fn start_billing_jobs(self, enforcer: &Arc<Enforcer>, targets: TargetPolicy) -> Result<()> {
        // Leaked, because the jobs run for as long as the process does.
        let store = &*Box::leak(Box::new(enforcer.store.with_own_pool()));
        let sender = &*Box::leak(Box::new(WebhookSender::new(
            store.clone(),
            enforcer.settings.keyring.clone(),
            targets,
        )));
        let (second, grace) = (Duration::SECOND, self.statement_grace);
        repeat(enforcer, "close statements", second, move |_| statements::close_due(store, grace));
        repeat(enforcer, "announce plan changes", second, |_| {
            tenants::announce_plan_changes(store)
        });
        repeat(enforcer, "send webhooks", Duration(500), |_| sender.clone().dispatch());
        repeat(enforcer, "forget deliveries", Duration::HOUR, |_| sender.forget_old_deliveries());
        repeat(enforcer, "erase deleted tenants' late usage", Duration(60_000), |_| {
            kontingent_ledger::erase_late_arrivals(store)
        });
        repeat(enforcer, "forget old secrets", Duration::HOUR, |_| {
            keys::forget_retired_secrets(store)
        });
        repeat(enforcer, "forget sent forms", Duration::QUARTER_HOUR, |_| {
            form_results::forget_expired(store)
        });
        repeat(enforcer, "forget old drafts", Duration::HOUR, |_| drafts::forget_old(store));
        repeat(enforcer, "end stalled sessions", second, |_| store.postgres.end_stalled_sessions());
        repeat(enforcer, "queue usage for Stripe", Duration::QUARTER_HOUR, |_| {
            stripe::queue_recent_usage(store)
        });
        if let Some(stripe) = self.stripe.client()? {
            let stripe = &*Box::leak(Box::new(stripe));
            repeat(enforcer, "read Stripe's errors", Duration::QUARTER_HOUR, |_| {
                stripe.take_in_errors(store)
            });
            repeat(enforcer, "export to Stripe", second, |_| stripe.send_due(store));
        }
        Ok(())
    }

    fn start_usage_jobs(&self, enforcer: &Arc<Enforcer>) {
        for (region, name) in enforcer.counters.regions() {
            self.start_region_jobs(enforcer, region, name);
        }
        repeat(enforcer, "look at ended credit", Duration::SECOND, |enforcer| async move {
            enforcer.watch_ended_credit().await.map_err(|problem| problem.code.title())
        });
        let keep_detail = self.keep_detail;
        repeat(enforcer, "tidy the ledger", Duration::HOUR, move |enforcer| async move {
            let (pool, clock) = (&enforcer.store.postgres.pool, &enforcer.store.clock);
            kontingent_ledger::delete_expired_records(pool, clock.real(), clock.now()).await?;
            rollup::roll_up(pool, (clock.now() - keep_detail).max(Time::EPOCH)).await
        });
    }

    /// The jobs on Redis. Each region has its own, so that a slow one delays no other.
    fn start_region_jobs(&self, enforcer: &Arc<Enforcer>, region: RegionId, name: Option<&Name>) {
        let there =
            |job: &str| name.map_or(job.into(), |name| format!("{job} in the region {name}"));
        let (second, every) = (Duration::SECOND, self.reconcile_every);
        repeat(enforcer, &there("recover segments"), second, move |enforcer| async move {
            enforcer.recover_segments(region).await
        });
        repeat(enforcer, &there("expire reservations"), second, move |enforcer| async move {
            enforcer.expire_holds(region).await
        });
        repeat(enforcer, &there("reconcile counters"), every, move |enforcer| async move {
            enforcer
                .reconcile(region, enforcer.store.clock.now() - every - Duration::QUARTER_HOUR)
                .await
        });
        // After a reconnect Redis may have lost any counter, even those of tenants who are idle
        // now.
        repeat_on_change(
            enforcer,
            &there("reconcile all counters"),
            move |enforcer| enforcer.counters.in_region(region).connected_at_us(),
            move |enforcer| async move {
                enforcer.reconcile(region, enforcer.store.clock.now() - DEDUPLICATION_WINDOW).await
            },
        );
        repeat(
            enforcer,
            &there("prepare the next day"),
            Duration(240_000),
            move |enforcer| async move {
                enforcer.prepare_next_day(region, enforcer.store.clock.now() - Duration::HOUR).await
            },
        );
    }
}

/// Runs a job at once, and then whenever the real clock or the business clock (which a test can
/// set) enters a new interval of length `every`.
fn repeat<F, E: Display>(
    enforcer: &Arc<Enforcer>,
    name: &str,
    every: Duration,
    job: impl Fn(Arc<Enforcer>) -> F + Send + 'static,
) where
    F: Future<Output = Result<(), E>> + Send,
{
    let intervals = move |Enforcer { store, .. }: &Enforcer| {
        [store.clock.real(), store.clock.now()].map(|time| time.floor(every))
    };
    repeat_on_change(enforcer, name, intervals, job);
}

/// Runs a job whenever the value of `trigger` changes, and retries until it succeeds.
fn repeat_on_change<T: PartialEq + Send, F, E: Display>(
    enforcer: &Arc<Enforcer>,
    name: &str,
    trigger: impl Fn(&Enforcer) -> T + Send + 'static,
    job: impl Fn(Arc<Enforcer>) -> F + Send + 'static,
) where
    F: Future<Output = Result<(), E>> + Send,
{
    let (enforcer, name) = (enforcer.clone(), name.to_owned());
    tokio::spawn(async move {
        let (mut done, mut failing) = (None, false);
        loop {
            let due = Some(trigger(&enforcer));
            if done != due && !enforcer.store.postgres.is_down() {
                // A panic must not end the job for the life of the process.
                let outcome = AssertUnwindSafe(job(enforcer.clone())).catch_unwind().await;
                match outcome.map_or(Err("it panicked".into()), |outcome| {
                    outcome.map_err(|error| error.to_string())
                }) {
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
