//! The region that each tenant is in, and the operator who moves tenants.

use anyhow::Result;
use kontingent_catalog::{
    TenantScope,
    regions::{self, Leaving},
    tenants,
};
use kontingent_identity::Actor;
use kontingent_servers::REGION_NAMES;
use kontingent_store::Store;
use serde_json::{from_value, json};

use crate::testbed::Testbed;

/// For each tenant, the regions that it has been in. The last is its home.
pub struct Homes(Vec<Vec<usize>>);

impl Homes {
    pub fn spread(testbed: &Testbed, tenants: u64) -> Result<Self> {
        let count = testbed.regions.len().max(1);
        let homes = Self((0..tenants as usize).map(|tenant| vec![tenant % count]).collect());
        if count > 1 {
            let line =
                |tenant| format!("  t{tenant}: {{region: {}}}\n", REGION_NAMES[homes.of(tenant)]);
            testbed
                .apply(&format!("tenants:\n{}", String::from_iter((0..tenants).map(line))), &[])?;
        }
        Ok(homes)
    }

    pub fn of(&self, tenant: u64) -> usize {
        self.0.get(tenant as usize).and_then(|all| all.last().copied()).unwrap_or(0)
    }

    /// By tenant: whether it may have anything in this region's Redis.
    pub fn ever_in(&self, region: usize) -> Vec<bool> {
        self.0.iter().map(|all| all.contains(&region)).collect()
    }

    /// Returns, by tenant, whether it has moved.
    pub async fn move_tenant(
        &mut self,
        store: &Store,
        tenant: u64,
        to: usize,
    ) -> Result<Vec<bool>> {
        let scope = TenantScope::find(store, &Actor::command_line(), &format!("t{tenant}")).await?;
        tenants::update(store, &scope, from_value(json!({"region": REGION_NAMES[to]}))?).await?;
        self.0[tenant as usize].push(to);
        Ok((0..self.0.len() as u64).map(|own| own == tenant).collect())
    }

    /// Moves all tenants of a region. Returns, by tenant, whether it has moved.
    pub async fn leave(&mut self, store: &Store, from: usize, to: usize) -> Result<Vec<bool>> {
        let leaving: Leaving = from_value(json!({"to": REGION_NAMES[to]}))?;
        regions::leave(store, &Actor::command_line(), REGION_NAMES[from], leaving).await?;
        let moved = Vec::from_iter(self.0.iter().map(|all| all.last() == Some(&from)));
        self.0
            .iter_mut()
            .zip(&moved)
            .filter(|(_, moved)| **moved)
            .for_each(|(all, _)| all.push(to));
        Ok(moved)
    }
}
