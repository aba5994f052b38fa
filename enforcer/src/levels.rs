//! How near each quota is to its limit, for every project, key, user and operation that it counts
//! separately.
//!
//! Redis cannot list a quota's counters, since their names are hashes. So the levels come from the
//! ledger, and leave out open reservations.

use std::{collections::BTreeSet, sync::Arc};

use kontingent_counters::{Check, Claim, Part, QuotaCounter};
use kontingent_domain::{Counter, KeyId, Name, OperationId, Per, ProjectId, Rule, TenantId, Time};
use kontingent_http::{Code, Problem};
use kontingent_ledger::{
    Account, Item, Usage,
    totals::{self, Scope, SplitQuota, UsageFilter},
};
use kontingent_store::Store;

use crate::{Enforcer, QuotaLimit, claims, snapshot::Snapshot};

/// The tenants whose quotas are added up in one query.
const TENANTS_PER_QUERY: usize = 500;

/// One counter of a quota.
#[derive(Clone, Debug)]
pub struct QuotaLevel {
    pub tenant_id: TenantId,
    pub tenant: Name,
    pub counter: Arc<Counter>,
    pub scope: Scope,
    /// The name of `scope.project`.
    pub project: Option<Name>,
    /// The name of `scope.operation`.
    pub operation: Option<Name>,
    pub used: i64,
    /// With grants, and with what has rolled over.
    pub max: i64,
}

impl QuotaLevel {
    /// Rounded down. Any usage of a quota of zero counts as 100 at least.
    pub fn percent_used(&self) -> i128 {
        i128::from(self.used) * 100 / i128::from(self.max.max(1))
    }
}

/// A quota whose usage is still to be read.
struct Unread {
    level: QuotaLevel,
    counter: QuotaCounter,
}

impl Enforcer {
    /// The nearest to its limit first. Counters of keys that no longer work are left out, and so are
    /// those without usage, unless they are of the whole tenant or a key's own.
    ///
    /// `store` should have a pool of its own, so that no posting waits for the longer queries.
    pub async fn quota_levels(
        &self,
        store: &Store,
        tenants: &[TenantId],
        is_wanted: impl Fn(&Counter) -> bool,
    ) -> sqlx::Result<Vec<QuotaLevel>> {
        self.catch_up().await;
        let (now, mut levels) = (self.store.clock.now(), Vec::new());
        for batch in tenants.chunks(TENANTS_PER_QUERY) {
            let quotas = batch.iter().flat_map(|id| quotas_of(&self.snapshot.read(), *id, now));
            let quotas =
                quotas.filter(|own| own.level.counter.is_quota() && is_wanted(&own.level.counter));
            let (split, whole): (Vec<_>, Vec<_>) = quotas.partition(Unread::is_split);
            levels.extend(self.read_whole(whole).await?);
            levels.extend(self.read_split(store, split, now).await?);
        }
        self.read_allowances(&mut levels, now).await?;
        levels.sort_by_key(|level| (-level.percent_used(), -level.used));
        Ok(levels)
    }

    /// A read-only check for each counter of the tenants' budgets, shadow ones aside. The ledger only
    /// says which scopes have usage: what they have spent is worked out by the counters.
    pub(crate) async fn budget_checks(
        &self,
        store: &Store,
        tenants: &[TenantId],
    ) -> sqlx::Result<Vec<(TenantId, Arc<Check>)>> {
        let now = self.store.clock.now();
        let all = tenants.iter().flat_map(|id| quotas_of(&self.snapshot.read(), *id, now));
        let budgets =
            all.filter(|own| !own.level.counter.is_quota() && own.level.counter.is_visible());
        let (split, whole): (Vec<_>, Vec<_>) = budgets.partition(Unread::is_split);
        let mut levels = self.read_split(store, split, now).await?;
        levels.extend(whole.into_iter().map(|own| own.level));
        let check =
            |level: &QuotaLevel| Some((level.tenant_id, self.read_only_check_of(level, now)?));
        Ok(levels.iter().filter_map(check).collect())
    }

    async fn read_whole(&self, quotas: Vec<Unread>) -> sqlx::Result<Vec<QuotaLevel>> {
        if quotas.is_empty() {
            return Ok(Vec::new());
        }
        let counters: Vec<_> = quotas.iter().map(|quota| quota.counter.clone()).collect();
        let totals = self.counters.ledger_totals(&counters).await?.totals;
        let levels = quotas.into_iter().zip(totals);
        Ok(levels.map(|(quota, total)| QuotaLevel { used: total.used(), ..quota.level }).collect())
    }

    /// Sets the `max` of each quota that lasts.
    async fn read_allowances(&self, levels: &mut [QuotaLevel], now: Time) -> sqlx::Result<()> {
        let mut lasting: Vec<_> =
            levels.iter_mut().filter(|level| level.counter.allowance.is_some()).collect();
        for batch in lasting.chunks_mut(TENANTS_PER_QUERY) {
            let with_counters = batch.iter_mut().filter_map(|level| {
                let check = self.read_only_check_of(level, now)?;
                let claim =
                    check.claims.iter().find(|claim| matches!(claim.part, Part::Allowance(_)))?;
                Some((claim.quota(check.account()?)?, level))
            });
            let (counters, levels): (Vec<_>, Vec<_>) = with_counters.unzip();
            let totals = self.counters.ledger_totals(&counters).await?.totals;
            levels.into_iter().zip(totals).for_each(|(level, total)| level.max = total.used());
        }
        Ok(())
    }

