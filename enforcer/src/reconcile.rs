//! Comparing quota counters with the ledger that they are a cache of.

use std::{fmt, sync::Arc};

use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use kontingent_counters::{Check, CounterState, Enforcement, Error, QuotaCounter};
use kontingent_domain::{Amount, Duration, Name, Period, Time};
use kontingent_ledger::{
    Account, Entry, Item, Usage,
    totals::{self, LedgerTotal},
};
use tokio::time::sleep;

use crate::{
    Enforcer, claims,
    snapshot::{Tenant, View},
};

/// By then, what a counter had counted is in the ledger, if every enforcer is healthy.
const POSTING: std::time::Duration = std::time::Duration::from_millis(1500);
/// The next day's counters are prepared this long before it begins.
const AHEAD: Duration = Duration(600_000);
const TENANTS_PER_ROUND: usize = 10_000;
const COUNTERS_PER_CALL: usize = 200;

#[derive(Debug, Default)]
pub struct Reconciled {
    pub compared: usize,
    /// They would admit too much.
    pub behind: Vec<Mismatch>,
    /// They have counted checks that were never answered, or are not posted yet.
    pub drifting: Vec<Mismatch>,
}

#[derive(Debug)]
pub struct Mismatch {
    label: String,
    pub counter: i64,
    pub ledger: i64,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: the counter has {}, the ledger {}", self.label, self.counter, self.ledger)
    }
}

fn gross(total: LedgerTotal) -> i64 {
    total.checked + total.reported
}

impl Enforcer {
    /// Compares every counter, and changes none.
    pub async fn verify(&self) -> Result<Reconciled, Error> {
        self.compare(Time::EPOCH, false).await
    }

    /// Raises the counters that are behind, among those of tenants with usage from `since` on.
    pub async fn reconcile(&self, since: Time) -> Result<(), Error> {
        let Reconciled { behind, drifting, .. } = self.compare(since, true).await?;
        self.metrics.raised.inc_by(behind.len() as u64);
        self.metrics.drifting.set(drifting.len() as i64);
        self.metrics.drift.set(
            drifting.iter().fold(0, |sum: i64, one| sum.saturating_add(one.counter - one.ledger)),
        );
        if let Some(first) = behind.first() {
            tracing::warn!(
                counters = behind.len(),
                tenant = first.label.split(',').next(),
                "raised quota counters that were behind the ledger"
            );
        }
        Ok(())
    }

    async fn compare(&self, since: Time, raise: bool) -> Result<Reconciled, Error> {
        let mut all = Reconciled::default();
        for tenants in self.active_tenants(since).await?.chunks(TENANTS_PER_ROUND) {
            let (quotas, labels): (Vec<_>, Vec<_>) =
                self.counters_of(tenants, since).await?.into_iter().unzip();
            // Checks go on meanwhile. So a counter is too high only if it was so before the ledger
            // was read, and too low only if it still is afterwards.
            let mut before = Vec::new();
            for some in quotas.chunks(COUNTERS_PER_CALL) {
                before.extend(self.counters.read(some).await?);
            }
            let is_live = |count: &Option<CounterState>| count.is_some_and(|count| count.is_loaded);
            let live: Vec<_> = (0..quotas.len()).filter(|index| is_live(&before[*index])).collect();
            if !live.is_empty() {
                sleep(POSTING).await;
            }
            for indexes in live.chunks(COUNTERS_PER_CALL) {
                let some: Vec<_> = indexes.iter().map(|index| quotas[*index].clone()).collect();
                let (ledger, after) = self.ledger_then_counters(&some, raise).await?;
                for ((index, ledger), after) in indexes.iter().zip(ledger).zip(after) {
                    let (Some(before), Some(after)) =
                        (before[*index], after.filter(|count| count.is_loaded))
                    else {
                        continue;
                    };
                    let mismatch = |count: CounterState| Mismatch {
                        label: labels[*index].clone(),
                        counter: gross(count.parts),
                        ledger: gross(ledger),
                    };
                    all.compared += 1;
                    all.behind
                        .extend((gross(after.parts) < gross(ledger)).then(|| mismatch(after)));
                    all.drifting
                        .extend((gross(before.parts) > gross(ledger)).then(|| mismatch(before)));
                }
            }
        }
        Ok(all)
    }

