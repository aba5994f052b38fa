//! The parts of the catalog that a change to a tenant is validated against.

use kontingent_domain::{Invalid, Operations, PlanRef, PlanVersion, Time, Versions};
use kontingent_store::Edit;

use super::TenantRecord;
use crate::{Globals, plans, regions::Regions};

pub(crate) struct ChangeContext {
    pub operations: Operations,
    /// Every plan's latest version, and the older ones that the change can involve.
    pub versions: Versions,
    pub regions: Regions,
    pub now: Time,
}

impl ChangeContext {
    /// Loads what is needed to change these tenants, and to move them to the `named` plans.
    pub(crate) async fn load<'a>(
        edit: &mut Edit,
        tenants: impl IntoIterator<Item = &'a TenantRecord>,
        named: impl IntoIterator<Item = &'a PlanRef>,
    ) -> sqlx::Result<Self> {
        let operations = Globals::load(&mut edit.tx).await?.operations;
        let mut versions = plans::load_latest(&mut edit.tx).await?;
        plans::load_referenced(&mut edit.tx, &mut versions, tenants, named).await?;
        Ok(Self {
            regions: Regions::load(&mut *edit.tx).await?,
            operations,
            versions,
            now: edit.now,
        })
    }

    pub fn resolve(&self, plan: Option<&PlanRef>) -> Result<Option<&PlanVersion>, Invalid> {
        plan.map(|plan| self.versions.resolve(plan))
            .transpose()
            .map_err(|invalid| invalid.within("plan"))
    }
}
