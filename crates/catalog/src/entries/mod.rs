//! Reads and writes one operation, guard, issuer or plan at a time. A write is an `apply` of a file
//! that holds only that entry, so both are validated in the same way.

mod definition;

use std::collections::BTreeMap;

pub use definition::{Definition, EntryKind};
use kontingent_domain::{CatalogFile, Name, Text, digest};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Created, Edit, Error, Page, Paging, Result, Store, json};
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use utoipa::{IntoParams, ToSchema};

use crate::{
    Globals,
    apply::{Warning, apply_in},
    plans,
};

/// A definition, with its name.
#[derive(Debug, Serialize, ToSchema)]
pub struct Named<T> {
    pub name: Name,
    /// The latest. Only a plan has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, read_only)]
    pub version: Option<i32>,
    #[serde(flatten)]
    pub definition: T,
}

/// What must be true of the stored entry for a write to go ahead.
pub enum Precondition {
    Unconditional,
    /// The entry does not exist, or already has the definition that is being written.
    AbsentOrSame,
    /// As in HTTP's `If-Match`: the entry exists and has one of these ETags, where `*` matches any.
    IfMatch(Vec<String>),
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// A part of the name.
    pub search: Option<Text>,
}

impl<T: Definition> Named<T> {
    /// Changes whenever the definition does.
    pub fn etag(&self) -> String {
        format!("{:016x}", digest([json(&self.definition).to_string().as_bytes()]) as u64)
    }
}

async fn load<T: Definition>(
    connection: &mut PgConnection,
) -> sqlx::Result<impl Iterator<Item = Named<T>> + use<T>> {
    let (globals, versions) =
        (Globals::load(connection).await?, plans::load_latest(connection).await?);
    Ok(T::all(globals, &versions).into_iter().map(move |(name, definition)| {
        let version = versions
            .latest(&name)
            .filter(|_| T::KIND == EntryKind::Plan)
            .map(|latest| latest.version);
        Named { name, version, definition }
    }))
}

async fn find<T: Definition>(connection: &mut PgConnection, name: &Name) -> Result<Named<T>> {
    let found = load(connection).await?.find(|entry| entry.name == *name);
    found.ok_or_else(|| Error::NotFound(format!("there is no {} `{name}`", T::KIND)))
}

pub async fn list<T: Definition>(
    store: &Store,
    actor: &Actor,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<Named<T>>> {
    actor.require(Permission::Read)?;
    let search = filter.search.as_deref().unwrap_or_default().to_lowercase();
    let all = load(&mut *store.postgres.pool.acquire().await?).await?;
    Ok(paging.page_in_memory(
        all.filter(|entry| entry.name.to_lowercase().contains(&search)),
        |entry| entry.name.clone(),
    )?)
}

pub async fn all<T: Definition>(store: &Store, actor: &Actor) -> Result<BTreeMap<Name, T>> {
    actor.require(Permission::Read)?;
    let all = load(&mut *store.postgres.pool.acquire().await?).await?;
    Ok(all.map(|entry| (entry.name, entry.definition)).collect())
}

pub async fn get<T: Definition>(store: &Store, actor: &Actor, name: &Name) -> Result<Named<T>> {
    actor.require(Permission::Read)?;
    find(&mut *store.postgres.pool.acquire().await?, name).await
}

/// Creates or replaces an entry. Changing a plan needs `If-Match`, so that nobody overwrites a
/// definition by accident: either its current ETag, or `*`.
pub async fn put<T: Definition>(
    store: &Store,
    actor: &Actor,
    name: Name,
    definition: T,
    precondition: Precondition,
) -> Result<Created<Named<T>>> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let ProposedEntry { before, .. } = put_in(&mut edit, &name, definition, precondition).await?;
    let value = find(&mut edit.tx, &name).await?;
    edit.commit().await?;
    Ok(Created { value, is_new: before.is_none() })
}

/// What writing an entry would replace, and what `apply` would warn of.
pub struct ProposedEntry<T> {
    pub before: Option<T>,
    pub warnings: Vec<Warning>,
}

/// Validates as `put` does, and stores nothing.
pub async fn propose<T: Definition>(
    store: &Store,
    actor: &Actor,
    name: &Name,
    definition: T,
    precondition: Precondition,
) -> Result<ProposedEntry<T>> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let proposed = put_in(&mut edit, name, definition, precondition).await?;
    edit.tx.rollback().await?;
    Ok(proposed)
}

async fn put_in<T: Definition>(
    edit: &mut Edit,
    name: &Name,
    definition: T,
    precondition: Precondition,
) -> Result<ProposedEntry<T>> {
    let stored = load::<T>(&mut edit.tx).await?.find(|entry| entry.name == *name);
    let differs = stored.as_ref().is_some_and(|stored| stored.definition != definition);
    match precondition {
        Precondition::Unconditional if differs && T::KIND == EntryKind::Plan => {
            return Err(Error::IfMatchRequired);
        }
        Precondition::AbsentOrSame => {
            Created::existing((), !differs, &format!("the {} `{name}`", T::KIND))?.value
        }
        precondition => precondition.check(stored.as_ref())?,
    }
    let warnings = apply_entry(edit, name, Some(definition)).await?;
    Ok(ProposedEntry { before: stored.map(|stored| stored.definition), warnings })
}

/// An operation cannot be deleted, because the ledger refers to it.
pub async fn delete<T: Definition>(
    store: &Store,
    actor: &Actor,
    name: &Name,
    precondition: Precondition,
) -> Result<()> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    precondition.check(Some(&find::<T>(&mut edit.tx, name).await?))?;
    if T::KIND == EntryKind::Plan {
        plans::delete(&mut edit, name).await?;
    } else {
        apply_entry::<T>(&mut edit, name, None).await?;
    }
    edit.commit().await.map(drop)
}

/// Applies a file with just this entry.
pub(crate) async fn apply_entry<T: Definition>(
    edit: &mut Edit,
    name: &Name,
    definition: Option<T>,
) -> Result<Vec<Warning>> {
    let mut file = CatalogFile::default();
    T::add_to_file(&mut file, name.clone(), definition);
    match apply_in(edit, file, false).await {
        // The caller sent an entry and not a file, so `plans.pro.limits` becomes `limits`.
        Err(Error::Invalid(mut invalid))
            if invalid.path.starts_with(&[T::KIND.section().to_owned(), name.to_string()]) =>
        {
            invalid.path.drain(..2);
            Err(invalid.into())
        }
        result => result,
    }
}

impl Precondition {
    fn check<T: Definition>(&self, stored: Option<&Named<T>>) -> Result<()> {
        let Self::IfMatch(etags) = self else { return Ok(()) };
        let matches = stored
            .is_some_and(|stored| etags.iter().any(|etag| etag == "*" || *etag == stored.etag()));
        matches.then_some(()).ok_or(Error::Stale)
    }
}
