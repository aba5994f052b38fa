//! Which region decides each tenant's checks.

use std::collections::BTreeSet;

use foldhash::HashMap;
use kontingent_domain::{Name, TenantId};

/// A region's place among this process's own and remote ones. It means nothing to another process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RegionId(pub(crate) usize);

impl RegionId {
    pub const OWN: Self = Self(0);
}

pub(crate) struct Homes {
    /// By `RegionId`: the regions that the process was given, and then any others that tenants are in.
    /// `None` is the installation's first region.
    regions: Vec<Option<Name>>,
    given: usize,
    /// All other tenants are in the process's own region, and so are the guards.
    away: HashMap<TenantId, RegionId>,
}

impl Homes {
    pub fn new(regions: Vec<Option<Name>>) -> Self {
        Self { given: regions.len(), regions, away: HashMap::default() }
    }

    pub fn of(&self, tenant: TenantId) -> RegionId {
        self.away.get(&tenant.live()).copied().unwrap_or(RegionId::OWN)
    }

    pub fn name(&self, id: RegionId) -> Option<&Name> {
        self.regions[id.0].as_ref()
    }

    pub fn set(&mut self, tenant: TenantId, region: Option<&Name>) -> RegionId {
        let known = self.regions.iter().position(|own| own.as_ref() == region);
        let id = RegionId(known.unwrap_or_else(|| {
            tracing::error!(
                "this process cannot decide the checks of tenants in {}: give it --region, and a --remote-redis for each other region",
                describe(region)
            );
            self.regions.push(region.cloned());
            self.regions.len() - 1
        }));
        match id {
            RegionId::OWN => self.away.remove(&tenant),
            _ => self.away.insert(tenant, id),
        };
        id
    }

    pub fn forget(&mut self, tenant: TenantId) {
        self.away.remove(&tenant);
    }

    /// The regions that have tenants, and that the process was not given.
    pub fn lacking(&self) -> Vec<String> {
        let ids = self.away.values().map(|id| id.0).filter(|id| *id >= self.given);
        BTreeSet::from_iter(ids).into_iter().map(|id| describe(self.regions[id].as_ref())).collect()
    }
}

pub(crate) fn describe(region: Option<&Name>) -> String {
    region.map_or("the installation's first region".into(), |name| format!("the region {name}"))
}
