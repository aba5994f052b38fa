//! Brings the catalog in line with a file, in one transaction.

mod plans;
mod shared;
mod tenants;

use kontingent_domain::{CatalogFile, Invalid};

use crate::{Actor, Catalog, Change, Permission, Result, edit::Edit};

#[derive(Clone, Copy, Debug, Default)]
pub struct ApplyOptions {
    /// Report the changes, but keep none.
    pub dry_run: bool,
    /// Move tenants to the latest version of each plan that the file names or changes.
    pub migrate: bool,
}

pub async fn apply(
    catalog: &Catalog,
    actor: &Actor,
    file: CatalogFile,
    options: ApplyOptions,
) -> Result<Vec<Change>> {
    if file.version.is_some_and(|version| version != 1) {
        return Err(Invalid::at("version", "this release reads `version: 1`").into());
    }
    let mut edit = Edit::begin(catalog, actor, Permission::Administer).await?;
    let operations = shared::apply(&mut edit, &file).await?;
    let (versions, touched) = plans::apply(&mut edit, file.plans, &operations).await?;
    let migrating = if options.migrate { touched } else { Vec::new() };
    tenants::apply(&mut edit, file.tenants, &migrating, &versions, &operations).await?;
    if options.dry_run || edit.changes.is_empty() {
        edit.tx.rollback().await?;
        return Ok(edit.changes);
    }
    edit.commit().await
}
