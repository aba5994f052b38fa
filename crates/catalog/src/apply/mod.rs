//! Makes the catalog match a file, in one transaction: first the globals, then the plans, which
//! name operations, then the tenants, which name plans.

mod defaults;
mod globals;
mod plans;
mod tenants;
mod warnings;

use crate::regions::Regions;
use kontingent_domain::{CatalogFile, Invalid};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Change, Edit, Result, Store};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub(crate) use self::globals::MAX_OPERATIONS;
pub use self::warnings::Warning;
use crate::tenants::ChangeContext;

#[derive(Clone, Copy, Debug, Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ApplyOptions {
    /// Report the changes, but keep none.
    pub dry_run: bool,
    /// Move tenants to the latest version of each plan that the file names or changes.
    pub migrate: bool,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = ApplyResult)]
pub struct Applied {
    pub changes: Vec<Change>,
    pub warnings: Vec<String>,
}

pub async fn apply(
    store: &Store,
    actor: &Actor,
    file: CatalogFile,
    options: ApplyOptions,
) -> Result<Applied> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let warnings = apply_in(&mut edit, file, options.migrate).await?;
    let warnings = warnings.iter().map(Warning::to_string).collect();
    if options.dry_run {
        edit.tx.rollback().await?;
        return Ok(Applied { changes: edit.changes, warnings });
    }
    Ok(Applied { changes: edit.commit().await?, warnings })
}

/// Applies the file within a transaction that the caller commits. Returns the warnings.
pub(crate) async fn apply_in(
    edit: &mut Edit,
    file: CatalogFile,
    migrate: bool,
) -> Result<Vec<Warning>> {
    if file.version.is_some_and(|version| version != 1) {
        return Err(Invalid::at("version", "this release reads `version: 1`").into());
    }
    let (operations, about_gateway) = globals::apply(edit, &file).await?;
    let named_plans: Vec<_> = file.plans.keys().cloned().collect();
    let (versions, with_new_version) = plans::apply(edit, file.plans, &operations).await?;

    let successors = plans::successors_among(edit, &with_new_version).await?;
    let migrating =
        if migrate { [&named_plans[..], &with_new_version].concat() } else { Vec::new() };
    let regions = Regions::load(&mut *edit.tx).await?;
    let mut context = ChangeContext { operations, versions, regions, now: edit.now };
    tenants::apply(edit, file.tenants, &migrating, &successors, &mut context).await?;
    let mut warnings = warnings::find(edit, &file.operations, &named_plans, &mut context).await?;
    warnings.extend(about_gateway);
    Ok(warnings)
}
