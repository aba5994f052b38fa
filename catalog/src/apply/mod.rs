//! Brings the catalog in line with a file, in one transaction.

mod plans;
mod shared;
mod tenants;

use std::collections::BTreeMap;

use kontingent_domain::{CatalogFile, Invalid, Name, Operation, listing};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Actor, Catalog, Change, Edit, Permission, Result, tenants::Context};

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
    catalog: &Catalog,
    actor: &Actor,
    file: CatalogFile,
    options: ApplyOptions,
) -> Result<Applied> {
    let mut edit = Edit::begin(catalog, actor, Permission::Administer).await?;
    let warnings = apply_in(&mut edit, file, options.migrate).await?;
    if options.dry_run {
        edit.tx.rollback().await?;
        return Ok(Applied { changes: edit.changes, warnings });
    }
    Ok(Applied { changes: edit.commit().await?, warnings })
}

/// Returns the warnings.
pub(crate) async fn apply_in(
    edit: &mut Edit,
    file: CatalogFile,
    migrate: bool,
) -> Result<Vec<String>> {
    if file.version.is_some_and(|version| version != 1) {
        return Err(Invalid::at("version", "this release reads `version: 1`").into());
    }
    let operations = shared::apply(edit, &file).await?;
    let named: Vec<_> = file.plans.keys().cloned().collect();
    let (versions, renewed) = plans::apply(edit, file.plans, &operations).await?;

    let mut warnings = unusual_methods(&file.operations);
    for version in versions.all_latest() {
        let mut free = version.definition.given_away(&operations);
        free.retain(|operation| {
            named.contains(&version.plan) || file.operations.contains_key(operation)
        });
        if !free.is_empty() {
            warnings.push(format!(
                "the plan `{}` gives away {}: none of its charges covers that",
                version.plan,
                listing(free)
            ));
        }
    }
    let is_followed = |plan: &&_| {
        let follower = |version: &kontingent_domain::PlanVersion| {
            version.definition.ends.as_ref()?.then.clone()
        };
        versions.all().filter_map(follower).any(|then| then.name == **plan)
    };
    let followed: Vec<_> = renewed.iter().filter(is_followed).cloned().collect();
    let migrating = if migrate { [named, renewed].concat() } else { Vec::new() };
    let context = Context { operations, versions, now: edit.now };
    tenants::apply(edit, file.tenants, &migrating, &followed, &context).await?;
    Ok(warnings)
}

/// A name with nothing after it has every default. Whoever writes that for an entry which has more
/// may mean to remove it, and would lift its limits instead.
fn filled<T: Default + PartialEq>(given: Option<T>, stored: Option<&T>) -> Result<T, Invalid> {
    if given.is_none() && stored.is_some_and(|stored| *stored != T::default()) {
        return Err(Invalid::new(
            "null does not remove it; leave it out to keep it, or write `{}` for every default",
        ));
    }
    Ok(given.unwrap_or_default())
}

fn unusual_methods(operations: &BTreeMap<Name, Option<Operation>>) -> Vec<String> {
    const USUAL: [&str; 9] =
        ["*", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"];
    let routes = operations
        .values()
        .flatten()
        .flat_map(|operation| &operation.routes)
        .map(ToString::to_string);
    let unusual = routes
        .filter(|route| route.split(' ').next().is_some_and(|method| !USUAL.contains(&method)));
    unusual.map(|route| format!("the route `{route}` has an unusual method")).collect()
}
