//! The worker's upkeep of quota counters, which are a cache of the ledger: comparing the two, and
//! loading the next day's counters ahead of time.

use std::{fmt, sync::Arc};

use foldhash::HashMap;
use futures_util::future::join_all;
use kontingent_counters::{
    Claims, CounterState, Enforcement, Error, POSTING_DELAY, Part, QuotaCounter, RegionCounters,
    RegionId,
};
use kontingent_domain::{Amount, Counter, Duration, KeyId, Name, Period, TenantId, Text, Time};
use kontingent_ledger::{
    Account, Item, Usage,
    totals::{self, LedgerTotal, Scope},
};
use tokio::time::sleep;

use crate::{
    Enforcer, claims,
    read_only::dry_run,
    snapshot::{ActiveLimits, Tenant},
};

/// The next day's counters are prepared this long before it begins.
const PREPARE_AHEAD: Duration = Duration(600_000);
const TENANTS_PER_ROUND: usize = 10_000;
const COUNTERS_PER_CALL: usize = 200;

#[derive(Debug, Default)]
pub struct Reconciliation {
    pub compared: usize,
    /// Counters below the ledger, which would admit too much.
    pub behind: Vec<Mismatch>,
    /// Counters above the ledger. They have counted checks that were never answered, or that are
    /// not posted yet.
    pub drifting: Vec<Mismatch>,
}

#[derive(Debug)]
pub struct Mismatch {
    owner: CounterOwner,
    pub counter: i64,
    pub ledger: i64,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: the counter has {}, the ledger {}", self.owner, self.counter, self.ledger)?;
        if self.owner.counts_money { f.write_str(" (in ticks or units)") } else { Ok(()) }
    }
}

/// Whose quota counter it is, and for which limit.
#[derive(Clone, Debug)]
struct CounterOwner {
    tenant: Name,
    is_for_tests: bool,
    limit: Name,
    counts_money: bool,
    project: Option<Name>,
    key: Option<KeyId>,
    user: Option<Text>,
}

impl CounterOwner {
    fn new(
        tenant: &Tenant,
        counter: &Counter,
        project: Option<&Name>,
        QuotaCounter { filter, .. }: &QuotaCounter,
    ) -> Self {
        Self {
            tenant: tenant.name.clone(),
            is_for_tests: tenant.id.is_for_tests(),
            limit: counter.name.clone(),
            counts_money: !counter.is_quota(),
            project: project.filter(|_| filter.project_id.is_some()).cloned(),
            key: filter.key_id.filter(|id| *id != 0).map(KeyId),
            user: filter.user_id.clone().flatten(),
        }
    }
}

impl fmt::Display for CounterOwner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let keys = if self.is_for_tests { "'s test keys" } else { "" };
        write!(f, "{}{keys}, limit {}", self.tenant, self.limit)?;
        if let Some(project) = &self.project {
            write!(f, ", project {project}")?;
        }
        if let Some(key) = self.key {
            write!(f, ", {key}")?;
        }
        if let Some(user) = &self.user {
            write!(f, ", user {:?}", &**user)?;
        }
        Ok(())
    }
}

/// Usage before refunds.
fn gross(total: LedgerTotal) -> i64 {
    total.checked + total.reported
}

impl Enforcer {
    /// Compares every counter of a region's tenants, and changes none.
    pub async fn verify_counters(&self, region: RegionId) -> Result<Reconciliation, Error> {
        self.compare(region, Time::EPOCH, false).await
    }

    /// Raises the counters that are behind, among those of a region's tenants with usage from `since` on.
    pub async fn reconcile(&self, region: RegionId, since: Time) -> Result<(), Error> {
        let Reconciliation { behind, drifting, .. } = self.compare(region, since, true).await?;
        self.metrics.raised_counters.inc_by(behind.len() as u64);
        let in_units = drifting.iter().filter(|mismatch| !mismatch.owner.counts_money);
        let drift = in_units.map(|mismatch| (mismatch.counter - mismatch.ledger).abs());
        self.metrics.set_drift(region, drifting.len() as i64, drift.fold(0, i64::saturating_add));
        if let Some(first) = behind.first() {
            tracing::warn!(
                counters = behind.len(),
                tenant = &*first.owner.tenant,
                "raised quota counters that were behind the ledger"
            );
        }
        Ok(())
    }

    async fn compare(
        &self,
        region: RegionId,
        since: Time,
        raise: bool,
    ) -> Result<Reconciliation, Error> {
        let (counters, mut found) = (self.counters.in_region(region), Reconciliation::default());
        for tenants in self.active_tenants(region, since).await?.chunks(TENANTS_PER_ROUND) {
            let (quotas, owners): (Vec<_>, Vec<_>) =
                self.counters_of(tenants, since).await?.into_iter().unzip();
            // Checks go on meanwhile. So a counter is too high only if it was so before the ledger
            // was read, and too low only if it still is afterwards.
            let mut before = Vec::new();
            for batch in quotas.chunks(COUNTERS_PER_CALL) {
                before.extend(counters.read(batch).await?);
            }
            let is_in_use =
                |state: &Option<CounterState>| state.is_some_and(|state| state.is_loaded);
            let in_use: Vec<_> =
                (0..quotas.len()).filter(|index| is_in_use(&before[*index])).collect();
            if !in_use.is_empty() {
                sleep(POSTING_DELAY).await;
            }
            for indexes in in_use.chunks(COUNTERS_PER_CALL) {
                let batch: Vec<_> = indexes.iter().map(|index| quotas[*index].clone()).collect();
                let (ledger, after) = Self::ledger_then_counters(counters, &batch, raise).await?;
                for ((index, ledger), after) in indexes.iter().zip(ledger).zip(after) {
                    let (Some(before), Some(after)) =
                        (before[*index], after.filter(|state| state.is_loaded))
                    else {
                        continue;
                    };
                    let mismatch = |state: CounterState| Mismatch {
                        owner: owners[*index].clone(),
                        counter: gross(state.parts),
                        ledger: gross(ledger),
                    };
                    found.compared += 1;
                    // An allowance admits too much if it is too high.
                    let sign =
                        if quotas[*index].filter.measure.allowance().is_some() { -1 } else { 1 };
                    let excess = |state: CounterState| sign * (gross(state.parts) - gross(ledger));
                    found.behind.extend((excess(after) < 0).then(|| mismatch(after)));
                    found.drifting.extend((excess(before) > 0).then(|| mismatch(before)));
                }
            }
        }
        Ok(found)
    }