    async fn ledger_then_counters(
        &self,
        quotas: &[QuotaCounter],
        raise: bool,
    ) -> Result<(Vec<LedgerTotal>, Vec<Option<CounterState>>), Error> {
        let ledger = self.counters.ledger_totals(quotas).await?;
        // A settlement reaches the ledger a moment before it reaches the counter.
        let is_behind = |(count, total): (&Option<CounterState>, &LedgerTotal)| {
            count.is_some_and(|count| count.parts.reported < total.reported)
        };
        if self.counters.read(quotas).await?.iter().zip(&ledger.totals).any(is_behind) {
            sleep(POSTING).await;
        }
        let counts = if raise {
            self.counters.raise(quotas, &ledger, &[]).await?
        } else {
            self.counters.read(quotas).await?
        };
        Ok((ledger.totals, counts))
    }

    async fn active_tenants(&self, since: Time) -> sqlx::Result<Vec<Arc<Tenant>>> {
        let ids: Vec<_> = self.snapshot.read().tenants.keys().map(|id| id.0).collect();
        let postgres = &self.store.postgres;
        let active = postgres
            .unless_down(totals::active_tenants(
                &postgres.pool,
                &ids,
                since.floor(Duration::QUARTER_HOUR),
            ))
            .await?;
        Ok(active.iter().filter_map(|id| self.snapshot.read().tenants.get(id).cloned()).collect())
    }

    /// The tenants' counters for the current periods, each with words for it.
    async fn counters_of(
        &self,
        tenants: &[Arc<Tenant>],
        since: Time,
    ) -> sqlx::Result<HashMap<QuotaCounter, String>> {
        let (postgres, now) = (&self.store.postgres, self.store.clock.now());
        let with_key_limits: HashSet<_> = self.snapshot.read().with_key_limits().collect();
        let mut counters = HashMap::default();
        for tenant in tenants {
            let view = tenant.view(now);
            let quotas = || view.counters.iter().filter(|counter| counter.period().is_some());
            let mut usages = vec![any_usage(&view, now)];
            if with_key_limits.contains(&tenant.id)
                || quotas().any(|counter| !counter.limit.per.is_empty())
            {
                let users = totals::active_scopes(
                    &postgres.pool,
                    tenant.id,
                    since.floor(Duration::QUARTER_HOUR),
                );
                usages.extend(postgres.unless_down(users).await?.into_iter().map(
                    |(key, user, operation)| {
                        let account = Account { key, user, ..view.account() };
                        Usage {
                            account,
                            at: now,
                            items: vec![Item { operation, amount: Amount::default() }],
                        }
                    },
                ));
            }
            for usage in &usages {
                // Checks may be waiting for a counter on this thread.
                tokio::task::coop::consume_budget().await;
                for claim in claims::of_usage(&self.snapshot.read(), usage, now) {
                    if let Some(quota) = claim.quota(&usage.account) {
                        counters
                            .entry(quota)
                            .or_insert_with_key(|quota| label(tenant, &claim.counter.name, quota));
                    }
                }
            }
        }
        Ok(counters)
    }

    /// Starts the next day's counters of tenants with usage from `since` on, where that day is about
    /// to begin, so that midnight does not send all of them to the ledger at once.
    pub async fn prepare_next_day(&self, since: Time) -> Result<(), Error> {
        let now = self.store.clock.now();
        let checks = self.active_tenants(since).await?.into_iter().filter_map(|tenant| {
            let midnight = Some(tenant.calendars.period(Period::Day, now).end)
                .filter(|end| *end <= now + AHEAD)?;
            let usage = any_usage(&tenant.view(midnight), midnight);
            let mut claims = claims::of_usage(&self.snapshot.read(), &usage, midnight);
            claims.retain(|claim| {
                claim.period.start == usage.at
                    && claim.scope == 0
                    && claim.enforcement != Enforcement::CountOnly
            });
            Some(Arc::new(Check {
                entry: Some(Entry::Checked(usage)),
                claims,
                dry_run: true,
                ..Check::default()
            }))
        });
        for some in checks.collect::<Vec<_>>().chunks(COUNTERS_PER_CALL) {
            join_all(some.iter().map(|check| self.counters.decide(check))).await;
        }
        Ok(())
    }
}

/// No usage at all, but of such operations that each of the tenant's limits covers some.
fn any_usage(view: &View, at: Time) -> Usage {
    Usage { account: view.account(), at, items: claims::touching(&view.counters) }
}

fn label(tenant: &Tenant, limit: &Name, QuotaCounter { filter, .. }: &QuotaCounter) -> String {
    let key =
        filter.key_id.filter(|id| *id != 0).map(|id| format!(", {}", kontingent_domain::KeyId(id)));
    let user = filter.user_id.iter().flatten().next().map(|user| format!(", user {:?}", &**user));
    format!("{}, limit {limit}{}{}", tenant.name, key.unwrap_or_default(), user.unwrap_or_default())
}
