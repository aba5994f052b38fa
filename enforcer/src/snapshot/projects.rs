//! All tenants' projects.

use std::sync::Arc;

use foldhash::HashMap;
use kontingent_catalog::feed;
use kontingent_domain::{Counter, Name, Per, ProjectId, TenantId};
use kontingent_http::Code;

use super::Globals;

#[derive(Default)]
pub(crate) struct Projects {
    by_id: HashMap<ProjectId, Project>,
    ids: HashMap<TenantId, HashMap<Name, ProjectId>>,
}

struct Project {
    name: Name,
    limits: Box<[Arc<Counter>]>,
}

impl Projects {
    pub fn find(&self, tenant: TenantId, name: &str) -> Option<ProjectId> {
        self.ids.get(&tenant.live())?.get(name).copied()
    }

    /// The project that a request names, if it names one.
    pub fn named(&self, tenant: TenantId, name: Option<&str>) -> Result<Option<ProjectId>, Code> {
        name.map(|name| self.find(tenant, name).ok_or(Code::UnknownProject)).transpose()
    }

    /// `None` once it is deleted.
    pub fn name(&self, id: Option<ProjectId>) -> Option<&Name> {
        self.by_id.get(&id?).map(|project| &project.name)
    }

    pub fn limits(&self, id: Option<ProjectId>) -> &[Arc<Counter>] {
        id.and_then(|id| self.by_id.get(&id)).map_or(&[], |project| &project.limits)
    }

    /// The tenant's projects that have limits of their own.
    pub fn with_limits(&self, tenant: TenantId) -> impl Iterator<Item = ProjectId> {
        let all = self.ids.get(&tenant.live()).into_iter().flat_map(HashMap::values).copied();
        all.filter(|id| !self.limits(Some(*id)).is_empty())
    }

    pub(super) fn add(&mut self, row: feed::Project, globals: &Globals) {
        let ids = self.ids.entry(row.tenant_id).or_default();
        // Another project may have taken its old name in the same update.
        if let Some(before) =
            self.by_id.remove(&row.id).filter(|old| ids.get(&old.name) == Some(&row.id))
        {
            ids.remove(&before.name);
        }
        if row.is_deleted {
            return;
        }
        let counter = |(name, limit)| {
            let counter = Counter::of_part(Per::Project, name, limit, |name| globals.id_of(name));
            Arc::new(if counter.period().is_some() {
                counter.counted_since(row.counted_since)
            } else {
                counter
            })
        };
        let limits = row.limits.into_iter().flat_map(|limits| limits.0).map(counter).collect();
        ids.insert(row.name.0.clone(), row.id);
        self.by_id.insert(row.id, Project { name: row.name.0, limits });
    }
}