    async fn ledger_then_counters(
        counters: &Arc<RegionCounters>,
        quotas: &[QuotaCounter],
        raise: bool,
    ) -> Result<(Vec<LedgerTotal>, Vec<Option<CounterState>>), Error> {
        let ledger = counters.ledger_totals(quotas).await?;
        // A settlement reaches the ledger a moment before it reaches the counter.
        let is_behind = |(state, total): (&Option<CounterState>, &LedgerTotal)| {
            state.is_some_and(|state| state.parts.reported < total.reported)
        };
        if counters.read(quotas).await?.iter().zip(&ledger.totals).any(is_behind) {
            sleep(POSTING_DELAY).await;
        }
        let states = if raise {
            counters.raise(quotas, &ledger, &[]).await?
        } else {
            counters.read(quotas).await?
        };
        Ok((ledger.totals, states))
    }

    async fn active_tenants(
        &self,
        region: RegionId,
        since: Time,
    ) -> sqlx::Result<Vec<Arc<Tenant>>> {
        let mut ids: Vec<_> = self.snapshot.read().tenants.keys().map(|id| id.0).collect();
        ids.retain(|id| self.counters.home(TenantId(*id)) == region);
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

    /// The tenants' quota counters for the current periods.
    async fn counters_of(
        &self,
        tenants: &[Arc<Tenant>],
        since: Time,
    ) -> sqlx::Result<HashMap<QuotaCounter, CounterOwner>> {
        let (postgres, now) = (&self.store.postgres, self.store.clock.now());

        let mut counters = HashMap::default();
        for tenant in tenants {
            let active = tenant.limits_at(now);
            let quotas = || active.counters.iter().filter(|counter| counter.period().is_some());
            let mut usages = vec![zero_usage(&active, now)];
            let has_project_limits =
                self.snapshot.read().projects.with_limits(tenant.id).next().is_some();
            let has_key_limits = self.snapshot.read().keys_with_limits(tenant.id).next().is_some();
            if has_key_limits
                || has_project_limits
                || quotas().any(|counter| !counter.limit.per.is_empty())
            {
                let users = totals::active_scopes(
                    &postgres.pool,
                    tenant.id,
                    since.floor(Duration::QUARTER_HOUR),
                );
                usages.extend(postgres.unless_down(users).await?.into_iter().map(
                    |Scope { project, key, user, operation }| {
                        let account = Account { project, key, user, ..active.account() };
                        let operation = operation.unwrap_or(Claims::NO_OPERATION);
                        Usage {
                            account,
                            at: now,
                            items: vec![Item { operation, amount: Amount::default() }],
                        }
                    },
                ));
            }
            for usage in &usages {
                // Yield now and then: a check may be waiting for a counter that this thread is to
                // load.
                tokio::task::coop::consume_budget().await;
                let snapshot = self.snapshot.read();
                for claim in claims::of_usage(&snapshot, usage, now) {
                    if let Some(quota) = claim.quota(&usage.account) {
                        counters.entry(quota).or_insert_with_key(|quota| {
                            CounterOwner::new(
                                tenant,
                                &claim.counter,
                                snapshot.projects.name(usage.account.project),
                                quota,
                            )
                        });
                    }
                }
            }
        }
        Ok(counters)
    }

    /// Loads the next day's counters shortly before each tenant's midnight, so that midnight does
    /// not send all tenants to the ledger at once. Only for tenants with usage from `since` on.
    pub async fn prepare_next_day(&self, region: RegionId, since: Time) -> Result<(), Error> {
        let now = self.store.clock.now();
        let checks = self.active_tenants(region, since).await?.into_iter().filter_map(|tenant| {
            let midnight = Some(tenant.sources.calendars.period(Period::Day, now).end)
                .filter(|end| *end <= now + PREPARE_AHEAD)?;
            let usage = zero_usage(&tenant.limits_at(midnight), midnight);
            let mut claims = claims::of_usage(&self.snapshot.read(), &usage, midnight);
            claims.retain(|claim| {
                // An allowance depends on the usage of these last minutes.
                matches!(claim.part, Part::Count | Part::Meter(_))
                    && claim.counted().start == usage.at
                    && claim.scope == 0
                    && claim.enforcement != Enforcement::CountOnly
            });
            Some(dry_run(usage, claims))
        });
        for batch in checks.collect::<Vec<_>>().chunks(COUNTERS_PER_CALL) {
            join_all(batch.iter().map(|check| self.counters.decide(check))).await;
        }
        Ok(())
    }
}

/// Usage of zero that touches each of the tenant's limits.
fn zero_usage(active: &ActiveLimits, at: Time) -> Usage {
    Usage { account: active.account(), at, items: claims::zero_items_for(&active.counters) }
}
