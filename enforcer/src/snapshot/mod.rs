//! The catalog in memory, compiled for deciding, and updated by difference.

mod shared;
mod tenant;

use std::sync::Arc;

use foldhash::HashMap;
use kontingent_catalog::{
    PlanVersion, Role, SecretHash,
    feed::{self, Update},
};
use kontingent_domain::{Counter, KeyId, Name, TenantId};
use parking_lot::{RwLock, RwLockWriteGuard};
pub(crate) use shared::{Operation, Shared};
pub(crate) use tenant::{Subscription, Tenant, Terms};

/// A large update lets checks through after this many tenants or keys.
const STEP: usize = 256;

#[derive(Default)]
pub(crate) struct Snapshot {
    pub revision: i64,
    pub shared: Arc<Shared>,
    /// The terms of those who have no limits of their own.
    plans: HashMap<i32, Arc<Terms>>,
    pub tenants: HashMap<TenantId, Arc<Tenant>>,
    tenant_ids: HashMap<Name, TenantId>,
    /// Those that work.
    keys: HashMap<SecretHash, Key>,
    /// Revoked ones too, since events may still name them.
    key_owners: HashMap<KeyId, TenantId>,
    key_limits: HashMap<KeyId, Vec<Arc<Counter>>>,
    tokens: HashMap<SecretHash, Role>,
}

#[derive(Clone, Copy)]
pub(crate) struct Key {
    pub id: KeyId,
    pub tenant: TenantId,
}

impl Snapshot {
    pub fn role(&self, token: &[u8]) -> Option<Role> {
        self.tokens.get(&SecretHash::of(token)).copied()
    }

    pub fn key(&self, secret: &[u8]) -> Option<Key> {
        self.keys.get(&SecretHash::of(secret)).copied()
    }

    pub fn owner(&self, key: KeyId) -> Option<TenantId> {
        self.key_owners.get(&key).copied()
    }

    pub fn key_limits(&self, key: Option<KeyId>) -> &[Arc<Counter>] {
        key.and_then(|key| self.key_limits.get(&key)).map_or(&[], Vec::as_slice)
    }

    /// The tenants that have a key with limits of its own, with repeats.
    pub fn with_key_limits(&self) -> impl Iterator<Item = TenantId> {
        self.key_limits.keys().filter_map(|key| self.owner(*key))
    }

    pub fn tenant_named(&self, name: &str) -> Option<&Arc<Tenant>> {
        self.tenants.get(self.tenant_ids.get(name)?)
    }

    fn add_plan(&mut self, version: PlanVersion) {
        let id = version.id;
        let terms = Terms::new(Some(Arc::new(version)), &Default::default(), &self.shared);
        self.plans.insert(id, Arc::new(terms));
    }

    fn add_tenant(&mut self, row: feed::Tenant) {
        let terms =
            |row: &feed::Subscription| match row.plan_version_id.and_then(|id| self.plans.get(&id))
            {
                Some(plan) if row.limits.is_empty() => plan.clone(),
                plan => Arc::new(Terms::new(
                    plan.and_then(|plan| plan.version.clone()),
                    &row.limits,
                    &self.shared,
                )),
            };
        let subscription = |row: &feed::Subscription| Subscription {
            id: row.id,
            starts_at: row.starts_at,
            terms: terms(row),
        };
        let subscriptions = row.subscriptions.iter().map(subscription).collect();
        self.tenant_ids.insert(row.name.0.clone(), row.id);
        self.tenants.insert(row.id, Arc::new(Tenant::new(row, subscriptions)));
    }

    fn add_key(&mut self, row: feed::Key) {
        self.key_owners.insert(row.id, row.tenant_id);
        if row.revoked {
            self.keys.remove(&row.secret_hash);
            self.key_limits.remove(&row.id);
            return;
        }
        self.keys.insert(row.secret_hash, Key { id: row.id, tenant: row.tenant_id });
        if let Some(limits) = row.limits {
            let counter = |(name, limit)| {
                Arc::new(Counter::of_key(name, limit, |name| self.shared.id_of(name)))
            };
            self.key_limits.insert(row.id, limits.0.into_iter().map(counter).collect());
        }
    }
}

pub(crate) fn update(lock: &RwLock<Snapshot>, update: Update) {
    if update.is_whole {
        let fresh = RwLock::default();
        add(&fresh, update);
        let _outdated = std::mem::replace(&mut *lock.write(), fresh.into_inner());
    } else {
        add(lock, update);
    }
}

/// Each thing comes after what it refers to, so a check between two steps finds nothing dangling.
fn add(lock: &RwLock<Snapshot>, update: Update) {
    fn in_steps<T>(
        snapshot: &mut RwLockWriteGuard<Snapshot>,
        rows: Vec<T>,
        add: fn(&mut Snapshot, T),
    ) {
        for (index, row) in rows.into_iter().enumerate() {
            add(snapshot, row);
            if index % STEP == STEP - 1 {
                RwLockWriteGuard::bump(snapshot);
            }
        }
    }
    let shared = update.shared.map(Shared::new);
    let mut snapshot = lock.write();
    if let Some(shared) = shared {
        snapshot.shared = Arc::new(shared);
    }
    in_steps(&mut snapshot, update.plan_versions, Snapshot::add_plan);
    in_steps(&mut snapshot, update.tenants, Snapshot::add_tenant);
    in_steps(&mut snapshot, update.keys, Snapshot::add_key);
    snapshot.tokens.extend(update.tokens.into_iter().map(|token| (token.secret_hash, token.role)));
    snapshot.revision = update.revision;
}
