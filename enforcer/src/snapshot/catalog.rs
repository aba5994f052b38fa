//! The snapshot's lookup tables, and how a change to the catalog is applied to them.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use kontingent_catalog::feed::{self, Update};
use kontingent_domain::{
    Counter, Features, KeyId, Name, OperationId, Per, ProjectId, Subscription, TenantId, Time,
};
use kontingent_identity::Role;
use kontingent_ledger::Usage;
use kontingent_store::SecretHash;
use parking_lot::{RwLock, RwLockWriteGuard};

use super::{Globals, Tenant, Terms, prices::FirstPrices, projects::Projects};

/// A large update releases the lock after this many rows, to let waiting checks through.
const ROWS_PER_STEP: usize = 256;

#[derive(Default)]
pub(crate) struct Snapshot {
    pub revision: i64,
    pub globals: Arc<Globals>,
    first_prices: FirstPrices,
    /// By plan version id. Tenants without limits of their own share these.
    plans: HashMap<i32, Arc<Terms>>,
    latest_versions: HashMap<Name, i32>,
    /// One that has test keys is here twice. See `Tenant::for_tests`.
    pub tenants: HashMap<TenantId, Arc<Tenant>>,
    tenant_ids: HashMap<Name, TenantId>,
    pub projects: Projects,
    /// The keys that are not revoked.
    keys: HashMap<SecretHash, Key>,
    /// The secrets in `keys` that a rotation has replaced. They work for a while longer.
    retired_secrets: HashSet<SecretHash>,
    /// Includes revoked keys, since events may still name them.
    key_owners: HashMap<KeyId, TenantId>,
    test_keys: HashSet<KeyId>,
    key_projects: HashMap<KeyId, ProjectId>,
    key_limits: HashMap<KeyId, Vec<Arc<Counter>>>,
    /// The keys in `key_limits`, by the tenant that they are counted as.
    limited_keys: HashMap<TenantId, HashSet<KeyId>>,
    /// Only for keys that are revoked, are disabled or will expire: when they stop working.
    key_ends: HashMap<KeyId, Time>,
    /// Only for keys that are restricted to some operations.
    key_operations: HashMap<KeyId, Box<[OperationId]>>,
    /// Each token's role, and the time at which it stops working.
    tokens: HashMap<SecretHash, (Role, Time)>,
}

struct Key {
    id: KeyId,
    tenant: TenantId,
    works_until: Time,
}

impl Snapshot {
    pub fn token_role(&self, token: &[u8], now: Time) -> Option<Role> {
        self.tokens
            .get(&SecretHash::of(token))
            .filter(|(_, until)| now < *until)
            .map(|(role, _)| *role)
    }

    pub fn find_key(&self, secret: &[u8], now: Time) -> Option<(&Arc<Tenant>, KeyId)> {
        let key = self.keys.get(&SecretHash::of(secret)).filter(|key| now < key.works_until)?;
        Some((self.tenants.get(&key.tenant).filter(|tenant| !tenant.is_deleted)?, key.id))
    }