    async fn read_split(
        &self,
        store: &Store,
        quotas: Vec<Unread>,
        now: Time,
    ) -> sqlx::Result<Vec<QuotaLevel>> {
        if quotas.is_empty() {
            return Ok(Vec::new());
        }
        self.counters.flush().await?;
        let split: Vec<_> = quotas.iter().map(Unread::split).collect();
        let used = totals::by_scope(&store.postgres.pool, &split).await?;
        let globals = self.snapshot.read().globals.clone();
        let names: foldhash::HashMap<_, _> =
            globals.operations.iter().map(|operation| (operation.id, &operation.name)).collect();
        let works = |key: KeyId| self.snapshot.read().key_works(key, now);
        let used = used.into_iter().filter(|(_, scope, _)| scope.key.is_none_or(works));
        let project = |scope: &Scope| self.snapshot.read().projects.name(scope.project).cloned();
        let used = used.filter(|(_, scope, _)| scope.project.is_none() || project(scope).is_some());
        Ok(used
            .map(|(position, scope, used)| QuotaLevel {
                project: project(&scope),
                operation: scope.operation.and_then(|id| names.get(&id).copied().cloned()),
                scope,
                used,
                ..quotas[position].level.clone()
            })
            .collect())
    }

    /// Sorted.
    pub fn operation_ids(&self, names: &BTreeSet<Name>) -> Vec<OperationId> {
        let globals = self.snapshot.read().globals.clone();
        let named = globals.operations.iter().filter(|own| names.contains(&own.name));
        named.map(|own| own.id).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The level's counter as Redis has it now, with what open reservations hold.
    pub async fn read_live(&self, level: &QuotaLevel) -> Result<QuotaLimit, Problem> {
        let now = self.store.clock.now();
        let check = self.read_only_check_of(level, now).ok_or(Code::Unavailable)?;
        let outcome = self.read_counters(&check).await.ok_or(Code::Unavailable)?;
        let mut results = check.claims.iter().zip(&outcome.claim_results);
        let (claim, result) =
            results.find(|(claim, _)| claim.decides()).ok_or(Code::Unavailable)?;
        Ok(QuotaLimit::new(claim, result, now))
    }

    fn read_only_check_of(&self, level: &QuotaLevel, now: Time) -> Option<Arc<Check>> {
        let account = self.snapshot.read().tenants.get(&level.tenant_id)?.limits_at(now).account();
        let Scope { project, key, user, operation } = level.scope.clone();
        let items = match operation {
            Some(operation) => vec![Item { operation, amount: Default::default() }],
            None => claims::zero_items_for([&level.counter]),
        };
        let project = project.or(self.snapshot.read().key_project(key));
        let usage = Usage { account: Account { project, key, user, ..account }, at: now, items };
        Some(self.read_only_check(usage, |counter| counter.name == level.counter.name))
    }
}

/// The tenant's quotas, caps and budgets, and its projects' and working keys' own.
fn quotas_of(snapshot: &Snapshot, id: TenantId, now: Time) -> Vec<Unread> {
    let Some(tenant) = snapshot.tenants.get(&id) else { return Vec::new() };
    let active = tenant.limits_at(now);
    let mut counters: Vec<_> =
        active.counters.iter().map(|own| (own.clone(), None, None)).collect();
    for project in snapshot.projects.with_limits(id).map(Some) {
        let own = snapshot.projects.limits(project).iter();
        counters.extend(
            own.map(|own| {
                (active.part_counter(Per::Project, own, &[]).into_owned(), project, None)
            }),
        );
    }
    for key in snapshot.keys_with_limits(id).filter(|key| snapshot.key_works(*key, now)).map(Some) {
        let (own, beside) =
            (snapshot.key_limits(key).iter(), snapshot.projects.limits(snapshot.key_project(key)));
        counters.extend(
            own.map(|own| (active.part_counter(Per::Key, own, beside).into_owned(), None, key)),
        );
    }
    let unread = |(counter, project, key): (Arc<Counter>, Option<ProjectId>, Option<KeyId>)| {
        let max = match counter.limit.rule {
            Rule::Quota(quota) => quota.max,
            Rule::Budget(_) => 0,
            _ => return None,
        };
        let period = active.period(&counter);
        let claim = Claim::one(counter, period);
        let counter = claim.quota(&Account { project, key, ..active.account() })?;
        let level = QuotaLevel {
            tenant_id: id,
            tenant: tenant.name.clone(),
            counter: claim.counter,
            scope: Scope { project, key, ..Scope::default() },
            project: snapshot.projects.name(project).cloned(),
            operation: None,
            used: 0,
            max,
        };
        Some(Unread { level, counter })
    };
    counters.into_iter().filter_map(unread).collect()
}

impl Unread {
    /// Whether it has more than one counter. A key's own quota is per key, but has only that key's,
    /// and likewise a project's.
    fn is_split(&self) -> bool {
        let Scope { project, key, .. } = self.level.scope;
        let is_own = |per: &Per| {
            *per == Per::Key && key.is_some() || *per == Per::Project && project.is_some()
        };
        !self.level.counter.limit.per.iter().all(is_own)
    }

    fn split(&self) -> SplitQuota {
        let Counter { limit, operations, .. } = &*self.level.counter;
        SplitQuota {
            filter: UsageFilter {
                project_id: self.level.scope.project.map(|project| project.0),
                key_id: self.level.scope.key.map(|key| key.0),
                user_id: None,
                operation_ids: operations.clone(),
                ..self.counter.filter.clone()
            },
            by_project: limit.per.contains(&Per::Project),
            by_key: limit.per.contains(&Per::Key),
            by_user: limit.per.contains(&Per::User),
        }
    }
}