    /// The tenant itself or, for a test key, its twin.
    pub fn counted_as<'a>(
        &'a self,
        tenant: &'a Arc<Tenant>,
        key: Option<KeyId>,
    ) -> &'a Arc<Tenant> {
        let is_test = key.is_some_and(|key| self.test_keys.contains(&key));
        self.tenants.get(&tenant.id.for_tests()).filter(|_| is_test).unwrap_or(tenant)
    }

    pub fn key_allows(&self, key: Option<KeyId>, operation: OperationId) -> bool {
        key.and_then(|key| self.key_operations.get(&key))
            .is_none_or(|allowed| allowed.contains(&operation))
    }

    pub fn key_owner(&self, key: KeyId) -> Option<TenantId> {
        self.key_owners.get(&key).copied()
    }

    pub fn key_limits(&self, key: Option<KeyId>) -> &[Arc<Counter>] {
        key.and_then(|key| self.key_limits.get(&key)).map_or(&[], Vec::as_slice)
    }

    pub fn key_project(&self, key: Option<KeyId>) -> Option<ProjectId> {
        self.key_projects.get(&key?).copied()
    }

    pub fn key_works(&self, key: KeyId, now: Time) -> bool {
        self.key_ends.get(&key).is_none_or(|end| now < *end)
    }

    pub fn keys_with_limits(&self, tenant: TenantId) -> impl Iterator<Item = KeyId> {
        self.limited_keys.get(&tenant).into_iter().flatten().copied()
    }

    pub fn tenant_named(&self, name: &str) -> Option<&Arc<Tenant>> {
        self.tenants.get(self.tenant_ids.get(name)?)
    }

    /// Whether it has the subscription and the operations of some usage, which another enforcer may
    /// have admitted after a change to the catalog.
    pub fn has_heard_of(&self, Usage { account, items, .. }: &Usage) -> bool {
        let id = account.subscription.billed();
        self.tenants.get(&account.tenant).is_some_and(|tenant| tenant.subscription(id).id == id)
            && !items.iter().any(|item| self.first_prices.predate(item.operation))
    }

    /// Drops the rotated secrets that have stopped working.
    pub fn forget_retired_secrets(&mut self, now: Time) {
        let works =
            |hash: &SecretHash| self.keys.get(hash).is_some_and(|key| now < key.works_until);
        let ended: Vec<_> = self.retired_secrets.extract_if(|hash| !works(hash)).collect();
        ended.iter().for_each(|hash| _ = self.keys.remove(hash));
    }

    fn add_plan(&mut self, version: feed::PlanVersion) {
        let (id, plan) = (version.id, version.plan.0.clone());
        let before = self.latest_versions.insert(plan, id).and_then(|id| self.plans.get(&id));
        let terms = Terms::of_plan(version, before.map(Arc::as_ref), &self.globals);
        self.plans.insert(id, Arc::new(terms));
    }

    fn add_tenant(&mut self, row: feed::Tenant) {
        let terms = |own: &Subscription, features: &Features| {
            let plan =
                own.plan_version_id.and_then(|id| self.plans.get(&id)).cloned().unwrap_or_default();
            if own.limits.is_empty()
                && own.pricing.is_none()
                && own.add_ons.is_empty()
                && features.is_empty()
            {
                plan
            } else {
                Arc::new(plan.with_own(own, features, &self.globals))
            }
        };
        let tenant = Arc::new(Tenant::new(row, self.first_prices.clone(), terms));
        if let Some(twin) = self.tenants.get_mut(&tenant.id.for_tests()) {
            *twin = Arc::new(tenant.for_tests());
        }
        let before = self.tenants.insert(tenant.id, tenant.clone());
        if !tenant.is_deleted {
            self.tenant_ids.insert(tenant.name.clone(), tenant.id);
        } else if let Some(before) =
            before.filter(|before| self.tenant_ids.get(&before.name) == Some(&before.id))
        {
            self.tenant_ids.remove(&before.name);
        }
    }

    fn add_key(&mut self, row: feed::Key) {
        let (id, mut tenant) = (row.id, row.tenant_id);
        self.key_owners.insert(id, tenant);
        if let Some(live) = self.tenants.get(&tenant).filter(|_| row.is_test).cloned() {
            tenant = tenant.for_tests();
            self.tenants.entry(tenant).or_insert_with(|| Arc::new(live.for_tests()));
            self.test_keys.insert(id);
        }
        if row.is_revoked {
            self.keys.remove(&row.secret_hash);
        } else {
            let works_until = row.works_until.unwrap_or(Time::END);
            self.keys.insert(row.secret_hash, Key { id, tenant, works_until });
            self.retired_secrets.extend(row.is_retired.then_some(row.secret_hash));
        }
        if !row.is_retired {
            self.set_key_terms(tenant, row);
        }
    }

    fn set_key_terms(&mut self, tenant: TenantId, row: feed::Key) {
        fn set<T>(by_key: &mut HashMap<KeyId, T>, id: KeyId, value: Option<T>) {
            match value {
                Some(value) => by_key.insert(id, value),
                None => by_key.remove(&id),
            };
        }
        let (id, id_of) = (row.id, |name: &Name| self.globals.id_of(name));
        let operations = row.operations.filter(|_| !row.is_revoked);
        let operations = operations.map(|names| names.iter().filter_map(id_of).collect());
        let counter = |(name, limit)| {
            let counter = Counter::of_part(Per::Key, name, limit, id_of);
            Arc::new(match row.counted_since.filter(|_| counter.period().is_some()) {
                Some(since) => counter.counted_since(since),
                None => counter,
            })
        };
        let limits = row.limits.filter(|_| !row.is_revoked);
        let limits = limits.map(|limits| limits.0.into_iter().map(counter).collect());
        if limits.is_some() {
            self.limited_keys.entry(tenant).or_default().insert(id);
        } else if let Some(keys) = self.limited_keys.get_mut(&tenant) {
            keys.remove(&id);
        }
        set(&mut self.key_limits, id, limits);
        set(&mut self.key_operations, id, operations);
        set(&mut self.key_projects, id, row.project_id);
        set(&mut self.key_ends, id, row.is_revoked.then_some(Time::EPOCH).or(row.works_until));
    }
}

pub(crate) fn update(lock: &RwLock<Snapshot>, update: Update) {
    if update.is_full_reload {
        let mut fresh = Snapshot::default();
        // A table that grows is in memory twice for a moment, and these two are the largest.
        fresh.keys.reserve(update.keys.len());
        fresh.key_owners.reserve(update.keys.len());
        let fresh = RwLock::new(fresh);
        apply(&fresh, update);
        // The old snapshot is dropped after the lock is released.
        let _outdated = std::mem::replace(&mut *lock.write(), fresh.into_inner());
    } else {
        apply(lock, update);
    }
}

/// Each row is added after those that it refers to, so a check that runs between two steps finds no
/// dangling reference.
fn apply(lock: &RwLock<Snapshot>, update: Update) {
    fn in_steps<T>(
        snapshot: &mut RwLockWriteGuard<Snapshot>,
        rows: Vec<T>,
        add: fn(&mut Snapshot, T),
    ) {
        for (index, row) in rows.into_iter().enumerate() {
            add(snapshot, row);
            if index % ROWS_PER_STEP == ROWS_PER_STEP - 1 {
                RwLockWriteGuard::bump(snapshot);
            }
        }
    }
    let globals = update.globals.map(Globals::new);
    let first_prices = globals
        .as_ref()
        .zip(update.first_prices)
        .map(|(globals, prices)| globals.first_prices(&prices));
    let mut snapshot = lock.write();
    if let Some(globals) = globals {
        snapshot.globals = Arc::new(globals);
    }
    if let Some(prices) = first_prices {
        snapshot.first_prices.set(prices);
    }
    in_steps(&mut snapshot, update.plan_versions, Snapshot::add_plan);
    in_steps(&mut snapshot, update.tenants, Snapshot::add_tenant);
    in_steps(&mut snapshot, update.projects, |snapshot, row| {
        snapshot.projects.add(row, &snapshot.globals)
    });
    in_steps(&mut snapshot, update.keys, Snapshot::add_key);
    for token in update.tokens {
        snapshot
            .tokens
            .insert(token.secret_hash, (token.role, token.works_until.unwrap_or(Time::END)));
    }
    snapshot.revision = update.revision;
}
